package dev.opledger.grpc;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.catchThrowable;

import dev.opledger.demo.v1.PayoutResponse;
import dev.opledger.demo.v1.TransferResponse;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.Waiting;
import io.grpc.Context;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** Handlers that outlast the ledger's timeout. */
@Tag(Slow.TAG)
class TimeoutTest extends SharedBank {
  @Override
  TestBank.Builder configure(TestBank.Builder builder) {
    return builder.ledger(ledger -> ledger.timeout(Duration.ofSeconds(2)));
  }

  @Test
  void overdueTransactionalHandlerIsRolledBackWhateverItSaysLater() {
    CountDownLatch wake = new CountDownLatch(1);
    CompletableFuture<Throwable> lateWrite = new CompletableFuture<>();
    bank.onTransfer =
        (request, call) -> {
          TransferResponse receipt = bank.debit(request);
          wake.await();
          Throwable refusal = catchThrowable(() -> bank.debit(request));
          TestBank.answer(call, receipt);
          lateWrite.complete(refusal);
        };

    assertThat(bank.transfer(key).join().verdict()).isEqualTo("NOT_APPLIED");
    wake.countDown();

    assertThat(lateWrite.join()).hasMessageContaining("has ended");
    assertReleasedAndRetryDebitsOnce();
  }

  @Test
  void overdueExternalHandlerIsUnknownUntilItsLateResultSettlesIt() {
    CountDownLatch wake = new CountDownLatch(1);
    PayoutResponse receipt = TestBank.payoutReceipt();
    CompletableFuture<Context> context = new CompletableFuture<>();
    bank.onPayout =
        (request, call) -> {
          context.complete(Context.current());
          wake.await();
          TestBank.answer(call, receipt);
        };

    assertThat(bank.payout(key).join().verdict()).isEqualTo("COMPLETION_UNKNOWN");
    assertThat(bank.payout(key).join().verdict()).isEqualTo("COMPLETION_UNKNOWN");
    Waiting.until(() -> context.join().isCancelled());
    wake.countDown();

    Waiting.until(() -> bank.states(key).equals(List.of("COMMITTED")));
    assertThat(bank.payout(key).join().message()).isEqualTo(receipt);
    assertThat(bank.starts).hasValue(1);
    assertThat(
            database.queryStrings(
                "SELECT state FROM opledger.event WHERE method LIKE '%Payout' ORDER BY id"))
        .containsExactly("COMPLETION_UNKNOWN", "COMMITTED");
  }
}
