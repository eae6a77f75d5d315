package dev.opledger.jdbc;

import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.Command;
import dev.opledger.Effect;
import dev.opledger.Ledger;
import dev.opledger.RejectedException;
import dev.opledger.Result;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Waiting;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.SQLException;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** What may happen inside the transaction of a {@code runOnce}: another one, or a kept refusal. */
class BlockTransactionTest {
  @AutoClose private static final TestDatabase database = TestDatabase.forStore();
  @AutoClose private static PostgresLedger ledger;

  private final String key = UUID.randomUUID().toString();
  private final String innerKey = UUID.randomUUID().toString();

  @BeforeAll
  static void start() {
    database.execute("CREATE TABLE entry (memo text)");
    ledger = PostgresLedger.builder(database.url()).transactions(database.pool(2)).start();
  }

  @ParameterizedTest
  @EnumSource
  void runOnceInsideATransactionalOneIsRefusedBeforeItClaims(Effect inner) {
    Result outer =
        ledger.runOnce(
            command(Effect.TRANSACTIONAL, key),
            attempt -> {
              write(key);
              ledger.runOnce(command(inner, innerKey), nested -> write(innerKey));
              return new byte[0];
            });

    assertThat(entries(innerKey)).as("the inner block's rows").isZero();
    assertFailedWithIllegalState(outer);
    assertThat(entries(key)).isZero();
    assertThat(states(innerKey)).isEmpty();
  }

  @Test
  void soIsOneWithTheSameKeyWhichWouldWaitForItself() {
    Command command = command(Effect.TRANSACTIONAL, key);

    Result outer =
        ledger.runOnce(
            command,
            attempt -> {
              ledger.runOnce(command, nested -> write(key));
              return new byte[0];
            });

    assertFailedWithIllegalState(outer);
  }

  @Test
  void runOnceInsideAnExternalOneRuns() {
    Result outer =
        ledger.runOnce(
            command(Effect.EXTERNAL, key),
            attempt -> {
              ledger.runOnce(command(Effect.TRANSACTIONAL, innerKey), nested -> write(innerKey));
              return new byte[0];
            });

    assertThat(outer).isInstanceOf(Result.Applied.class);
    assertThat(entries(innerKey)).isOne();
  }

  @Test
  void runOnceAfterTheCommitRuns() {
    CompletableFuture<Result> inner = new CompletableFuture<>();
    Command next = command(Effect.TRANSACTIONAL, innerKey);

    ledger.runOnce(
        command(Effect.TRANSACTIONAL, key),
        attempt -> {
          attempt.afterCommit(() -> inner.complete(ledger.runOnce(next, later -> write(innerKey))));
          return write(key);
        });

    Waiting.until(inner::isDone);
    assertThat(inner.join()).isInstanceOf(Result.Applied.class);
    assertThat(entries(innerKey)).isOne();
  }

  @Test
  void rejectionThatKeepsItsWritesCommitsThemOnceAndIsReplayed() {
    Ledger.Block wrongPin =
        attempt -> {
          write(key);
          attempt.keepWritesOnRefusal();
          throw new RejectedException("wrong PIN");
        };

    Result first = ledger.runOnce(command(Effect.TRANSACTIONAL, key), wrongPin);
    Result retry = ledger.runOnce(command(Effect.TRANSACTIONAL, key), wrongPin);

    assertThat(entries(key)).as("rows").isOne();
    assertThat(first).isEqualTo(new Result.Rejected(first.operationId(), "wrong PIN", false));
    assertThat(retry).isEqualTo(new Result.Rejected(first.operationId(), "wrong PIN", true));
    assertThat(states(key)).containsExactly("REJECTED");
  }

  private static void assertFailedWithIllegalState(Result result) {
    assertThat(result)
        .isInstanceOfSatisfying(
            Result.Retry.class,
            retry -> assertThat(retry.cause()).isInstanceOf(IllegalStateException.class));
  }

  private static Command command(Effect effect, String key) {
    return Command.of(effect, "alice", "bank.Consumer/Debit", key, null);
  }

  private static byte[] write(String memo) throws SQLException {
    try (Connection connection = ledger.dataSource().getConnection();
        PreparedStatement insert = connection.prepareStatement("INSERT INTO entry VALUES (?)")) {
      insert.setString(1, memo);
      insert.execute();
    }
    return new byte[0];
  }

  private static long entries(String memo) {
    return database.queryLong("SELECT count(*) FROM entry WHERE memo = ?", memo);
  }

  private static List<String> states(String key) {
    return database.queryStrings(
        "SELECT state FROM opledger.operation WHERE key_hash = sha256(convert_to(?, 'UTF8'))", key);
  }
}
