package dev.opledger.grpc;

import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.demo.v1.TransferResponse;
import dev.opledger.fixtures.Exchange;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Unchecked;
import dev.opledger.fixtures.Waiting;
import io.grpc.Status;
import java.sql.SQLException;
import java.time.Duration;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * A transactional handler that hands its work to a thread with no attempt. That work commits
 * through the pool, so the attempt's rollback does not undo it. The test's thread plays that part.
 */
class PlainExecutorTest {
  @AutoClose private static final TestDatabase database = TestDatabase.create();

  private final String key = UUID.randomUUID().toString();
  private final CompletableFuture<StubBank.Responder> handedOver = new CompletableFuture<>();

  @AutoClose("shutdownNow")
  private final ExecutorService executor = Executors.newSingleThreadExecutor();

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void failureAfterAWriteThroughThePoolIsUnknownAndLeavesOneRow(boolean handlerReads)
      throws SQLException {
    try (StubBank bank = new StubBank(database)) {
      var first = handOver(bank, handlerReads ? () -> bank.execute("TABLE entry") : () -> {});

      bank.write(key);
      handedOver.join().fail(Status.UNAVAILABLE);

      assertUnknownWithOneRow(bank, first.join());
    }
  }

  /** Whether a fast executor answers before the handler has returned is a matter of chance. */
  @Test
  void soIsAFailureThatComesJustBeforeTheHandlerReturns() {
    try (StubBank bank = new StubBank(database)) {
      bank.handler =
          responder -> {
            Callable<Void> work =
                () -> {
                  bank.write(key);
                  responder.fail(Status.UNAVAILABLE);
                  return null;
                };
            executor.submit(work).get();
          };

      assertUnknownWithOneRow(bank, bank.transfer(key).join());
    }
  }

  @Test
  void abortedFromSuchAThreadIsFinalAsAnExternalOneIs() throws SQLException {
    try (StubBank bank = new StubBank(database)) {
      var first = handOver(bank, () -> {});

      bank.write(key);
      handedOver.join().fail(Status.ABORTED);

      assertThat(first.join().verdict()).isEqualTo("ABORTED");
      assertThat(retry(bank).verdict()).isEqualTo("ABORTED");
      assertThat(bank.entries(key)).isOne();
    }
  }

  @Test
  @Tag(Slow.TAG)
  void timeoutIsUnknownUntilTheLateSuccessSettlesIt() throws SQLException {
    try (StubBank bank = new StubBank(database, ledger -> ledger.timeout(Duration.ofSeconds(3)))) {
      var first = handOver(bank, () -> {});
      bank.write(key);
      assertUnknownWithOneRow(bank, first.join());

      handedOver.join().succeed();

      Waiting.until(() -> bank.state(key).equals("COMMITTED"));
      Exchange<?> replay = retry(bank);
      assertThat(replay.message())
          .isEqualTo(TransferResponse.newBuilder().setTransferId(1).build());
      assertThat(bank.entries(key)).isOne();
    }
  }

  @Test
  void successFromSuchAThreadIsStored() throws SQLException {
    try (StubBank bank = new StubBank(database)) {
      var first = handOver(bank, () -> {});

      bank.write(key);
      handedOver.join().succeed();

      assertThat(first.join().verdict()).isEqualTo("OK");
      assertThat(retry(bank).replayed()).isTrue();
      assertThat(bank.entries(key)).isOne();
    }
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "/* hint */ Insert INTO entry VALUES ('')",
        "SELECT FROM entry WHERE memo = '' FOR UPDATE"
      })
  void failureIsReleasedIfTheAttemptsOwnTransactionHasWritten(String sql) {
    try (StubBank bank = new StubBank(database)) {
      var first = handOver(bank, () -> bank.execute(sql));

      handedOver.join().fail(Status.UNAVAILABLE);

      assertReleasedAndRetryLeavesOneRow(bank, first.join());
    }
  }

  @Test
  void failureOnTheHandlersOwnThreadIsReleasedThoughNothingWasWritten() {
    try (StubBank bank = new StubBank(database)) {
      bank.handler = responder -> responder.fail(Status.UNAVAILABLE);

      assertReleasedAndRetryLeavesOneRow(bank, bank.transfer(key).join());
    }
  }

  /** Starts a call whose handler does {@code first} and returns without an answer. */
  private CompletableFuture<? extends Exchange<?>> handOver(StubBank bank, Unchecked.Action first) {
    bank.handler =
        responder -> {
          first.run();
          handedOver.complete(responder);
        };
    var call = bank.transfer(key);
    Waiting.until(() -> handedOver.isDone() && bank.returns.get() == 1);
    return call;
  }

  private Exchange<?> retry(StubBank bank) {
    bank.handler =
        responder -> {
          bank.write(key);
          responder.succeed();
        };
    return bank.transfer(key).join();
  }

  private void assertUnknownWithOneRow(StubBank bank, Exchange<?> first) {
    Exchange<?> retry = retry(bank);
    assertThat(bank.entries(key)).as("rows").isOne();
    assertThat(List.of(first.verdict(), retry.verdict(), bank.state(key)))
        .containsOnly("COMPLETION_UNKNOWN");
  }

  private void assertReleasedAndRetryLeavesOneRow(StubBank bank, Exchange<?> first) {
    assertThat(first.verdict()).isEqualTo("UNAVAILABLE");
    assertThat(bank.state(key)).isEqualTo("RELEASED");
    assertThat(retry(bank).verdict()).isEqualTo("OK");
    assertThat(bank.entries(key)).isOne();
  }
}
