package dev.opledger.grpc;

import static dev.opledger.jdbc.internal.connection.CommitFailureClassifier.classify;
import static org.assertj.core.api.Assertions.assertThat;

import com.zaxxer.hikari.SQLExceptionOverride;
import dev.opledger.demo.v1.TransferResponse;
import dev.opledger.fixtures.Exchange;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Waiting;
import dev.opledger.internal.store.TransactionResult.CompletionUnknown;
import dev.opledger.internal.store.TransactionResult.NotStarted;
import dev.opledger.internal.store.TransactionResult.RolledBack;
import dev.opledger.jdbc.LedgerMetrics;
import dev.opledger.jdbc.internal.connection.CommitFailureClassifier.Phase;
import io.grpc.Status;
import io.micrometer.core.instrument.MeterRegistry;
import io.micrometer.core.instrument.simple.SimpleMeterRegistry;
import java.io.EOFException;
import java.net.SocketException;
import java.sql.Connection;
import java.sql.SQLException;
import java.sql.Statement;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.atomic.AtomicReference;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Nested;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.NullSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Which failures are unknown, and what a caller is told when a real server produces them. */
@Tag(Slow.TAG)
class CommitAmbiguityContractTest {
  @ParameterizedTest
  @ValueSource(
      strings = {
        "40003", "08000", "08001", "08003", "08004", "08006", "08007", "08P01", "57P01", "57P02",
        "57P03", "53100", "XX000"
      })
  @NullSource
  void codeIsUnknownAtCommitAndNowhereElse(String state) {
    assertUnknownAtCommitOnly(new SQLException("failure", state));
  }

  @Test
  void transportLossIsUnknownAtCommitAndNowhereElse() {
    assertUnknownAtCommitOnly(new SQLException("failure", new EOFException()));
    assertUnknownAtCommitOnly(new SocketException());
  }

  @ParameterizedTest
  @ValueSource(strings = {"40001", "40P01", "23505", "23503", "55P03", "25P02", "OL001"})
  void codeProvesARollbackOnlyOnALiveSession(String state) {
    SQLException thenLost = new SQLException("failure", state);
    thenLost.setNextException(new SQLException("lost", "08006"));

    assertThat(classify(Phase.COMMIT, new SQLException("failure", state)))
        .isInstanceOf(RolledBack.class);
    assertUnknownAtCommitOnly(thenLost);
    assertUnknownAtCommitOnly(new SQLException("failure", state, new SocketException()));
  }

  private static void assertUnknownAtCommitOnly(Exception failure) {
    assertThat(classify(Phase.COMMIT, failure)).isInstanceOf(CompletionUnknown.class);
    assertThat(classify(Phase.BEFORE_COMMIT, failure)).isInstanceOf(RolledBack.class);
    assertThat(classify(Phase.BORROWING, failure)).isInstanceOf(NotStarted.class);
  }

  /** A deferred trigger holds each debit inside COMMIT, cancelled or not, while a lock is held. */
  @Nested
  class OnARealServer {
    private static final String WAITER =
        """
        SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND NOT granted
          AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
        """;

    private final List<String> driverStates = new CopyOnWriteArrayList<>();
    private final TestDatabase database = TestDatabase.create();
    private final MeterRegistry registry = new SimpleMeterRegistry();
    private TestBank bank;
    private Connection gate;

    @AfterEach
    void stop() throws SQLException {
      gate.close();
      bank.close();
      database.close();
    }

    @Test
    void commitThatLandedDespite57P01GivesTheRealReceipt() throws SQLException {
      start(Duration.ofSeconds(30));
      bank.onTransfer =
          (request, call) -> {
            bank.execute("SET LOCAL commit_delay = 100000; SET LOCAL commit_siblings = 0");
            TestBank.answer(call, bank.debit(request));
          };

      // The server offers a window of 100 ms, which a busy machine can miss. Every shot must be
      // answered truly, and one must hit.
      for (int shot = 0; shot < 20; shot++) {
        String key = "shot-" + shot;
        driverStates.clear();
        var pending = holdInCommit(key);
        atGate(
            "SELECT pg_advisory_unlock_all(), pg_sleep(0.04), pg_terminate_backend("
                + waiter()
                + ")");
        Exchange<TransferResponse> answer = pending.join();

        List<String> landed = database.queryStrings("SELECT id FROM debit WHERE memo = ?", key);
        assertThat(answer.verdict()).isEqualTo(landed.isEmpty() ? "NOT_APPLIED" : "OK");
        if (!landed.isEmpty() && !driverStates.isEmpty()) {
          report("terminated with the commit landed");
          assertThat(driverStates).startsWith("57P01");
          assertThat(landed).containsExactly(Long.toString(answer.message().getTransferId()));
          assertThat(answer.replayed()).isFalse();
          assertThat(ambiguousCommits("applied")).isOne();
          assertThat(bank.transfer(key).join().message()).isEqualTo(answer.message());
          assertThat(bank.starts).hasValue(shot + 1);
          return;
        }
      }
      throw new AssertionError("no termination fell inside a commit");
    }

    @Test
    void commitThatWasLostTo57P01IsNotAppliedAndTheRetryDebitsOnce() throws SQLException {
      start(Duration.ofSeconds(30));
      var pending = holdInCommit("k");

      atGate("SELECT pg_terminate_backend(" + waiter() + ")");

      assertThat(pending.join().verdict()).isEqualTo("NOT_APPLIED");
      report("terminated with the commit lost");
      assertThat(driverStates).startsWith("57P01");
      assertThat(ambiguousCommits("not_applied")).isOne();
      assertThat(bank.debits()).isEmpty();
      atGate("SELECT pg_advisory_unlock_all()");
      Exchange<TransferResponse> retry = bank.transfer("k").join();
      assertThat(bank.debits()).containsExactly(retry.message().getTransferId());
    }

    @Test
    void unreachableDatabaseGivesUnknownAndNothingRunsUntilTheFenceHasDecided()
        throws SQLException {
      start(Duration.ofSeconds(2));
      var pending = holdInCommit("k");

      try (TestDatabase outside = TestDatabase.create()) {
        String allow = "ALTER DATABASE " + database.name() + " ALLOW_CONNECTIONS ";
        String committing = waiter();
        outside.execute(allow + false);
        try {
          atGate(
              """
              SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity
              WHERE datname = current_database() AND application_name = 'opledger'
              """);
          atGate(
              "SELECT pg_terminate_backend(" + committing + ", 10000), pg_advisory_unlock_all()");

          Exchange<TransferResponse> answer = pending.join();
          assertThat(answer.verdict()).isEqualTo("COMPLETION_UNKNOWN");
          assertThat(answer.status().getCode()).isEqualTo(Status.Code.UNKNOWN);
          assertThat(bank.transfer("k").join().verdict()).isEqualTo("LEDGER_UNAVAILABLE");
          assertThat(bank.starts).hasValue(1);
        } finally {
          outside.execute(allow + true);
        }
      }

      Waiting.until(() -> bank.states("k").equals(List.of("RELEASED")));
      assertThat(bank.starts).hasValue(1);
      Waiting.until(() -> bank.transfer("k").join().status().isOk());
      assertThat(bank.debits()).hasSize(1);
    }

    @Test
    void commitStillRunningAfterItsSocketTimedOutIsNeverCalledNotApplied() throws SQLException {
      start(Duration.ofSeconds(1));

      assertThat(holdInCommit("k").join().verdict()).isEqualTo("COMPLETION_UNKNOWN");
      report("socket timeout while the commit was running");
      assertThat(driverStates).startsWith("08006");
      assertThat(bank.states("k")).containsExactly("IN_PROGRESS");

      atGate("SELECT pg_advisory_unlock_all()");
      Waiting.until(() -> bank.transfer("k").join().replayed());
      assertThat(bank.debits()).hasSize(1);
      assertThat(bank.starts).hasValue(1);
    }

    private void start(Duration databaseTimeout) throws SQLException {
      SQLExceptionOverride recorder =
          new SQLExceptionOverride() {
            @java.lang.Override
            public Override adjudicate(SQLException failure) {
              driverStates.add(failure.getSQLState());
              return Override.CONTINUE_EVICT;
            }
          };
      bank =
          TestBank.on(database)
              .ledger(ledger -> ledger.databaseTimeout(databaseTimeout))
              .pool(pool -> pool.setExceptionOverride(recorder))
              .start();
      new LedgerMetrics(bank.ledger()).bindTo(registry);
      database.execute(
          """
          CREATE FUNCTION pass_gate() RETURNS trigger LANGUAGE plpgsql AS $$
            BEGIN
              LOOP
                BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN NULL;
                EXCEPTION WHEN query_canceled THEN END;
              END LOOP;
            END $$;
          CREATE CONSTRAINT TRIGGER gate AFTER INSERT ON debit INITIALLY DEFERRED
            FOR EACH ROW EXECUTE FUNCTION pass_gate()
          """);
      gate = database.connect();
    }

    private CompletableFuture<Exchange<TransferResponse>> holdInCommit(String key)
        throws SQLException {
      atGate("SELECT pg_advisory_lock(1)");
      AtomicReference<CompletableFuture<Exchange<TransferResponse>>> pending =
          new AtomicReference<>(bank.transfer(key));
      Waiting.until(
          () -> {
            if (!database.queryStrings(WAITER).isEmpty()) {
              return true;
            }
            // The pool may lend the connection that an earlier shot ended after its commit.
            if (pending.get().isDone() && pending.get().join().verdict().equals("NOT_APPLIED")) {
              driverStates.clear();
              bank.starts.decrementAndGet();
              pending.set(bank.transfer(key));
            }
            return false;
          });
      return pending.get();
    }

    private double ambiguousCommits(String settled) {
      return registry.get("opledger.ambiguous.commits").tag("settled", settled).counter().count();
    }

    private String waiter() {
      return database.queryString(WAITER);
    }

    private void atGate(String sql) throws SQLException {
      try (Statement statement = gate.createStatement()) {
        statement.execute(sql);
      }
    }

    private void report(String fault) {
      System.out.printf(
          "PostgreSQL %s, %s: SQLSTATE %s%n",
          database.queryString("SHOW server_version"), fault, driverStates.get(0));
    }
  }
}
