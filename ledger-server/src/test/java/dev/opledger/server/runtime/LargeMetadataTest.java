package dev.opledger.server.runtime;

import static dev.opledger.fixtures.Exchange.keyed;
import static dev.opledger.server.runtime.BulkUpstream.PADDING;
import static dev.opledger.server.runtime.BulkUpstream.PADDING_KEY;
import static org.assertj.core.api.Assertions.assertThat;

import com.google.protobuf.BytesValue;
import com.google.protobuf.Int32Value;
import dev.opledger.fixtures.Exchange;
import dev.opledger.fixtures.Relay;
import dev.opledger.fixtures.ServerProcess;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Waiting;
import dev.opledger.server.runtime.BulkUpstream.Padded;
import io.grpc.ManagedChannel;
import io.grpc.Metadata;
import io.grpc.MethodDescriptor;
import io.grpc.netty.shaded.io.grpc.netty.NettyChannelBuilder;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** 900 calls with 256 KiB of metadata each, which flow control does not hold back, in 256 MB. */
@Tag(Slow.TAG)
@Tag(Slow.LOAD)
class LargeMetadataTest {
  private static final int CALLS = 900;
  private static final int OUTAGE_MILLIS = 3_000;

  @AutoClose private final TestDatabase database = TestDatabase.create();
  @AutoClose private final Relay link = Relay.to(database.port());
  @AutoClose private final BulkUpstream upstream = new BulkUpstream();
  private final MethodDescriptor<Int32Value, BytesValue> method = BulkUpstream.newMethod();
  private ServerProcess proxy;
  private ManagedChannel channel;

  @AfterEach
  void nothingRanTwiceOrIsLeftForAnOperator() {
    try (ServerProcess running = proxy) {
      assertThat(running.output()).doesNotContain("out of memory");
      assertThat(upstream.runs.values()).allMatch(runs -> runs == 1);
      String settled = "SELECT count(*) FROM opledger.operation WHERE outcome IS NOT NULL";
      Waiting.until(() -> database.queryLong(settled) == upstream.runs.size());
    } finally {
      channel.shutdownNow();
    }
  }

  /** The compressed responses must also wait to be inflated while the connection is paused. */
  @ParameterizedTest
  @CsvSource({
    "TRAILERS, 1, false, OK",
    "TRAILERS, 100000, true, OK",
    "STATUS_MESSAGE, 1, false, FAILED_PRECONDITION"
  })
  void answersDuringAnOutageAllArriveWhole(
      Padded padded, int bytes, boolean compressed, String verdict) throws InterruptedException {
    upstream.compressing = compressed;

    assertThat(answerDuringAnOutage(padded, bytes)).isEqualTo(Map.of(verdict + " padded", 900L));
  }

  @Test
  void headersThatDoNotFitAreLeftOutOfAnswersThatStayTrue() throws InterruptedException {
    Map<String, Long> answers = answerDuringAnOutage(Padded.HEADERS, 1);

    assertThat(answers.keySet()).isSubsetOf("OK padded", "OK");
    assertThat(answers.get("OK padded")).as("three times the limit").isGreaterThanOrEqualTo(360);
    assertThat(proxy.output()).contains("Left out the long response headers");
  }

  @Test
  void manyShortHeadersAreBoundedLikeOneLongOne() throws InterruptedException {
    assertThat(answerDuringAnOutage(Padded.SHORT_HEADERS, 1)).isEqualTo(Map.of("OK", 900L));
  }

  @Test
  void smallCallsGoOnWhileLargeResponsesWaitForTheirReaders() {
    start();
    channel.shutdownNow();
    channel = channelWithWindow(1 << 10);
    upstream.gate = new CompletableFuture<>();
    List<UnreadCall> large =
        IntStream.range(0, 128)
            .mapToObj(n -> new UnreadCall(channel, method, keyed("key-" + n), BulkUpstream.MIB))
            .toList();
    Waiting.until(() -> upstream.runs.size() == large.size());
    upstream.gate.complete(true);
    Waiting.until(() -> large.stream().filter(each -> each.begun.isDone()).count() >= 64);

    MethodDescriptor<Int32Value, BytesValue> small = BulkUpstream.newMethod();
    for (int n = 0; n < 20; n++) {
      assertThat(Exchange.send(channel, small, keyed("small-" + n), Int32Value.of(1)).join())
          .extracting(answer -> answer.verdict())
          .isEqualTo("OK");
    }
    large.forEach(each -> each.call.request(1));
  }

  @Test
  void anAnswerCountsUntilItIsStoredThoughItsClientHasIt() {
    start("--db-timeout=2s");
    upstream.padded = Padded.TRAILERS;
    upstream.gate = new CompletableFuture<>();
    List<CompletableFuture<String>> calls =
        IntStream.range(0, 160).mapToObj(n -> call(keyed("key-" + n), 1)).toList();
    Waiting.until(() -> upstream.runs.size() == calls.size());
    link.blackHole();
    upstream.gate.complete(true);
    assertThat(Load.count(calls)).containsOnlyKeys("OK padded");

    // One call could be refused only because it came before the others had given back their room.
    for (int n = 0; n < 20; n++) {
      assertThat(call(keyed("later"), 1).join()).isEqualTo("OVERLOADED");
    }
    link.heal();
    Waiting.until(() -> call(keyed("later"), 1).join().equals("OK padded"));
  }

  /** A response that had to wait for the others to be stored would become an unknown. */
  @Test
  void outageThatOutlastsTheTimeoutLosesNoAnswerOfAMethodThatHasBeenSeen() {
    start("--db-timeout=2s", "--timeout=15s");
    for (int n = 0; n < 20; n++) {
      assertThat(call(keyed("earlier-" + n), BulkUpstream.MIB).join()).isEqualTo("OK");
    }
    upstream.gate = new CompletableFuture<>();
    List<CompletableFuture<String>> calls =
        IntStream.range(0, 128).mapToObj(n -> call(keyed("key-" + n), BulkUpstream.MIB)).toList();
    Waiting.until(
        () ->
            calls.stream().filter(each -> each.isDone()).count() + upstream.runs.size()
                >= 20 + 128);

    link.blackHole();
    upstream.gate.complete(true);
    Map<String, Long> answers = Load.count(calls);
    link.heal();

    assertThat(answers).containsOnlyKeys("OK", "OVERLOADED");
  }

  /** Only 16 of these fit, and no room comes free for the others. */
  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void outageThatOutlastsTheTimeoutLeavesNoUnknownOfAMethodThatIsNew(boolean compressed) {
    start("--db-timeout=2s", "--timeout=15s");
    upstream.compressing = compressed;
    upstream.gate = new CompletableFuture<>();
    List<CompletableFuture<String>> calls =
        IntStream.range(0, 26)
            .mapToObj(n -> call(keyed("key-" + n), BulkUpstream.LARGEST))
            .toList();
    Waiting.until(() -> upstream.runs.size() == calls.size());

    link.blackHole();
    upstream.gate.complete(true);
    Map<String, Long> answers = Load.count(calls);
    link.heal();

    assertThat(answers).containsOnlyKeys("OK", "APPLIED_WITHOUT_RESPONSE");
    assertThat(answers.get("OK")).as("twice the limit, less one").isGreaterThanOrEqualTo(15);
  }

  @Test
  void requestHeadersThatDoNotFitAreRefusedBeforeTheyRun() {
    start("--max-header-bytes=300KiB", "--db-timeout=30s");
    upstream.gate = new CompletableFuture<>();
    List<CompletableFuture<String>> calls =
        IntStream.range(0, CALLS)
            .mapToObj(n -> call(BulkUpstream.paddedIf(true, keyed("key-" + n)), 1))
            .toList();
    Waiting.until(
        () -> calls.stream().filter(each -> each.isDone()).count() + upstream.runs.size() >= CALLS);
    upstream.gate.complete(true);

    assertThat(Load.count(calls))
        .containsOnlyKeys("OK", "OVERLOADED")
        .containsEntry("OK", (long) upstream.runs.size());
  }

  @Test
  void replaysThatNobodyReadsAreRefusedForTheirTrailers() {
    start("--max-stored-metadata-bytes=300KiB");
    upstream.padded = Padded.TRAILERS;
    // Small, but over the window, so that the trailers wait behind it.
    int bytes = 8 << 10;
    assertThat(call(keyed("stored"), bytes).join()).isEqualTo("OK padded");
    channel.shutdownNow();
    channel = channelWithWindow(1 << 10);

    List<UnreadCall> replays = new ArrayList<>();
    for (int n = 0; n < CALLS; n++) {
      replays.add(new UnreadCall(channel, method, keyed("stored"), bytes));
      replays.get(n).begun.join();
    }
    replays.forEach(replay -> replay.call.request(1));

    assertThat(Load.count(replays.stream().map(replay -> replay.verdict).toList()))
        .containsOnlyKeys("OK", "OVERLOADED");
    Waiting.until(() -> call(keyed("stored"), bytes).join().equals("OK padded"));
  }

  /** Every call has run before the first is answered, so it is too late to refuse any. */
  private Map<String, Long> answerDuringAnOutage(Padded padded, int bytes)
      throws InterruptedException {
    start("--db-timeout=30s");
    upstream.padded = padded;
    upstream.gate = new CompletableFuture<>();
    List<CompletableFuture<String>> calls =
        IntStream.range(0, CALLS).mapToObj(n -> call(keyed("key-" + n), bytes)).toList();
    Waiting.until(() -> upstream.runs.size() == CALLS);

    link.blackHole();
    upstream.gate.complete(true);
    Thread.sleep(OUTAGE_MILLIS);
    link.heal();
    return Load.count(calls);
  }

  private void start(String... flags) {
    Stream<String> always =
        Stream.of(
            "serve",
            "--db=" + database.atPort(link.port()).url(),
            "--upstream=" + upstream.address(),
            "--caller=single",
            "--lease=60s");
    proxy =
        ServerProcess.builder(Stream.concat(always, Stream.of(flags)).toArray(String[]::new))
            .heap("256m")
            .start();
    channel = channelWithWindow(BulkUpstream.MIB);
  }

  private ManagedChannel channelWithWindow(int bytes) {
    return NettyChannelBuilder.forAddress("127.0.0.1", proxy.port())
        .usePlaintext()
        .flowControlWindow(bytes)
        .maxInboundMetadataSize(BulkUpstream.MIB)
        .build();
  }

  /** Gives the verdict, and says whether the padding came with it. */
  private CompletableFuture<String> call(Metadata headers, int bytes) {
    return Exchange.send(channel, method, headers, Int32Value.of(bytes))
        .thenApply(
            answer -> {
              if (answer.status().isOk()) {
                assertThat(answer.message().getValue()).isEqualTo(upstream.response(bytes));
                assertThat(answer.headers().get(BulkUpstream.RECEIPT)).isEqualTo("1");
              }
              boolean padded =
                  BulkUpstream.LONG_MESSAGE.equals(answer.status().getDescription())
                      || PADDING.equals(answer.trailers().get(PADDING_KEY))
                      || (answer.headers() != null
                          && PADDING.equals(answer.headers().get(PADDING_KEY)));
              return answer.verdict() + (padded ? " padded" : "");
            });
  }
}
