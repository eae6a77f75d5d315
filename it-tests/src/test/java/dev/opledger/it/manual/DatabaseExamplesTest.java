package dev.opledger.it.manual;

import static org.assertj.core.api.Assertions.assertThat;

import com.zaxxer.hikari.HikariConfig;
import com.zaxxer.hikari.HikariDataSource;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.jdbc.DatabaseUrl;
import dev.opledger.jdbc.PostgresLedger;
import java.time.Duration;
import java.util.UUID;
import java.util.function.Supplier;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;
import org.postgresql.ds.PGSimpleDataSource;

/** Connects as "Your own connections" in docs/reference/java.md says. */
class DatabaseExamplesTest {
  @AutoClose private final TestDatabase database = TestDatabase.create();
  private final String url = database.url();
  private final String secret = UUID.randomUUID().toString();

  @AfterEach
  void dropRole() {
    database.execute("DROP OWNED BY payments CASCADE; DROP ROLE payments");
  }

  @Test
  void ledgerAndPoolConnectAsThePageSays() {
    database.execute("CREATE ROLE payments LOGIN SUPERUSER PASSWORD '" + secret + "'");
    Supplier<String> password = () -> secret;
    PostgresLedger ledger = PostgresLedger.builder(url).credentials("payments", password).start();
    ledger.close();
    assertThat(
            database.queryString(
                "SELECT nspowner::regrole FROM pg_namespace WHERE nspname = 'opledger'"))
        .isEqualTo("payments");

    HikariConfig config = new HikariConfig();
    config.setDataSource(
        DatabaseUrl.parse(url).dataSource(Duration.ofSeconds(60), "payments", password));
    config.setValidationTimeout(500);
    try (HikariDataSource pool = new HikariDataSource(config);
        PostgresLedger second = fromADataSource(pool)) {
      assertThat(second.isHealthy()).isTrue();
    }
  }

  private PostgresLedger fromADataSource(HikariDataSource pool) {
    PGSimpleDataSource connections = new PGSimpleDataSource();
    connections.setUrl(url);
    PostgresLedger ledger = PostgresLedger.builder(connections).transactions(pool).start();
    return ledger;
  }
}
