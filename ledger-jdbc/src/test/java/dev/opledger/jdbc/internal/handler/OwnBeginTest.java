package dev.opledger.jdbc.internal.handler;

import static dev.opledger.jdbc.internal.handler.Till.DEBIT;
import static dev.opledger.jdbc.internal.handler.Till.debit;
import static dev.opledger.jdbc.internal.handler.Till.execute;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.zaxxer.hikari.HikariDataSource;
import dev.opledger.Result;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.jdbc.internal.handler.Till.Work;
import java.lang.reflect.Proxy;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.FutureTask;
import java.util.concurrent.atomic.AtomicReference;
import javax.sql.DataSource;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestInstance;
import org.postgresql.core.BaseConnection;
import org.postgresql.ds.PGSimpleDataSource;

/**
 * The driver is in autocommit while the first statement brings BEGIN, and nothing commits by it.
 */
@TestInstance(TestInstance.Lifecycle.PER_CLASS)
class OwnBeginTest {
  /** Runs once, on the pool's connection, just before the next prepared statement is sent. */
  private final AtomicReference<Work> beforeExecution = new AtomicReference<>();

  private TestDatabase database;
  private Till till;

  @BeforeAll
  void start() {
    database = TestDatabase.create();
    till = new Till(database, watched(database.pool(2)));
  }

  @AfterAll
  void stop() {
    till.close();
    database.close();
  }

  @Test
  void onlyTheFirstStatementRunsInAutocommit() {
    assertRolledBack(
        c -> {
          List<Boolean> seen = new ArrayList<>();
          for (int i = 0; i < 2; i++) {
            beforeExecution.set(
                lent -> seen.add(lent.unwrap(BaseConnection.class).getAutoCommit()));
            debit(c);
          }
          assertThat(seen).containsExactly(true, false);
        });
  }

  @Test
  void firstStatementThatIsNeverSentLeavesNoAutocommit() {
    assertRolledBack(
        c -> {
          assertThatThrownBy(() -> execute(c, "SELECT ?")).hasMessageContaining("parameter 1");
          debitUnprepared(c);
        });
  }

  @Test
  void anotherThreadWaitsForTheFirstStatement() {
    assertRolledBack(
        c -> {
          FutureTask<Integer> other = new FutureTask<>(() -> debitUnprepared(c));
          beforeExecution.set(
              lent -> {
                Thread thread = new Thread(other);
                thread.start();
                while (thread.isAlive() && thread.getState() != Thread.State.WAITING) {
                  thread.join(1);
                }
              });
          debit(c);
          other.get();
        });
  }

  @Test
  void isolationThatIsChosenAfterPreparingHolds() {
    assertRolledBack(
        c -> {
          try (PreparedStatement show = c.prepareStatement("SHOW transaction_isolation")) {
            c.setTransactionIsolation(Connection.TRANSACTION_SERIALIZABLE);
            ResultSet row = show.executeQuery();
            row.next();
            assertThat(row.getString(1)).isEqualTo("serializable");
          }
          debit(c);
        });
  }

  @Test
  void autosaveStillTakesBackAFailedFirstStatement() {
    try (HikariDataSource pool =
            database.pool(config -> config.setJdbcUrl(database.url() + "&autosave=always"));
        Till saving = new Till(database, pool)) {
      Result result =
          saving.run(
              c -> {
                assertThatThrownBy(() -> execute(c, "SELECT 1 / 0")).hasMessageContaining("zero");
                debit(c);
              });

      assertThat(result).isInstanceOf(Result.Applied.class);
      assertThat(saving.takeDebits()).isOne();
    }
  }

  private static int debitUnprepared(Connection connection) throws SQLException {
    try (Statement statement = connection.createStatement()) {
      return statement.executeUpdate(DEBIT);
    }
  }

  private void assertRolledBack(Work work) {
    RuntimeException last = new IllegalStateException();
    Result result =
        till.run(
            c -> {
              work.on(c);
              throw last;
            });

    assertThat(till.takeDebits()).isZero();
    assertThat(till.thrown()).isSameAs(last);
    assertThat(result).isInstanceOf(Result.Retry.class);
  }

  private DataSource watched(DataSource pool) {
    return new PGSimpleDataSource() {
      @Override
      public Connection getConnection() throws SQLException {
        Connection lent = pool.getConnection();
        return watched(Connection.class, lent, lent);
      }
    };
  }

  private <T> T watched(Class<T> type, Object target, Connection lent) {
    return type.cast(
        Proxy.newProxyInstance(
            getClass().getClassLoader(),
            new Class<?>[] {type},
            (proxy, method, arguments) -> {
              Work next =
                  method.getName().equals("execute") ? beforeExecution.getAndSet(null) : null;
              if (next != null) {
                next.on(lent);
              }
              Object result = Methods.call(method, target, arguments);
              return method.getReturnType() == PreparedStatement.class
                  ? watched(PreparedStatement.class, result, lent)
                  : result;
            }));
  }
}
