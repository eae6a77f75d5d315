package dev.opledger.grpc.internal.admin;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.demo.v1.BankGrpc;
import dev.opledger.demo.v1.PayoutRequest;
import dev.opledger.fixtures.Exchange;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Waiting;
import dev.opledger.grpc.TestBank;
import dev.opledger.grpc.internal.wire.Headers;
import io.grpc.Metadata;
import java.io.ByteArrayOutputStream;
import java.io.PrintStream;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import org.junit.jupiter.api.Test;

class TransitionLogTest {
  private static final String TRACE = "4bf92f3577b34da6a3ce929d0e0e4736";

  @Test
  void eachAbnormalTransitionHasOneLineWithIdTraceAndCauseAndNoKey() {
    PrintStream original = System.err;
    ByteArrayOutputStream log = new ByteArrayOutputStream();
    System.setErr(new PrintStream(log, true, UTF_8));
    String id;
    try (TestDatabase database = TestDatabase.forStore();
        TestBank bank =
            TestBank.on(database)
                .ledger(ledger -> ledger.timeout(Duration.ofSeconds(2)).lease(Duration.ofHours(1)))
                .start()) {
      CountDownLatch finish = new CountDownLatch(1);
      bank.onPayout =
          (request, call) -> {
            finish.await();
            TestBank.answer(call, TestBank.payoutReceipt());
          };
      Metadata headers = Exchange.keyed("secret-key");
      headers.put(Headers.ascii("traceparent"), "00-" + TRACE + "-00f067aa0ba902b7-01");
      var request = PayoutRequest.getDefaultInstance();
      id =
          Exchange.send(bank.channel(), BankGrpc.getPayoutMethod(), headers, request)
              .join()
              .operationId();
      finish.countDown();
      Waiting.until(() -> bank.states("secret-key").equals(List.of("COMMITTED")));
    } finally {
      System.setErr(original);
    }

    assertThat(log.toString(UTF_8)).doesNotContain("secret-key");
    assertThat(log.toString(UTF_8).lines().filter(line -> line.contains("operation=" + id)))
        .allMatch(line -> line.contains("trace=" + TRACE))
        .satisfiesExactly(
            first -> assertThat(first).contains("state=COMPLETION_UNKNOWN", "timeout"),
            second -> assertThat(second).contains("state=COMMITTED", "late result"));
  }
}
