package dev.opledger.jdbc.internal.connection;

import static dev.opledger.Effect.EXTERNAL;
import static dev.opledger.Effect.TRANSACTIONAL;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.zaxxer.hikari.HikariConfig;
import com.zaxxer.hikari.HikariDataSource;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.TwoHosts;
import dev.opledger.jdbc.DatabaseUrl;
import dev.opledger.jdbc.PostgresLedger;
import java.time.Duration;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** With the default settings, a first host that answers nothing keeps nobody from the second. */
@Tag(Slow.TAG)
class SilentHostTest {
  private static final Duration PROMISED = Duration.ofSeconds(20);

  @AutoClose private static final TestDatabase database = TestDatabase.create();
  @AutoClose private final TwoHosts hosts = TwoHosts.to(database);

  @Test
  void hostThatIsSilentAtTheStartIsPassedOver() {
    hosts.first().blackHole();
    long startNanos = System.nanoTime();

    try (HikariDataSource pool = applicationPool(hosts.url());
        PostgresLedger ledger = PostgresLedger.builder(hosts.url()).transactions(pool).start()) {
      requireCallsInTime(ledger, startNanos);
    }
  }

  @Test
  void hostThatFallsSilentIsLeft() {
    try (HikariDataSource pool = applicationPool(hosts.url());
        PostgresLedger ledger = PostgresLedger.builder(hosts.url()).transactions(pool).start()) {
      Commands.awaitApplied(ledger, TRANSACTIONAL);
      assertThat(hosts.second().connections()).isZero();

      hosts.first().blackHole();

      requireCallsInTime(ledger, System.nanoTime());
      hosts.first().close();
    }
  }

  @Test
  void wrongPasswordIsNamedThoughAnotherHostIsDown() {
    hosts.first().close();

    assertThatThrownBy(PostgresLedger.builder(hosts.url() + "&password=wrong")::start)
        .hasMessageContaining("28P01");
  }

  private static void requireCallsInTime(PostgresLedger ledger, long startNanos) {
    Commands.awaitApplied(ledger, EXTERNAL);
    Commands.awaitApplied(ledger, TRANSACTIONAL);
    Duration outage = Duration.ofNanos(System.nanoTime() - startNanos);
    System.out.println("Calls worked again after " + outage.toMillis() + " ms");
    assertThat(outage).isLessThan(PROMISED);
  }

  private static HikariDataSource applicationPool(String url) {
    HikariConfig config = new HikariConfig();
    config.setDataSource(DatabaseUrl.parse(url).dataSource(Duration.ofSeconds(60)));
    config.setValidationTimeout(500);
    return new HikariDataSource(config);
  }
}
