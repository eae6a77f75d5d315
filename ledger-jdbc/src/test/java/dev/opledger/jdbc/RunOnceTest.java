package dev.opledger.jdbc;

import static dev.opledger.Effect.EXTERNAL;
import static dev.opledger.Effect.TRANSACTIONAL;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.opledger.Attempt;
import dev.opledger.Command;
import dev.opledger.Effect;
import dev.opledger.Ledger;
import dev.opledger.Reason;
import dev.opledger.RejectedException;
import dev.opledger.Result;
import dev.opledger.fixtures.TestDatabase;
import java.io.IOException;
import java.sql.Connection;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** The engine without gRPC, as a message consumer uses it. */
class RunOnceTest {
  private final AtomicInteger runs = new AtomicInteger();
  private TestDatabase database;
  private PostgresLedger ledger;

  @BeforeEach
  void start() {
    database = TestDatabase.forStore();
    database.execute("CREATE TABLE charge (id serial)");
    ledger = PostgresLedger.builder(database.url()).transactions(database.pool(2)).start();
  }

  @AfterEach
  void stop() {
    ledger.close();
    database.close();
  }

  @ParameterizedTest
  @EnumSource
  void blockRunsOnceOnTheCallingThreadAndItsResponseIsReplayed(Effect effect) {
    Thread caller = Thread.currentThread();
    Ledger.Block block =
        attempt -> {
          assertThat(Thread.currentThread()).isSameAs(caller);
          assertThat(Attempt.current()).isSameAs(attempt);
          return bytes("run " + runs.incrementAndGet());
        };

    var first = (Result.Applied) ledger.runOnce(command(effect, "a"), block);
    var second = (Result.Applied) ledger.runOnce(command(effect, "a"), block);

    assertThat(first.replayed()).isFalse();
    assertThat(second.replayed()).isTrue();
    assertThat(second.response().orElseThrow()).isEqualTo(bytes("run 1"));
    assertThat(second.operationId()).isEqualTo(first.operationId());
    assertThat(ledger.runOnce(command(effect, "b"), block)).isInstanceOf(Result.KeyReused.class);
    assertThat(runs).hasValue(1);
    assertThat(Attempt.isActive()).isFalse();
  }

  @Test
  void rejectionRollsBackAndIsFinal() {
    Result first =
        ledger.runOnce(
            command(TRANSACTIONAL, "a"),
            attempt -> {
              charge();
              throw new RejectedException("no funds");
            });
    Result second = ledger.runOnce(command(TRANSACTIONAL, "a"), attempt -> charge());

    assertThat(first).isEqualTo(new Result.Rejected(first.operationId(), "no funds", false));
    assertThat(second).isEqualTo(new Result.Rejected(first.operationId(), "no funds", true));
    assertThat(charges()).isZero();
  }

  @Test
  void failedTransactionalBlockRunsAgainAndKeepsItsHistory() {
    IOException failure = new IOException();
    Result first =
        ledger.runOnce(
            command(TRANSACTIONAL, "a"),
            attempt -> {
              charge();
              throw failure;
            });

    assertThat(first).isEqualTo(new Result.Retry(first.operationId(), Reason.NOT_APPLIED, failure));
    assertThat(ledger.runOnce(command(TRANSACTIONAL, "b"), attempt -> charge()))
        .isInstanceOf(Result.KeyReused.class);
    assertThat(ledger.runOnce(command(TRANSACTIONAL, "a"), attempt -> charge()))
        .isInstanceOf(Result.Applied.class);
    assertThat(charges()).isOne();
    assertThat(
            database.queryStrings("SELECT attempt || ' ' || state FROM opledger.event ORDER BY id"))
        .containsExactly("1 RELEASED", "2 IN_PROGRESS");
  }

  @Test
  void failedExternalBlockIsUnknownAndNeverRunsAgain() {
    Ledger.Block block =
        attempt -> {
          runs.incrementAndGet();
          throw new IOException();
        };

    assertThat(ledger.runOnce(command(EXTERNAL, "a"), block)).isInstanceOf(Result.Unknown.class);
    assertThat(ledger.runOnce(command(EXTERNAL, "a"), block)).isInstanceOf(Result.Unknown.class);
    assertThat(runs).hasValue(1);
  }

  @Test
  void externalBlockThatDeclaresNoEffectRunsAgain() {
    Result first =
        ledger.runOnce(
            command(EXTERNAL, "a"),
            attempt -> {
              attempt.declareNotApplied();
              throw new IOException();
            });

    assertThat(first).isInstanceOf(Result.Retry.class);
    assertThat(ledger.runOnce(command(EXTERNAL, "a"), attempt -> bytes("")))
        .isInstanceOf(Result.Applied.class);
  }

  @Test
  void closedLedgerRunsNothing() {
    ledger.close();

    var result = (Result.Retry) ledger.runOnce(command(TRANSACTIONAL, "a"), attempt -> charge());

    assertThat(result.reason()).isEqualTo(Reason.LEDGER_UNAVAILABLE);
    assertThat(database.queryLong("SELECT count(*) FROM opledger.lease")).isZero();
  }

  @Test
  void malformedKeyIsRefusedWithoutBeingQuoted() {
    assertThatThrownBy(() -> Command.of(EXTERNAL, "orders", "Charge", "secret\n", bytes("")))
        .isInstanceOf(IllegalArgumentException.class)
        .hasMessage("character 7 of the key is not printable ASCII");
  }

  private byte[] charge() throws SQLException {
    try (Connection connection = ledger.transactionalDataSource().getConnection();
        Statement statement = connection.createStatement()) {
      statement.execute("INSERT INTO charge DEFAULT VALUES");
    }
    return bytes("charged");
  }

  private long charges() {
    return database.queryLong("SELECT count(*) FROM charge");
  }

  private static Command command(Effect effect, String request) {
    return Command.of(effect, "orders", "orders.Consumer/Charge", "message-1", bytes(request));
  }

  private static byte[] bytes(String text) {
    return text.getBytes(UTF_8);
  }
}
