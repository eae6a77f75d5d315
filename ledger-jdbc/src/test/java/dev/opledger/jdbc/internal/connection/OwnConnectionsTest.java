package dev.opledger.jdbc.internal.connection;

import static dev.opledger.Effect.EXTERNAL;
import static dev.opledger.Effect.TRANSACTIONAL;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.opledger.LedgerException;
import dev.opledger.Result;
import dev.opledger.fixtures.Relay;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Waiting;
import dev.opledger.jdbc.PostgresLedger;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.SQLException;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.Supplier;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.postgresql.ds.PGSimpleDataSource;

/** The ledger's own connections, from a URL or a data source, with a password that changes. */
@Tag(Slow.TAG)
class OwnConnectionsTest {
  @AutoClose private static final TestDatabase database = TestDatabase.create();
  private static final String ROLE = "rotating_" + database.name();

  private final AtomicReference<String> vault = new AtomicReference<>();

  @BeforeEach
  void createRole() {
    if (database.queryLong("SELECT count(*) FROM pg_roles WHERE rolname = ?", ROLE) == 0) {
      database.execute("CREATE ROLE " + ROLE + " LOGIN SUPERUSER");
    }
    rotateTo("first");
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void rotatedPasswordCostsNoRestart(boolean fromDataSource) {
    PostgresLedger.Builder builder =
        fromDataSource
            ? PostgresLedger.builder(source(database))
            : PostgresLedger.builder(database.url());
    try (PostgresLedger ledger = builder.credentials(ROLE, vault::get).start()) {
      Commands.awaitApplied(ledger, EXTERNAL);

      rotateTo("second");

      assertThat(endSessions()).isPositive();
      Commands.awaitApplied(ledger, EXTERNAL);
    }
  }

  @Test
  void supplierThatThrowsOrHangsIsAskedAgain() {
    CompletableFuture<String> stuck = new CompletableFuture<>();
    AtomicInteger troubles = new AtomicInteger();
    Supplier<String> password =
        () ->
            switch (troubles.getAndUpdate(left -> Math.max(0, left - 1))) {
              case 2 -> throw new IllegalStateException("sealed");
              case 1 -> stuck.join();
              default -> vault.get();
            };
    try (PostgresLedger ledger =
        PostgresLedger.builder(source(database))
            .credentials(ROLE, password)
            .databaseTimeout(Duration.ofSeconds(1))
            .start()) {
      troubles.set(2);
      endSessions();
      Waiting.until(() -> Commands.runNew(ledger, EXTERNAL) != null && troubles.get() == 0);
      endSessions();

      Commands.awaitApplied(ledger, EXTERNAL);
    } finally {
      stuck.complete("too late");
    }
  }

  @Test
  void supplierThatFailsTheStartIsNamedAndNotQuoted() {
    Supplier<String> broken =
        () -> {
          throw new IllegalStateException("hunter2 is no JSON");
        };

    assertThatThrownBy(PostgresLedger.builder(database.url()).credentials(ROLE, broken)::start)
        .isInstanceOf(LedgerException.class)
        .hasMessageContaining("the password supplier threw java.lang.IllegalStateException")
        .hasMessageNotContaining("hunter2");
  }

  @Test
  void dataSourceTakesFixedCredentialsAndIsLeftAsItWas() {
    PGSimpleDataSource source = source(database);
    try (PostgresLedger ledger =
        PostgresLedger.builder(source)
            .credentials(ROLE, "first")
            .transactions(database.pool(1))
            .start()) {
      assertThat(Commands.runNew(ledger, TRANSACTIONAL)).isInstanceOf(Result.Applied.class);
      assertThat(endSessions()).isPositive();
    }
    assertThat(source.getUrl()).isEqualTo(source(database).getUrl());
  }

  @Test
  @SuppressWarnings("serial")
  void connectionsOfADataSourceGetTheLedgersTimeLimit() throws SQLException {
    List<Connection> opened = new CopyOnWriteArrayList<>();
    PGSimpleDataSource source =
        new PGSimpleDataSource() {
          @Override
          public Connection getConnection() throws SQLException {
            Connection connection = database.connect();
            opened.add(connection);
            return connection;
          }
        };
    try (PostgresLedger ledger =
        PostgresLedger.builder(source).databaseTimeout(Duration.ofSeconds(7)).start()) {
      Commands.awaitApplied(ledger, EXTERNAL);
      Connection pooled = opened.get(1);
      Waiting.until(() -> pooled.getNetworkTimeout() == 7000);
    }
    for (Connection connection : opened) {
      Waiting.until(connection::isClosed);
    }
  }

  @Test
  void dataSourceWithNoLimitsOfItsOwnCannotHangTheStart() {
    try (Relay relay = Relay.to(database.port())) {
      relay.blackHole();
      PGSimpleDataSource silent = source(database.atPort(relay.port()));
      silent.setSslMode("disable");

      assertThatThrownBy(
              PostgresLedger.builder(silent).databaseTimeout(Duration.ofSeconds(1))::start)
          .hasMessageContaining("no connection was opened within 3000 ms");
    }
  }

  @Test
  void loginTimeoutOfTheWholeJvmIsLeftAlone() {
    int before = DriverManager.getLoginTimeout();
    DriverManager.setLoginTimeout(77);
    try (PostgresLedger ledger = PostgresLedger.builder(database.url()).start()) {
      assertThat(ledger.isHealthy()).isTrue();
      assertThat(DriverManager.getLoginTimeout()).isEqualTo(77);
    } finally {
      DriverManager.setLoginTimeout(before);
    }
  }

  private static PGSimpleDataSource source(TestDatabase target) {
    PGSimpleDataSource source = new PGSimpleDataSource();
    source.setUrl(target.url());
    return source;
  }

  private void rotateTo(String password) {
    database.execute("ALTER ROLE " + ROLE + " PASSWORD '" + password + "'");
    vault.set(password);
  }

  private static long endSessions() {
    return database.queryLong(
        "SELECT count(pg_terminate_backend(pid, 10000)) FROM pg_stat_activity WHERE usename = ?",
        ROLE);
  }
}
