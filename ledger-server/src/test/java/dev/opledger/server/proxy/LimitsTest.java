package dev.opledger.server.proxy;

import static dev.opledger.fixtures.Exchange.keyed;
import static dev.opledger.server.proxy.Calls.ORDER;
import static dev.opledger.server.proxy.Calls.PAY;
import static dev.opledger.server.proxy.Calls.newKey;
import static dev.opledger.server.proxy.Calls.pay;
import static dev.opledger.server.proxy.Calls.with;
import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.fixtures.Exchange;
import dev.opledger.fixtures.ServerProcess;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Waiting;
import io.grpc.Channel;
import io.grpc.Metadata;
import io.grpc.Status;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.Stream;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** A request over a limit runs nothing, and an answer over one is never paid for twice. */
@Tag(Slow.TAG)
class LimitsTest {
  private static final int KIB = 1024;
  private static final int OPEN_CALLS = 8;

  @AutoClose private static final TestDatabase database = TestDatabase.create();
  @AutoClose private static final TestUpstream upstream = new TestUpstream().start();

  @AutoClose
  private static final ServerProcess proxy =
      Calls.proxy(
              database,
              upstream.address(),
              "--max-request-bytes=64KiB",
              "--max-header-bytes=2KiB",
              "--max-stored-response-bytes=16KiB",
              "--max-stored-metadata-bytes=1KiB",
              "--max-relayed-bytes=128KiB")
          .start();

  private static final Channel channel = proxy.channel();

  private final String key = newKey();

  @BeforeEach
  void answerBriefly() {
    upstream.behave(call -> call.answer(ORDER));
  }

  @Test
  void aResponseOverTheStoredLimitIsSentOnceAndNeverExecutedTwice() {
    upstream.behave(call -> call.answer(new byte[16 * KIB + 1]));

    assertThat(pay(channel, key).message()).hasSize(16 * KIB + 1);
    assertThat(pay(channel, key).verdict()).isEqualTo("APPLIED_WITHOUT_RESPONSE");
    assertThat(upstream.callsWith(key)).hasSize(1);
  }

  @Test
  void metadataOverTheStoredLimitIsSentOnceAndNeverExecutedTwice() {
    upstream.behave(
        call -> {
          call.server().sendHeaders(with(new Metadata(), "x-long", "x".repeat(2 * KIB)));
          call.server().sendMessage(ORDER);
          call.server().close(Status.OK, new Metadata());
        });

    assertThat(pay(channel, key).headers().keys()).contains("x-long");
    assertThat(pay(channel, key).verdict()).isEqualTo("APPLIED_WITHOUT_RESPONSE");
    assertThat(upstream.callsWith(key)).hasSize(1);
  }

  @ParameterizedTest
  @ValueSource(strings = {"identity", "gzip"})
  void aResponseTooLargeToRelayIsUnknownAndNeverExecutedTwice(String encoding) {
    upstream.behave(
        call -> {
          call.server().setCompression(encoding);
          call.answer(new byte[128 * KIB + 1]);
        });

    Exchange<byte[]> first = pay(channel, key);
    assertThat(first.verdict()).isEqualTo("COMPLETION_UNKNOWN");
    assertThat(first.status().getDescription()).contains("--max-relayed-bytes");
    assertThat(pay(channel, key).verdict()).isEqualTo("COMPLETION_UNKNOWN");
    assertThat(upstream.callsWith(key)).hasSize(1);
    assertThat(pay(channel, keyed()).verdict()).isEqualTo("RESOURCE_EXHAUSTED");
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void aRequestOverTheLimitIsRefusedAndLeavesItsKeyFree(boolean compressed) {
    Channel sender = compressed ? Calls.gzip(channel) : channel;
    Exchange<byte[]> refused =
        Exchange.send(sender, PAY, keyed(key), new byte[64 * KIB + 1]).join();

    assertThat(refused.verdict()).isEqualTo("RESOURCE_EXHAUSTED");
    assertThat(refused.status().getDescription()).contains("exceeds maximum size 65536");
    assertThat(Exchange.send(sender, PAY, keyed(key), new byte[64 * KIB]).join().verdict())
        .isEqualTo("OK");
    assertThat(upstream.callsWith(key)).hasSize(1);
  }

  @Test
  void headersOverTheLimitAreRefused() {
    Exchange<byte[]> refused = pay(proxy.channel(), with(keyed(key), "x-long", "x".repeat(2100)));

    assertThat(refused.status().toString()).containsPattern("431|Header size exceeded");
    assertThat(upstream.callsWith(key)).isEmpty();
  }

  @Test
  void callsOverTheLimitAreRefusedUntilOthersEnd() {
    try (ServerProcess narrow = proxyToFill("--max-open-calls=" + OPEN_CALLS)) {
      Channel sender = narrow.channel();
      AtomicInteger held = new AtomicInteger();
      upstream.behave(call -> held.incrementAndGet());
      List<CompletableFuture<Exchange<byte[]>>> open =
          Stream.generate(() -> Exchange.send(sender, PAY, keyed(), ORDER))
              .limit(OPEN_CALLS)
              .toList();
      Waiting.until(() -> held.get() == OPEN_CALLS);
      answerBriefly();

      assertThat(pay(sender, key).verdict()).isEqualTo("OVERLOADED");
      assertThat(pay(sender, keyed()).status().getDescription()).contains("limit of open calls");
      assertThat(upstream.callsWith(key)).isEmpty();

      open.forEach(call -> call.cancel(false));
      Waiting.until(() -> pay(sender, key).verdict().equals("OK"));
      // Every place comes back, or these would use up the rest.
      for (int i = 0; i < 2 * OPEN_CALLS; i++) {
        Waiting.until(() -> pay(sender, keyed()).verdict().equals("OK"));
      }
    }
  }

  @Test
  void healthChecksHaveALimitOfTheirOwn() {
    var check = Calls.method("grpc.health.v1.Health/Check");
    List<OpenCall> open =
        Stream.generate(() -> OpenCall.start(channel, check, keyed())).limit(129).toList();
    try {
      Waiting.until(() -> open.stream().anyMatch(each -> each.end.isDone()));

      assertThat(open)
          .filteredOn(each -> each.end.isDone())
          .singleElement()
          .extracting(each -> each.end.join().verdict())
          .isEqualTo("RESOURCE_EXHAUSTED");
      assertThat(pay(channel, key).verdict()).isEqualTo("OK");
    } finally {
      open.forEach(each -> each.call.cancel("the test is over", null));
    }
    Waiting.until(() -> Exchange.send(channel, check, keyed(), new byte[0]).join().status().isOk());
  }

  @Test
  void unfinishedRequestsCountAgainstTheBufferedBytes() {
    try (ServerProcess narrow = proxyToFill("--max-buffered-bytes=100KiB")) {
      Channel sender = narrow.channel();
      OpenCall one = OpenCall.start(sender, PAY, keyed(key)).send(new byte[60 * KIB]);
      OpenCall other = OpenCall.start(sender, PAY, keyed(key)).send(new byte[60 * KIB]);

      Waiting.until(() -> one.end.isDone() || other.end.isDone());
      OpenCall refused = one.end.isDone() ? one : other;
      OpenCall kept = one.end.isDone() ? other : one;
      assertThat(refused.end.join().verdict()).isEqualTo("OVERLOADED");
      assertThat(pay(sender, newKey()).verdict()).isEqualTo("OK");
      assertThat(kept.finish().verdict()).isEqualTo("OK");
      assertThat(upstream.callsWith(key)).hasSize(1);

      // A request over the limit passes only once every other byte has been given back.
      byte[] oversize = new byte[120 * KIB];
      Waiting.until(() -> Exchange.send(sender, PAY, keyed(), oversize).join().status().isOk());
    }
  }

  /** A call gives its room back only after its answer, so tests cannot share a limit they fill. */
  private static ServerProcess proxyToFill(String limit) {
    return Calls.proxy(database, upstream.address(), limit).start();
  }
}
