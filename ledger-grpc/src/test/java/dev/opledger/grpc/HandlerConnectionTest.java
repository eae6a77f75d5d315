package dev.opledger.grpc;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowable;

import dev.opledger.demo.v1.TransferResponse;
import io.grpc.Metadata;
import io.grpc.Status;
import java.sql.Connection;
import java.sql.SQLException;
import java.sql.Savepoint;
import java.sql.Statement;
import java.util.List;
import java.util.concurrent.CyclicBarrier;
import java.util.concurrent.atomic.AtomicReference;
import org.junit.jupiter.api.Named;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

/** What a handler can and cannot do with the ledger's transaction. */
class HandlerConnectionTest extends SharedBank {
  interface Misuse {
    void on(Connection connection) throws SQLException;
  }

  static List<Named<Misuse>> misuses() {
    return List.of(
        Named.of("commit()", Connection::commit),
        Named.of("rollback()", Connection::rollback),
        Named.of("setAutoCommit(true)", c -> c.setAutoCommit(true)),
        Named.of("through a statement", c -> c.createStatement().getConnection().commit()),
        Named.of(
            "through a result",
            c ->
                c.createStatement().executeQuery("SELECT").getStatement().getConnection().commit()),
        Named.of("through metadata", c -> c.getMetaData().getConnection().commit()),
        Named.of("through unwrap", c -> c.unwrap(Connection.class).commit()),
        Named.of("COMMIT", c -> c.createStatement().execute("COMMIT")),
        Named.of(
            "a later statement", c -> c.prepareStatement("SELECT ';'; /* done */ end").execute()),
        Named.of(
            "ROLLBACK AND CHAIN", c -> c.createStatement().execute("-- undo\n rollback and chain")),
        Named.of("a failed statement", c -> c.createStatement().execute("SELECT 1 / 0")));
  }

  @ParameterizedTest
  @MethodSource("misuses")
  void swallowedFailureNeverCommits(Misuse misuse) {
    AtomicReference<Throwable> swallowed = new AtomicReference<>();
    bank.onTransfer =
        (request, call) -> {
          TransferResponse receipt = bank.debit(request);
          swallowed.set(catchThrowable(() -> misuse.on(bank.connection())));
          TestBank.answer(call, receipt);
        };

    assertThat(bank.transfer(key).join().verdict()).isEqualTo("NOT_APPLIED");

    assertThat(swallowed.get()).isInstanceOf(SQLException.class);
    assertReleasedAndRetryDebitsOnce();
  }

  @Test
  void refusalAfterALostConnectionIsNotFinal() {
    bank.onTransfer =
        (request, call) -> {
          bank.debit(request);
          assertThatThrownBy(() -> bank.execute("SELECT pg_terminate_backend(pg_backend_pid())"));
          call.close(Status.NOT_FOUND, new Metadata());
        };

    assertThat(bank.transfer(key).join().verdict()).isEqualTo("NOT_APPLIED");
    assertReleasedAndRetryDebitsOnce();
  }

  @Test
  void savepointsAndTextThatOnlyMentionsCommitAreAllowed() {
    bank.onTransfer =
        (request, call) -> {
          try (Connection connection = bank.connection()) {
            Savepoint before = connection.setSavepoint();
            assertThatThrownBy(() -> bank.execute("SELECT 1 / 0"));
            connection.rollback(before);
            bank.execute("SAVEPOINT s; ROLLBACK TO s; SELECT '; commit', $$; end$$ AS \"; abort\"");
            TestBank.answer(call, bank.debit(request));
          }
        };

    assertThat(bank.transfer(key).join().verdict()).isEqualTo("OK");
    assertThat(bank.debits()).hasSize(1);
  }

  @Test
  void serializableHandlersInConflictCommitOneAndReleaseTheOther() {
    // Each worker of Citus sees only the conflicts among its own rows.
    database.assumeOneServer();
    CyclicBarrier together = new CyclicBarrier(2);
    bank.onTransfer =
        (request, call) -> {
          bank.connection().setTransactionIsolation(Connection.TRANSACTION_SERIALIZABLE);
          bank.execute("SELECT count(*) FROM debit");
          together.await();
          TransferResponse receipt = bank.debit(request);
          together.await();
          TestBank.answer(call, receipt);
        };
    List<String> keys = List.of(key, key + "-rival");

    var calls = keys.stream().map(bank::transfer).toList();
    List<String> verdicts = calls.stream().map(call -> call.join().verdict()).toList();

    assertThat(verdicts).containsExactlyInAnyOrder("OK", "NOT_APPLIED");
    assertThat(bank.debits()).hasSize(1);
    usePlainHandlers();
    assertThat(keys).allMatch(each -> bank.transfer(each).join().status().isOk());
    assertThat(bank.debits()).hasSize(2);
  }

  @Test
  void connectionDiesWithItsAttempt() throws SQLException {
    AtomicReference<Statement> kept = new AtomicReference<>();
    bank.onTransfer =
        (request, call) -> {
          kept.set(bank.connection().createStatement());
          TestBank.answer(call, bank.debit(request));
        };
    bank.transfer(key).join();

    assertThat(kept.get().isClosed()).isTrue();
    assertThatThrownBy(() -> kept.get().execute("DELETE FROM debit"))
        .hasMessageContaining("has ended");
    assertThat(bank.debits()).hasSize(1);
  }

  @Test
  void thereIsNoConnectionOutsideATransactionalAttempt() {
    AtomicReference<Throwable> inExternal = new AtomicReference<>();
    bank.onPayout =
        (request, call) -> {
          inExternal.set(catchThrowable(bank::connection));
          TestBank.answer(call, TestBank.payoutReceipt());
        };
    bank.payout(key).join();

    assertThat(List.of(inExternal.get(), catchThrowable(bank::connection)))
        .allSatisfy(thrown -> assertThat(thrown).hasMessageContaining("no TRANSACTIONAL attempt"));
  }
}
