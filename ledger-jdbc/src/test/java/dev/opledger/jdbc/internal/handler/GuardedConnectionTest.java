package dev.opledger.jdbc.internal.handler;

import static dev.opledger.jdbc.internal.handler.Till.debit;
import static dev.opledger.jdbc.internal.handler.Till.execute;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowable;

import dev.opledger.RejectedException;
import dev.opledger.Result;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Waiting;
import dev.opledger.internal.model.TransactionUse;
import dev.opledger.jdbc.internal.handler.Till.Work;
import java.io.StringReader;
import java.io.StringWriter;
import java.sql.Array;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicReference;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Named;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestInstance;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;
import org.postgresql.PGConnection;
import org.postgresql.PGResultSetMetaData;
import org.postgresql.PGStatement;
import org.postgresql.copy.CopyIn;
import org.postgresql.copy.CopyManager;
import org.postgresql.copy.PGCopyOutputStream;
import org.postgresql.core.BaseConnection;
import org.postgresql.jdbc.PgConnection;
import org.postgresql.jdbc.PgDatabaseMetaData;
import org.postgresql.jdbc.PgStatement;

/** No object that a handler can get leads to the driver's connection, and all of them work. */
@TestInstance(TestInstance.Lifecycle.PER_CLASS)
@Timeout(value = 30, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
class GuardedConnectionTest {
  private static final String COPY_IN = "COPY debit FROM STDIN";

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

  @BeforeEach
  void reset() {
    till.takeDebits();
  }

  static List<Named<Work>> doors() {
    return List.of(
        Named.of("the driver's class", c -> c.unwrap(PgConnection.class).commit()),
        Named.of("the driver's inner interface", c -> c.unwrap(BaseConnection.class).commit()),
        Named.of("a cast", c -> ((Connection) c.unwrap(PGConnection.class)).commit()),
        Named.of(
            "the driver's statement",
            c -> c.createStatement().unwrap(PgStatement.class).getConnection().commit()),
        Named.of("a new array", c -> commit(c.createArrayOf("int4", new Object[] {1}))),
        Named.of(
            "the driver's new array",
            c -> commit(c.unwrap(PGConnection.class).createArrayOf("int4", new int[] {1}))),
        Named.of("an array that was read", c -> commit(row(c, "SELECT ARRAY[1]").getArray(1))),
        Named.of(
            "an array as an object", c -> commit((Array) row(c, "SELECT ARRAY[1]").getObject(1))),
        Named.of(
            "a cursor",
            c -> {
              execute(c, "DECLARE walk CURSOR FOR SELECT 1");
              commit((ResultSet) row(c, "SELECT 'walk'::refcursor").getObject(1));
            }),
        Named.of(
            "metadata",
            c -> c.getMetaData().unwrap(PgDatabaseMetaData.class).getConnection().commit()),
        Named.of("rows of metadata", c -> commit(c.getMetaData().getSchemas())),
        Named.of("an escape", c -> c.createStatement().execute("{oj commit}")),
        Named.of("a word in two escapes", c -> execute(c, "SELECT; {oj com}{oj mit}")),
        Named.of("a comment in PREPARE", c -> execute(c, "PREPARE /* it */ TRANSACTION 'x'")),
        Named.of(
            "a quote that is escaped the old way",
            c -> {
              execute(c, "SET LOCAL standard_conforming_strings = off");
              c.createStatement().execute("SELECT '\\''; COMMIT");
            }),
        Named.of("a comment in a comment", c -> execute(c, "/* a /* b */ * c / */ COMMIT")),
        Named.of("a comment in ROLLBACK", c -> execute(c, "ROLLBACK /* to */ WORK")),
        Named.of(
            "comments three deep, and a failure that would hide the commit",
            c -> execute(c, "/* a /* b /* c */ */ */ COMMIT AND CHAIN; SELECT 1 / 0")),
        Named.of(
            "a statement that the driver does not split off",
            c -> execute(c, "CREATE FUNCTION f() RETURNS int BEGIN ATOMIC SELECT 1; END; COMMIT")),
        Named.of(
            "a comment that the driver takes to end at once",
            c -> execute(c, "/*/ x /*/ y */ */ COMMIT AND CHAIN; SELECT 1 / 0")),
        Named.of("a quoted setting", c -> execute(c, "RESET \"Default_Transaction_Read_Only\"")),
        Named.of("RESET ALL", c -> execute(c, "reset  all")),
        Named.of("the mark's setting", c -> execute(c, "RESET default_transaction_read_only")),
        Named.of(
            "the session's access mode",
            c -> execute(c, "SET SESSION CHARACTERISTICS AS TRANSACTION READ WRITE")),
        Named.of("COMMIT as a COPY", c -> copies(c).copyIn("COMMIT")));
  }

  @ParameterizedTest
  @MethodSource("doors")
  void doorIsClosed(Work door) {
    Result result =
        till.run(
            c -> {
              debit(c);
              door.on(c);
            });

    assertThat(till.takeDebits()).isZero();
    assertThat(result).isInstanceOf(Result.Retry.class);
    assertThat(till.thrown()).hasMessageMatching(".*(is refused|cannot be cast).*");
  }

  static List<Named<Work>> ordinaryUses() {
    return List.of(
        Named.of("COPY from a reader", c -> copies(c).copyIn(COPY_IN, new StringReader("rent\n"))),
        Named.of(
            "COPY through a stream",
            c -> {
              try (var out = new PGCopyOutputStream(c.unwrap(PGConnection.class), COPY_IN)) {
                out.write("rent\n".getBytes(UTF_8));
              }
            }),
        Named.of(
            "COPY out",
            c -> {
              debit(c);
              StringWriter out = new StringWriter();
              assertThat(copies(c).copyOut("COPY debit TO STDOUT", out)).isOne();
              assertThat(out).hasToString("rent\n");
            }),
        Named.of(
            "an array as a parameter",
            c -> {
              Array memos = c.createArrayOf("text", new String[] {"rent"});
              assertThat(memos).hasToString("{\"rent\"}");
              PreparedStatement insert =
                  c.prepareStatement("INSERT INTO debit SELECT unnest(?) WHERE ? = ARRAY[1]");
              insert.setArray(1, memos);
              insert.setObject(2, row(c, "SELECT ARRAY[1]").getObject(1));
              insert.execute();
              memos.free();
            }),
        Named.of(
            "escapes and the driver's extensions",
            c -> {
              Statement select = c.createStatement();
              select.unwrap(PGStatement.class).setPrepareThreshold(1);
              ResultSet rows = select.executeQuery("SELECT {fn ucase(memo)}, memo FROM debit");
              assertThat(rows.getStatement()).isSameAs(select);
              assertThat(((PGResultSetMetaData) rows.getMetaData()).getBaseTableName(2))
                  .isEqualTo("debit");
              assertThat(c.isWrapperFor(PGConnection.class)).isTrue();
              assertThat(c.isWrapperFor(BaseConnection.class)).isFalse();
              debit(c);
            }),
        Named.of(
            "SQL that only looks like an end",
            c -> {
              execute(c, "SAVEPOINT s; ROLLBACK /* back */ TRANSACTION -- on\nTO s");
              execute(c, "/* a */ SELECT CASE WHEN true THEN 1 /* b */ END;");
              execute(c, "/*" + " * /".repeat(100_000) + " */ SELECT");
              execute(c, "-- note\n".repeat(100_000) + "SELECT");
              debit(c);
            }),
        Named.of(
            "read-only hints",
            c -> {
              c.setReadOnly(false);
              debit(c);
              c.setReadOnly(true);
              c.setReadOnly(false);
            }));
  }

  @ParameterizedTest
  @MethodSource("ordinaryUses")
  void ordinaryUseCommitsWithTheOutcome(Work use) {
    assertThat(till.run(use)).isInstanceOf(Result.Applied.class);

    assertThat(till.takeDebits()).isOne();
    assertThat(till.transaction().use()).isNotEqualTo(TransactionUse.UNUSED);
  }

  @Test
  void connectionThatRanNothingWasNotUsed() {
    till.run(c -> c.prepareStatement(c.getMetaData().getDriverName()).close());

    assertThat(till.transaction().use()).isEqualTo(TransactionUse.UNUSED);
  }

  @Test
  void copyApiDiesWithItsAttempt() {
    AtomicReference<CopyManager> kept = new AtomicReference<>();
    till.run(c -> kept.set(copies(c)));

    assertThatThrownBy(() -> kept.get().copyIn(COPY_IN, new StringReader("late\n")))
        .hasMessageContaining("has ended");
  }

  static List<Named<Work>> unfinishedCopies() {
    return List.of(
        Named.of("answers", GuardedConnectionTest::startCopy),
        Named.of("answers while reading", c -> copies(c).copyOut("COPY debit TO STDOUT")),
        Named.of(
            "answers after it stopped reading",
            c -> copies(c).copyOut("COPY debit TO STDOUT").cancelCopy()),
        Named.of(
            "throws",
            c -> {
              startCopy(c);
              throw new IllegalStateException();
            }),
        Named.of(
            "runs a statement",
            c -> {
              startCopy(c);
              debit(c);
            }),
        Named.of("cancels", c -> startCopy(c).cancelCopy()),
        Named.of("sends a bad row", c -> copies(c).copyIn(COPY_IN, new StringReader("a\tb\n"))));
  }

  @ParameterizedTest
  @MethodSource("unfinishedCopies")
  void unfinishedCopyIsNotAppliedAndTheNextHandlerWorks(Work handler) {
    Result result =
        till.run(
            c -> {
              debit(c);
              handler.on(c);
            });

    assertThat(result).isInstanceOf(Result.Retry.class);
    assertThat(till.run(Till::debit)).isInstanceOf(Result.Applied.class);
    assertThat(till.takeDebits()).isOne();
  }

  @Test
  void refusalInTheMiddleOfACopyIsStored() {
    Result result =
        till.run(
            c -> {
              startCopy(c);
              throw new RejectedException("row 2 is bad");
            });

    assertThat(result).isInstanceOf(Result.Rejected.class);
    assertThat(till.takeDebits()).isZero();
  }

  @Test
  void threadThatWaitsBehindAnOpenCopyIsFreedWhenTheAttemptEnds() {
    CompletableFuture<Throwable> waiter = new CompletableFuture<>();
    till.run(
        c -> {
          startCopy(c);
          Thread other = new Thread(() -> waiter.complete(catchThrowable(() -> debit(c))));
          other.start();
          Waiting.until(() -> other.getState() == Thread.State.WAITING);
        });

    assertThat(waiter).succeedsWithin(Duration.ofSeconds(20)).isInstanceOf(SQLException.class);
  }

  private static CopyIn startCopy(Connection connection) throws SQLException {
    CopyIn copy = copies(connection).copyIn(COPY_IN);
    copy.writeToCopy("rent\n".getBytes(UTF_8), 0, 5);
    return copy;
  }

  private static CopyManager copies(Connection connection) throws SQLException {
    return connection.unwrap(PGConnection.class).getCopyAPI();
  }

  private static ResultSet row(Connection connection, String sql) throws SQLException {
    ResultSet rows = connection.createStatement().executeQuery(sql);
    rows.next();
    return rows;
  }

  private static void commit(Array array) throws SQLException {
    commit(array.getResultSet());
  }

  private static void commit(ResultSet rows) throws SQLException {
    rows.getStatement().getConnection().commit();
  }
}
