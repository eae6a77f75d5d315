package dev.opledger.jdbc.internal.handler;

import static dev.opledger.jdbc.internal.handler.Till.debit;
import static dev.opledger.jdbc.internal.handler.Till.execute;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.opledger.Result;
import dev.opledger.fixtures.TestDatabase;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Savepoint;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestInstance;

/** A savepoint before a handler's first statement is free, and works as any other. */
@TestInstance(TestInstance.Lifecycle.PER_CLASS)
class StartSavepointTest {
  private static final String LIMITS =
      "SELECT max(setting::int) FROM pg_settings WHERE name IN ('transaction_timeout', 'statement_timeout')";

  private TestDatabase database;
  private Till till;

  @BeforeAll
  void start() {
    database = TestDatabase.create();
    till = new Till(database, database.pool(2));
  }

  @AfterAll
  void stop() {
    till.close();
    database.close();
  }

  @Test
  void nothingIsSentForIt() {
    Result result =
        till.run(
            connection -> {
              connection.releaseSavepoint(connection.setSavepoint());
              assertThat(database.sessions("state = 'idle in transaction' AND query ~ 'SAVEPOINT'"))
                  .isZero();
              debit(connection);
            });

    assertThat(result).isInstanceOf(Result.Applied.class);
    assertThat(till.takeDebits()).isOne();
  }

  @Test
  void rollbackToItTakesEverythingBackAndKeepsTheTimeLimit() {
    Result result =
        till.run(
            connection -> {
              Savepoint start = connection.setSavepoint();
              debit(connection);
              connection.rollback(start);
              debit(connection);
              assertThatThrownBy(() -> execute(connection, "SELECT 1 / 0"));
              connection.rollback(start);
              connection.setTransactionIsolation(Connection.TRANSACTION_SERIALIZABLE);
              assertThat(number(connection, LIMITS)).isPositive();
              debit(connection);
            });

    assertThat(result).isInstanceOf(Result.Applied.class);
    assertThat(till.takeDebits()).isOne();
  }

  @Test
  void laterSavepointKeepsWhatCameBeforeIt() {
    Result result =
        till.run(
            connection -> {
              debit(connection);
              Savepoint later = connection.setSavepoint();
              debit(connection);
              connection.rollback(later);
            });

    assertThat(result).isInstanceOf(Result.Applied.class);
    assertThat(till.takeDebits()).isOne();
  }

  private static long number(Connection connection, String sql) throws SQLException {
    try (PreparedStatement statement = connection.prepareStatement(sql);
        ResultSet row = statement.executeQuery()) {
      row.next();
      return row.getLong(1);
    }
  }
}
