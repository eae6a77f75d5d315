package dev.opledger.jdbc.internal.handler;

import static dev.opledger.jdbc.internal.handler.Till.DEBIT;
import static dev.opledger.jdbc.internal.handler.Till.debit;
import static dev.opledger.jdbc.internal.handler.Till.execute;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.zaxxer.hikari.HikariDataSource;
import dev.opledger.Result;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Waiting;
import dev.opledger.jdbc.internal.handler.Till.Work;
import java.lang.reflect.Proxy;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.List;
import java.util.concurrent.FutureTask;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.logging.Level;
import java.util.logging.Logger;
import javax.sql.DataSource;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Named;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestInstance;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;
import org.junit.jupiter.params.provider.ValueSource;
import org.postgresql.ds.PGSimpleDataSource;
import org.postgresql.jdbc.PgConnection;

/** However a handler's transaction is begun, no statement commits by itself. */
@TestInstance(TestInstance.Lifecycle.PER_CLASS)
class OwnBeginTest {
  private TestDatabase database;
  private Till till;

  @BeforeAll
  void start() {
    database = TestDatabase.create();
    till = new Till(database, unpooled(""));
    till.run(c -> execute(c, "SELECT"));
  }

  @AfterAll
  void stop() {
    till.close();
    database.close();
  }

  @Test
  void firstStatementBehindHikariBringsBeginAndRollsBack() {
    try (HikariDataSource pool = database.pool(1);
        Till pooled = new Till(database, pool)) {
      untilItTakesPart(
          pooled,
          (c, times) -> {
            inAutocommit(times::incrementAndGet, c, Till::debit);
            debit(c);
          });
    }
  }

  @Test
  void firstStatementThatIsNeverSentLeavesNoAutocommit() {
    assertRolledBack(
        till,
        c -> {
          assertThatThrownBy(() -> execute(c, "SELECT ?")).hasMessageContaining("parameter 1");
          debitUnprepared(c);
        });
  }

  static List<Named<Work>> callsOfAnotherThread() {
    return List.of(
        Named.of("a write", OwnBeginTest::debitUnprepared),
        Named.of("getAutoCommit", c -> assertThat(c.getAutoCommit()).isFalse()),
        Named.of(
            "setSavepoint",
            c -> assertThat(c.setSavepoint()).isNotInstanceOf(StartSavepoint.class)),
        Named.of(
            "setTransactionIsolation",
            c ->
                assertThatThrownBy(
                        () -> c.setTransactionIsolation(Connection.TRANSACTION_SERIALIZABLE))
                    .hasMessageContaining("before any query")));
  }

  @ParameterizedTest
  @MethodSource("callsOfAnotherThread")
  void anotherThreadsCallIsAsIfItCameAfterTheFirstStatement(Work call) {
    untilItTakesPart(
        till,
        (c, times) -> {
          FutureTask<Boolean> other =
              new FutureTask<>(
                  () -> {
                    call.on(c);
                    return true;
                  });
          Thread thread = new Thread(other);
          Runnable cutIn =
              () -> {
                times.incrementAndGet();
                thread.start();
                Waiting.until(() -> other.isDone() || thread.getState() == Thread.State.WAITING);
              };
          inAutocommit(cutIn, c, Till::debit);
          if (times.get() > 0) {
            other.get();
          }
        });
  }

  @ParameterizedTest
  @ValueSource(strings = {"", "&preferQueryMode=simple", "&autosave=always"})
  void firstStatementDoesNotRunIfBeginFails(String settings) {
    DataSource pool = unpooled(settings + "&socketFactory=" + BeginSpoiler.class.getName());
    try (Till spoiled = new Till(database, pool)) {
      spoiled.run(c -> execute(c, "SELECT"));
      assertRolledBack(
          spoiled,
          c -> {
            BeginSpoiler.spoilNext();
            assertThatThrownBy(() -> debit(c)).hasFieldOrPropertyWithValue("SQLState", "42601");
          });
    }
  }

  @Test
  void isolationThatIsChosenAfterPreparingHolds() {
    assertRolledBack(
        till,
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
    try (Till saving = new Till(database, unpooled("&autosave=always"))) {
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

  @Test
  void errorThatComesBeforeBeginFailsTheTransaction() {
    try (Till describing = new Till(database, unpooled("&prepareThreshold=-1"))) {
      assertRolledBack(
          describing,
          c -> {
            assertThatThrownBy(() -> execute(c, "SELECT FROM nowhere"))
                .hasMessageContaining("nowhere");
            assertThatThrownBy(() -> debit(c)).hasFieldOrPropertyWithValue("SQLState", "25P02");
          });
    }
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void sqlThatAWrapperAddsIsInTheTransaction(boolean behindHikari) {
    AtomicBoolean armed = new AtomicBoolean();
    DataSource wrapped =
        new PGSimpleDataSource() {
          @Override
          public Connection getConnection() throws SQLException {
            Connection real = unpooled("").getConnection();
            return debitingFirst(Connection.class, real, real, armed);
          }
        };
    try (HikariDataSource pool = new HikariDataSource()) {
      pool.setDataSource(wrapped);
      pool.setMaximumPoolSize(1);
      try (Till hooked = new Till(database, behindHikari ? pool : wrapped)) {
        assertRolledBack(
            hooked,
            c -> {
              armed.set(true);
              execute(c, "SELECT");
              assertThat(armed).isFalse();
            });
      }
    }
  }

  private interface Counted {
    void on(Connection connection, AtomicInteger timesInAutocommit) throws Exception;
  }

  /** A slow handler sends its limit alone and gets the driver's BEGIN. Every run must roll back. */
  private static void untilItTakesPart(Till till, Counted work) {
    AtomicInteger times = new AtomicInteger();
    Waiting.until(
        () -> {
          assertRolledBack(till, c -> work.on(c, times));
          return times.get() > 0;
        });
  }

  private static void assertRolledBack(Till till, Work work) {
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

  private DataSource unpooled(String settings) {
    PGSimpleDataSource source = new PGSimpleDataSource();
    source.setUrl(database.url() + settings);
    return source;
  }

  private static void debitUnprepared(Connection connection) throws SQLException {
    try (Statement statement = connection.createStatement()) {
      statement.execute(DEBIT);
    }
  }

  /** Runs {@code hook} when the work turns autocommit on, of which the driver's log tells. */
  private static void inAutocommit(Runnable hook, Connection connection, Work work)
      throws Exception {
    Thread handler = Thread.currentThread();
    Logger log = Logger.getLogger(PgConnection.class.getName());
    log.setFilter(
        record -> {
          if (handler.equals(Thread.currentThread())
              && record.getMessage().contains("setAutoCommit")
              && record.getParameters()[0].equals(true)) {
            hook.run();
          }
          return false;
        });
    log.setLevel(Level.FINE);
    try {
      work.on(connection);
    } finally {
      log.setLevel(null);
      log.setFilter(null);
    }
  }

  /**
   * A wrapper that writes a row of its own before the next prepared statement, as an audit might.
   */
  private static <T> T debitingFirst(
      Class<T> type, Object target, Connection real, AtomicBoolean armed) {
    return type.cast(
        Proxy.newProxyInstance(
            OwnBeginTest.class.getClassLoader(),
            new Class<?>[] {type},
            (proxy, method, arguments) -> {
              if (method.getName().equals("execute") && armed.getAndSet(false)) {
                debit(real);
              }
              Object result = Methods.call(method, target, arguments);
              return method.getReturnType() == PreparedStatement.class
                  ? debitingFirst(PreparedStatement.class, result, real, armed)
                  : result;
            }));
  }
}
