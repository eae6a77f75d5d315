package dev.opledger.server.runtime;

import static dev.opledger.fixtures.Exchange.keyed;
import static dev.opledger.server.runtime.BulkUpstream.LARGEST;
import static org.assertj.core.api.Assertions.assertThat;

import com.google.protobuf.BytesValue;
import com.google.protobuf.Int32Value;
import dev.opledger.fixtures.Exchange;
import dev.opledger.fixtures.ServerProcess;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Unchecked;
import dev.opledger.fixtures.Waiting;
import dev.opledger.grpc.internal.wire.Headers;
import io.grpc.Channel;
import io.grpc.ManagedChannel;
import io.grpc.Metadata;
import io.grpc.MethodDescriptor;
import io.grpc.netty.shaded.io.grpc.netty.NettyChannelBuilder;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledIfSystemProperty;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * Responses that together are larger than the proxy's heap of 256 MB. With {@code
 * -Dopledger.overload.seconds=120}, each crowd of clients keeps calling for that long.
 */
@Tag(Slow.TAG)
@Tag(Slow.LOAD)
class LargeResponsesTest {
  private static final long SECONDS = Long.getLong("opledger.overload.seconds", 0);

  @AutoClose private static final TestDatabase database = TestDatabase.create();
  @AutoClose private static final BulkUpstream upstream = new BulkUpstream();

  /** A crowd's last response waits until the rest are stored, which is slow on a busy machine. */
  @AutoClose
  private static final ServerProcess proxy =
      Load.start(
          database, "serve", "--upstream=" + upstream.address(), "--caller=single", "--timeout=2m");

  private static final Channel channel = proxy.channel();

  /** By default gRPC may widen a window to 8 MiB, which takes in a response that nobody reads. */
  @AutoClose("shutdownNow")
  private static final ManagedChannel fixedWindow =
      NettyChannelBuilder.forAddress("127.0.0.1", proxy.port())
          .usePlaintext()
          .flowControlWindow(BulkUpstream.MIB)
          .build();

  private final MethodDescriptor<Int32Value, BytesValue> method = BulkUpstream.newMethod();
  private final List<UnreadCall> unread = new ArrayList<>();

  @AfterEach
  void nothingRanTwiceOrIsLeftForAnOperator() {
    unread.forEach(reader -> reader.call.cancel("the test is over", null));
    upstream.compressing = false;
    upstream.padded = null;
    upstream.gate.complete(true);
    assertThat(proxy.output()).doesNotContain("OutOfMemory", "OutOfDirectMemory");
    assertThatEveryOperationEndsKnown();
    upstream.runs.remove("null");
    assertThat(upstream.runs.values()).allMatch(runs -> runs == 1);
    upstream.runs.clear();
  }

  @ParameterizedTest
  @CsvSource({"256, 1048576, false", "64, 4194296, false", "64, 4194296, true"})
  void everyKeyOfACrowdEndsOk(int clients, int bytes, boolean compressed) throws Exception {
    // This also opens the connections.
    assertThat(call(keyed(newKey()), 1).join().verdict()).isEqualTo("OK");
    upstream.compressing = compressed;
    upstream.gate = new CompletableFuture<>();
    Map<String, Long> answers = new ConcurrentHashMap<>();
    long end = System.nanoTime() + TimeUnit.SECONDS.toNanos(SECONDS);
    Callable<Boolean> client =
        () -> {
          do {
            String key = newKey();
            callUntilOk(key, bytes, answers);
            if (SECONDS > 0) {
              assertThat(callUntilOk(key, bytes, answers).replayed()).isTrue();
            }
          } while (System.nanoTime() - end < 0);
          return true;
        };
    ExecutorService threads = Executors.newFixedThreadPool(clients);
    try {
      var running = Stream.generate(() -> threads.submit(client)).limit(clients).toList();
      Waiting.until(() -> upstream.runs.size() > clients);
      upstream.gate.complete(true);
      for (var each : running) {
        each.get();
      }
    } finally {
      threads.shutdownNow();
    }
    System.out.printf(
        "%d clients, %d bytes, compressed %b: %d keys, answers %s%n",
        clients, bytes, compressed, upstream.runs.size() - 1, answers);
  }

  /** Around the sizes at which a response asks for room, or has used up its window. */
  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void aResponseOfAnySizeArrivesWhole(boolean compressed) {
    upstream.compressing = compressed;
    for (int edge : new int[] {16_000, 16_384, 32_768, 65_536, 81_920, 262_144}) {
      for (int bytes = edge - 12; bytes <= edge; bytes++) {
        callUntilOk(newKey(), bytes, new HashMap<>());
      }
    }
  }

  @Test
  void smallResponsesAreNotLimitedEvenAtTheFirstCall() {
    upstream.gate = new CompletableFuture<>();
    var calls =
        Stream.generate(() -> call(keyed(newKey()), 1000).thenApply(Exchange::verdict))
            .limit(1000)
            .toList();

    Waiting.until(() -> upstream.runs.size() == calls.size());
    upstream.gate.complete(true);
    assertThat(Load.count(calls)).containsOnlyKeys("OK");
  }

  @Test
  void replaysThatNobodyReadsAreRefusedAndSpareSmallOnes() {
    String large = newKey();
    String small = newKey();
    call(keyed(large), LARGEST).join();
    call(keyed(small), 1).join();

    for (int i = 0; i < 96; i++) {
      UnreadCall reader = leaveUnread(keyed(large));
      Waiting.until(reader.begun::isDone);
    }

    assertThat(call(keyed(large), LARGEST).join().verdict()).isEqualTo("OVERLOADED");
    assertThat(call(keyed(small), 1).join().replayed()).isTrue();
    unread.forEach(reader -> reader.call.request(1));
    assertThat(Load.count(unread.stream().map(reader -> reader.verdict).toList()))
        .containsOnlyKeys("OK", "OVERLOADED");
    Waiting.until(() -> call(keyed(large), LARGEST).join().replayed());
  }

  @Test
  void firstCallersThatAreAnsweredFromTheRowCountAsReplays() {
    upstream.compressing = true;
    upstream.padded = BulkUpstream.Padded.STATUS_MESSAGE;
    upstream.gate = new CompletableFuture<>();
    List<String> keys = Stream.generate(LargeResponsesTest::newKey).limit(16).toList();
    keys.forEach(key -> leaveUnread(keyed(key)));
    Waiting.until(() -> upstream.runs.size() == keys.size());
    byte[] response = BytesValue.of(upstream.response(LARGEST)).toByteArray();
    for (String key : keys) {
      database.execute(
          "SELECT pg_current_xact_id(), opledger.complete(?, ?)",
          upstream.attempts.get(key),
          response);
    }

    upstream.gate.complete(true);
    unread.forEach(reader -> reader.begun.join());

    unread.forEach(reader -> reader.call.request(1));
    assertThat(Load.count(unread.stream().map(reader -> reader.verdict).toList()))
        .containsOnlyKeys("OK", "IN_PROGRESS");
    keys.forEach(key -> callUntilOk(key, LARGEST, new HashMap<>()));
  }

  @Test
  @EnabledIfSystemProperty(named = "opledger.overload.seconds", matches = ".+")
  void replaysThatAreNeverReadGiveUpTheirRoomAfterAMinute() {
    String key = newKey();
    call(keyed(key), LARGEST).join();
    for (int i = 0; i < 12; i++) {
      Waiting.until(leaveUnread(keyed(key)).begun::isDone);
    }

    Map<String, Long> answers = new HashMap<>();
    assertThat(callUntilOk(key, LARGEST, answers).replayed()).isTrue();
    assertThat(answers).containsKey("OVERLOADED");
  }

  @Test
  void callsThatPassThroughWaitForSlowReadersAndSpareKeyedOnes() {
    upstream.gate = new CompletableFuture<>();
    for (int i = 0; i < 96; i++) {
      leaveUnread(keyed());
    }
    Waiting.until(() -> upstream.runs.getOrDefault("null", 0) == unread.size());
    upstream.gate.complete(true);

    // This asks for one byte: if it is let in too early, it must not queue behind the readers.
    Waiting.until(() -> call(keyed(), 1).join().verdict().equals("RESOURCE_EXHAUSTED"));
    assertThat(call(keyed(newKey()), LARGEST).join().verdict()).isEqualTo("OK");
    unread.forEach(reader -> reader.call.request(1));
    assertThat(unread.stream().map(reader -> reader.verdict.join())).contains("OK");
  }

  @Test
  void readersThatHaveStalledMakeWayAndTheirOutcomesAreKept() {
    List<String> keys = answerStalledReadersAtOnce(20);

    assertThat(
            Exchange.send(channel, BulkUpstream.newMethod(), keyed(newKey()), Int32Value.of(1))
                .join()
                .verdict())
        .isEqualTo("OK");
    Waiting.until(() -> operationsIn("IN_PROGRESS") == 0);
    unread.forEach(reader -> reader.call.request(1));
    assertThat(Load.count(unread.stream().map(reader -> reader.verdict).toList()))
        .containsOnlyKeys("OK", "CANCELLED");
    for (String key : keys) {
      assertThat(callUntilOk(key, LARGEST, new HashMap<>()).replayed()).isTrue();
    }
  }

  /** At 10 s for each roomful, the last of these responses would wait past its timeout. */
  @Test
  @EnabledIfSystemProperty(named = "opledger.overload.seconds", matches = ".+")
  void aCrowdThatNeverReadsLeavesNoUnknown() {
    answerStalledReadersAtOnce(96);

    unread.forEach(reader -> reader.begun.join());
    assertThatEveryOperationEndsKnown();
  }

  /** Returns their keys. None is answered before all have run, so that none is refused. */
  private List<String> answerStalledReadersAtOnce(int readers) {
    upstream.gate = new CompletableFuture<>();
    List<String> keys = Stream.generate(LargeResponsesTest::newKey).limit(readers).toList();
    keys.forEach(key -> leaveUnread(keyed(key)));
    Waiting.until(() -> upstream.runs.size() == keys.size());
    upstream.gate.complete(true);
    return keys;
  }

  private static void assertThatEveryOperationEndsKnown() {
    Waiting.until(() -> operationsIn("IN_PROGRESS") == 0);
    assertThat(operationsIn("COMPLETION_UNKNOWN")).isZero();
  }

  private Exchange<BytesValue> callUntilOk(String key, int bytes, Map<String, Long> answers) {
    while (true) {
      Exchange<BytesValue> answer = call(keyed(key), bytes).join();
      answers.merge(answer.verdict(), 1L, Long::sum);
      assertThat(answer.verdict()).as("%s", answer.status()).isIn("OK", "OVERLOADED");
      if (answer.status().isOk()) {
        assertThat(answer.message().getValue().equals(upstream.response(bytes))).isTrue();
        return answer;
      }
      String pushback = answer.trailers().get(Headers.ascii("grpc-retry-pushback-ms"));
      Unchecked.run(() -> Thread.sleep(Long.parseLong(pushback)));
    }
  }

  private CompletableFuture<Exchange<BytesValue>> call(Metadata headers, int bytes) {
    return Exchange.send(channel, method, headers, Int32Value.of(bytes));
  }

  private static long operationsIn(String state) {
    return database.queryLong(
        "SELECT count(*) FROM opledger.operation WHERE state::text = ?", state);
  }

  private static String newKey() {
    return UUID.randomUUID().toString();
  }

  private UnreadCall leaveUnread(Metadata headers) {
    UnreadCall reader = new UnreadCall(fixedWindow, method, headers, LARGEST);
    unread.add(reader);
    return reader;
  }
}
