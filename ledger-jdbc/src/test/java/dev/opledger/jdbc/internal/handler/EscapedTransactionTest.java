package dev.opledger.jdbc.internal.handler;

import static dev.opledger.jdbc.internal.handler.Till.debit;
import static dev.opledger.jdbc.internal.handler.Till.execute;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.opledger.RejectedException;
import dev.opledger.Result;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.TestPgBouncer;
import dev.opledger.jdbc.internal.handler.Till.Work;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Proxy;
import java.sql.Connection;
import java.sql.SQLException;
import java.sql.Savepoint;
import java.util.ArrayList;
import java.util.List;
import javax.sql.DataSource;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Named;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestInstance;
import org.junit.jupiter.api.condition.EnabledIfSystemProperty;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.MethodSource;
import org.postgresql.PGConnection;
import org.postgresql.ds.PGSimpleDataSource;

/** A pool leaks the driver's connection to the handler, which ends the transaction with it. */
@TestInstance(TestInstance.Lifecycle.PER_CLASS)
class EscapedTransactionTest {
  private TestDatabase database;
  private Till till;
  private volatile Connection raw;
  private volatile Work justBeforeCommit;

  @BeforeAll
  void start() {
    database = TestDatabase.create();
    till = new Till(database, leaking(database.pool(1)));
  }

  @AfterAll
  void stop() {
    till.close();
    database.close();
  }

  @BeforeEach
  void reset() {
    justBeforeCommit = connection -> {};
    till.takeDebits();
  }

  List<Arguments> escapesAndEndings() {
    List<Named<Work>> escapes =
        List.of(
            Named.of("commit", Connection::commit),
            Named.of("rollback", Connection::rollback),
            Named.of("autocommit", c -> c.setAutoCommit(true)),
            Named.of("commit and chain", c -> execute(c, "COMMIT AND CHAIN")));
    List<Named<Work>> endings =
        List.of(
            Named.of("answers", c -> {}),
            Named.of("writes and answers", c -> assertThatThrownBy(() -> debit(c))),
            Named.of("fails a statement", c -> execute(c, "SELECT 1 / 0")),
            Named.of("fails a leaked statement", c -> execute(raw, "SELECT 1 / 0")),
            Named.of("loses its connection", c -> raw.abort(Runnable::run)),
            Named.of("is cut off", c -> till.transaction().abort()),
            Named.of(
                "refuses",
                c -> {
                  throw new RejectedException("no");
                }));
    List<Arguments> pairs = new ArrayList<>();
    escapes.forEach(escape -> endings.forEach(ending -> pairs.add(Arguments.of(escape, ending))));
    return pairs;
  }

  @ParameterizedTest
  @MethodSource("escapesAndEndings")
  void escapeIsNoticedHoweverTheHandlerEnds(Work escape, Work ending) {
    assertNoticed(
        till,
        c -> {
          debit(c);
          escape.on(raw);
          ending.on(c);
        });
  }

  @Test
  void escapeAfterAFailedStatementIsNoticed() {
    assertNoticed(
        till,
        c -> {
          debit(c);
          assertThatThrownBy(() -> execute(c, "SELECT 1 / 0"));
          raw.rollback();
          debit(raw);
          raw.commit();
        });
  }

  @Test
  void largeObjectThatCommitsOnCloseIsNoticed() {
    assertNoticed(
        till,
        c -> {
          var objects = c.unwrap(PGConnection.class).getLargeObjectAPI();
          objects.open(objects.createLO(), true).close();
        });
  }

  @Test
  void serverRefusesTheOutcomeIfTheEscapeComesAtTheLastMoment() {
    justBeforeCommit = Connection::rollback;

    assertNoticed(till, Till::debit);
    assertThat(till.takeDebits()).isZero();
  }

  @Test
  @Tag(Slow.TAG)
  @EnabledIfSystemProperty(named = TestPgBouncer.PROPERTY, matches = ".+")
  void proofHoldsThroughPgBouncer() throws Exception {
    try (TestPgBouncer bouncer = new TestPgBouncer(database, 2);
        Till pooled = new Till(database, leaking(unprepared(bouncer.database())))) {
      assertNoticed(
          pooled,
          c -> {
            debit(c);
            raw.commit();
            debit(raw);
            throw new IllegalStateException();
          });
      assertThat(pooled.run(Till::debit)).isInstanceOf(Result.Applied.class);
      assertThat(pooled.run(c -> execute(c, "SELECT 1 / 0"))).isInstanceOf(Result.Retry.class);
    }
  }

  List<Named<Work>> innocentWork() {
    return List.of(
        Named.of(
            "an isolation level",
            c -> c.setTransactionIsolation(Connection.TRANSACTION_SERIALIZABLE)),
        Named.of(
            "an isolation level in SQL",
            c -> execute(c, "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")),
        Named.of(
            "a failure rolled back to a savepoint",
            c -> {
              Savepoint start = c.setSavepoint();
              assertThatThrownBy(() -> execute(c, "SELECT 1 / 0"));
              c.rollback(start);
            }),
        Named.of("another setting reset", c -> execute(c, "RESET ROLE; RESET search_path")),
        Named.of(
            "the session's isolation level",
            c ->
                execute(
                    c,
                    "SET SESSION CHARACTERISTICS AS TRANSACTION ISOLATION LEVEL READ COMMITTED")));
  }

  @ParameterizedTest
  @MethodSource("innocentWork")
  void innocentWorkIsNoEscape(Work work) {
    Result result =
        till.run(
            c -> {
              work.on(c);
              debit(c);
            });

    assertThat(result).isInstanceOf(Result.Applied.class);
    assertThat(till.takeDebits()).isOne();
    assertThat(raw)
        .extracting(c -> ((PGConnection) c).getParameterStatus("default_transaction_read_only"))
        .isEqualTo("off");
  }

  List<Named<Work>> innocentFailures() {
    return List.of(
        Named.of("a statement", c -> execute(c, "SELECT 1 / 0")),
        Named.of(
            "a cursor",
            c -> {
              var select = c.prepareStatement("SELECT 1 / (2 - n) FROM generate_series(1, 2) n");
              select.setFetchSize(1);
              var rows = select.executeQuery();
              rows.next();
              rows.next();
            }),
        Named.of(
            "a late isolation level",
            c -> c.setTransactionIsolation(Connection.TRANSACTION_SERIALIZABLE)),
        Named.of("a large object", c -> c.unwrap(PGConnection.class).getLargeObjectAPI().open(1L)),
        Named.of(
            "a blob",
            c -> {
              var row = c.createStatement().executeQuery("SELECT 1::oid");
              row.next();
              row.getBlob(1).length();
            }),
        Named.of(
            "a lost connection", c -> execute(c, "SELECT pg_terminate_backend(pg_backend_pid())")));
  }

  @ParameterizedTest
  @MethodSource("innocentFailures")
  void innocentFailureIsNoEscape(Work failure) {
    Result result =
        till.run(
            c -> {
              debit(c);
              failure.on(c);
            });

    assertThat(till.thrown()).isInstanceOf(SQLException.class);
    assertThat(result).isInstanceOf(Result.Retry.class);
    assertThat(till.stored("state")).isEqualTo("RELEASED");
    assertThat(till.takeDebits()).isZero();
  }

  private static void assertNoticed(Till till, Work handler) {
    Result result = till.run(handler);

    assertThat(result).isInstanceOf(Result.Unknown.class);
    assertThat(till.stored("state")).isEqualTo("COMPLETION_UNKNOWN");
  }

  private static DataSource unprepared(TestDatabase pooled) {
    PGSimpleDataSource source = new PGSimpleDataSource();
    source.setUrl(pooled.url() + "&prepareThreshold=0");
    return source;
  }

  private DataSource leaking(DataSource pool) {
    return new PGSimpleDataSource() {
      @Override
      public Connection getConnection() throws SQLException {
        Connection lent = pool.getConnection();
        raw = (Connection) lent.unwrap(PGConnection.class);
        return (Connection)
            Proxy.newProxyInstance(
                getClass().getClassLoader(),
                new Class<?>[] {Connection.class},
                (proxy, method, arguments) -> {
                  if (method.getName().equals("prepareStatement")
                      && arguments[0].toString().contains(".commit_attempt(")) {
                    justBeforeCommit.on(raw);
                  }
                  try {
                    return method.invoke(lent, arguments);
                  } catch (InvocationTargetException e) {
                    throw e.getCause();
                  }
                });
      }
    };
  }
}
