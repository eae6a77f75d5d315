package dev.opledger.jdbc.internal.handler;

import static dev.opledger.jdbc.internal.handler.Till.debit;
import static dev.opledger.jdbc.internal.handler.Till.execute;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.zaxxer.hikari.HikariDataSource;
import dev.opledger.Attempt;
import dev.opledger.LedgerException;
import dev.opledger.Result;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.jdbc.PostgresLedger;
import dev.opledger.jdbc.internal.handler.Till.Work;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.atomic.AtomicReference;
import javax.sql.DataSource;
import org.apache.commons.dbcp2.BasicDataSource;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestInstance;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;
import org.postgresql.PGConnection;

/** The application's pool, as applications set it up. */
@TestInstance(TestInstance.Lifecycle.PER_CLASS)
@Tag(Slow.TAG)
class ApplicationPoolTest {
  private TestDatabase database;
  private String role;

  @BeforeAll
  void start() {
    database = TestDatabase.create();
    role = "clerk_of_" + database.name();
    database.execute(PostgresLedger.ddl("opledger"));
    database.execute("CREATE ROLE " + role);
  }

  @AfterAll
  void stop() {
    database.execute("DROP OWNED BY " + role + "; DROP ROLE " + role);
    database.close();
  }

  @Test
  void hikariNeverLendsAConnectionThatWasCut() throws SQLException {
    try (HikariDataSource pool = database.pool(1)) {
      assertRecovers(pool);
    }
  }

  @Test
  void tomcatNeverLendsAConnectionThatWasCut() throws SQLException {
    var pool = new org.apache.tomcat.jdbc.pool.DataSource();
    pool.setDriverClassName("org.postgresql.Driver");
    pool.setUrl(database.url());
    pool.setInitialSize(1);
    pool.setMinIdle(1);
    pool.setMaxIdle(1);
    pool.setMaxActive(1);
    try {
      assertRecovers(pool);
    } finally {
      pool.close();
    }
  }

  @Test
  void dbcpNeverLendsAConnectionThatWasCut() throws SQLException {
    try (BasicDataSource pool = new BasicDataSource()) {
      pool.setUrl(database.url());
      pool.setMaxTotal(1);
      pool.setTestOnBorrow(false);
      assertRecovers(pool);
    }
  }

  private void assertRecovers(DataSource pool) throws SQLException {
    try (Till till = new Till(database, pool)) {
      List<Work> cuts =
          List.of(
              c -> till.transaction().abort(),
              c -> execute(c, "SELECT pg_terminate_backend(pg_backend_pid())"));
      for (Work cut : cuts) {
        Result result =
            till.run(
                c -> {
                  debit(c);
                  cut.on(c);
                  throw new IllegalStateException();
                });

        assertThat(result).isInstanceOf(Result.Retry.class);
        try (Connection next = pool.getConnection()) {
          execute(next, "SELECT");
          assertThat(next.getAutoCommit()).isTrue();
        }
        assertThat(till.run(Till::debit)).isInstanceOf(Result.Applied.class);
        assertThat(till.takeDebits()).isOne();
      }
    }
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "prepareThreshold=-1",
        "prepareThreshold=0",
        "defaultRowFetchSize=1",
        "preferQueryMode=simple",
        "autosave=always&cleanupSavepoints=true",
        "autosave=conservative"
      })
  void driverSettingWorks(String setting) throws SQLException {
    try (HikariDataSource pool =
            database.pool(
                config -> {
                  config.setJdbcUrl(database.url() + "&" + setting);
                  config.setMaximumPoolSize(1);
                });
        Till till = new Till(database, pool)) {
      Work readAndDebit =
          c -> {
            try (PreparedStatement select = c.prepareStatement("SELECT generate_series(1, ?)")) {
              select.setInt(1, 2);
              ResultSet rows = select.executeQuery();
              assertThat(List.of(rows.next(), rows.next(), rows.next()))
                  .containsExactly(true, true, false);
            }
            debit(c);
          };
      int backend = backend(pool);
      // The driver prepares a statement on the server from its fifth run on.
      for (int run = 0; run < 7; run++) {
        for (Work work : List.<Work>of(readAndDebit, Till::debit, c -> {})) {
          assertThat(till.run(work)).isInstanceOf(Result.Applied.class);
        }
      }

      assertThat(till.run(c -> execute(c, "SELECT 1 / 0"))).isInstanceOf(Result.Retry.class);
      assertThat(till.takeDebits()).isEqualTo(14);
      assertThat(backend(pool)).as("a connection that was never cut").isEqualTo(backend);
    }
  }

  private static int backend(DataSource pool) throws SQLException {
    try (Connection connection = pool.getConnection()) {
      return connection.unwrap(PGConnection.class).getBackendPID();
    }
  }

  @ParameterizedTest
  @CsvSource({
    "USAGE ON SCHEMA opledger",
    "SELECT ON opledger.operation",
    "UPDATE ON opledger.operation",
    "EXECUTE ON FUNCTION opledger.commit_attempt"
  })
  void missingRightFailsTheStartByName(String right) {
    database.execute(
        """
        CREATE TABLE IF NOT EXISTS debit (memo text);
        REVOKE EXECUTE ON ALL FUNCTIONS IN SCHEMA opledger FROM PUBLIC;
        GRANT INSERT ON debit TO clerk;
        GRANT USAGE ON SCHEMA opledger TO clerk;
        GRANT SELECT, UPDATE ON opledger.operation TO clerk;
        GRANT EXECUTE ON FUNCTION opledger.commit_attempt TO clerk;
        REVOKE %s FROM clerk
        """
            .formatted(right)
            .replace("clerk", role));
    try (HikariDataSource pool =
        database.pool(
            config -> {
              config.setConnectionInitSql("SET search_path = opledger, public; SET ROLE " + role);
              config.setMaximumPoolSize(1);
            })) {
      String grant = "GRANT " + right + " TO " + role;

      assertThatThrownBy(() -> new Till(database, pool).close())
          .isInstanceOf(LedgerException.class)
          .hasMessageEndingWith(": " + grant);

      database.execute(grant);
      try (Till till = new Till(database, pool)) {
        assertThat(till.run(Till::debit)).isInstanceOf(Result.Applied.class);
        till.takeDebits();
      }
    }
  }

  @Test
  void oneDataSourceIsTheAttemptsInsideItAndThePoolOutside() throws Exception {
    try (HikariDataSource pool = database.pool(1);
        Till till = new Till(database, pool)) {
      DataSource shared = till.ledger.dataSource();
      Callable<Void> write =
          () -> {
            try (Connection connection = shared.getConnection()) {
              debit(connection);
              return null;
            }
          };
      AtomicReference<Callable<Void>> late = new AtomicReference<>();

      till.run(
          c -> {
            write.call();
            late.set(Attempt.current().wrap(write));
            throw new IllegalStateException();
          });

      assertThatThrownBy(late.get()::call).hasMessageContaining("has ended");
      assertThat(till.takeDebits()).isZero();
      write.call();
      assertThat(till.takeDebits()).isOne();
    }
  }

  @Test
  void readOnlyPoolFailsTheStart() {
    try (HikariDataSource pool = database.pool(config -> config.setReadOnly(true))) {
      assertThatThrownBy(() -> new Till(database, pool).close()).hasMessageContaining("read-only");
    }
  }

  @Test
  void handlerThatSwitchesToARoleWithNoRightsIsToldSo() {
    try (HikariDataSource pool = database.pool(1);
        Till till = new Till(database, pool)) {
      Result result = till.run(c -> execute(c, "SET LOCAL ROLE pg_monitor"));

      assertThat(result).isInstanceOf(Result.Retry.class);
      assertThat(till.stored("cause")).contains("role", "42501");
    }
  }

  @ParameterizedTest
  @CsvSource({
    "RAISE 'secret', P0001",
    "RAISE 'secret' USING ERRCODE = 'BANK1', BANK1",
    "RAISE insufficient_privilege, 42501",
    "PERFORM 'secret'::text::integer, 22P02"
  })
  void deferredTriggerThatRaisesIsNamed(String body, String state) {
    try (HikariDataSource pool = database.pool(1);
        Till till = new Till(database, pool)) {
      database.execute(
          """
          CREATE TABLE IF NOT EXISTS audited ();
          DROP FUNCTION IF EXISTS audit CASCADE;
          CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN %s; END $$;
          CREATE CONSTRAINT TRIGGER audit AFTER INSERT ON audited INITIALLY DEFERRED
            FOR EACH ROW EXECUTE FUNCTION audit()
          """
              .formatted(body));

      Result result = till.run(c -> execute(c, "INSERT INTO audited DEFAULT VALUES"));

      assertThat(result).isInstanceOf(Result.Retry.class);
      assertThat(till.stored("cause")).contains("deferred", state).doesNotContain("secret");
    }
  }
}
