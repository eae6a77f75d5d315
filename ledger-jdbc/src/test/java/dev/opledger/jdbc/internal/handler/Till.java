package dev.opledger.jdbc.internal.handler;

import dev.opledger.Attempt;
import dev.opledger.Command;
import dev.opledger.Effect;
import dev.opledger.Result;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.internal.call.OwnedAttempt;
import dev.opledger.internal.store.Transaction;
import dev.opledger.jdbc.PostgresLedger;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.SQLException;
import java.util.UUID;
import java.util.function.Consumer;
import javax.sql.DataSource;

/** A ledger on a given pool, whose handlers add rows to the table {@code debit}. */
final class Till implements AutoCloseable {
  static final String DEBIT = "INSERT INTO debit (memo) VALUES ('rent')";

  interface Work {
    void on(Connection connection) throws Exception;
  }

  final PostgresLedger ledger;
  private final TestDatabase database;
  private volatile String key;
  private volatile Transaction transaction;
  private volatile Throwable thrown;

  Till(TestDatabase database, DataSource pool) {
    this(database, pool, builder -> {});
  }

  Till(TestDatabase database, DataSource pool, Consumer<PostgresLedger.Builder> settings) {
    this.database = database;
    database.execute("CREATE TABLE IF NOT EXISTS debit (memo text)");
    PostgresLedger.Builder builder =
        PostgresLedger.builder(database.url()).transactions(pool).pauseAfter(0);
    settings.accept(builder);
    ledger = builder.start();
  }

  /** Runs a handler under a new key. An assertion that fails in it fails the test. */
  Result run(Work work) {
    key = UUID.randomUUID().toString();
    thrown = null;
    Result result =
        ledger.runOnce(
            Command.of(Effect.TRANSACTIONAL, "tester", "till.Till/Debit", key, new byte[0]),
            attempt -> {
              transaction = ((OwnedAttempt) Attempt.current()).transaction();
              try (Connection connection = ledger.transactionalDataSource().getConnection()) {
                work.on(connection);
              } catch (Exception | AssertionError e) {
                thrown = e;
                throw e;
              }
              return new byte[0];
            });
    if (thrown instanceof AssertionError failed) {
      throw failed;
    }
    return result;
  }

  /** The latest handler's transaction. */
  Transaction transaction() {
    return transaction;
  }

  /** What the latest handler threw, or null. */
  Throwable thrown() {
    return thrown;
  }

  /** A column of the latest handler's operation. */
  String stored(String column) {
    return database.queryString(
        "SELECT " + column + " FROM opledger.operation WHERE key_hash = sha256(?::bytea)", key);
  }

  /** Deletes the committed debits, and says how many there were. */
  int takeDebits() {
    return database.execute("DELETE FROM debit");
  }

  static void debit(Connection connection) throws SQLException {
    execute(connection, DEBIT);
  }

  static void execute(Connection connection, String sql) throws SQLException {
    try (PreparedStatement statement = connection.prepareStatement(sql)) {
      statement.execute();
    }
  }

  @Override
  public void close() {
    ledger.close();
  }
}
