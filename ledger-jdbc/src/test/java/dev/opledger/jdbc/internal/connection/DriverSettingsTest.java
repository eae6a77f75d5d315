package dev.opledger.jdbc.internal.connection;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.opledger.Effect;
import dev.opledger.Result;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.internal.report.Metrics;
import dev.opledger.jdbc.LedgerMetrics;
import dev.opledger.jdbc.PostgresLedger;
import dev.opledger.jdbc.internal.connection.Database.Query;
import dev.opledger.jdbc.internal.schema.Schema;
import io.micrometer.core.instrument.simple.SimpleMeterRegistry;
import java.time.Duration;
import java.util.Properties;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.postgresql.ds.PGSimpleDataSource;

/** The ledger's round trips, under the settings that an application's URL may carry. */
@Tag(Slow.TAG)
class DriverSettingsTest {
  private static final Duration TIMEOUT = Duration.ofSeconds(30);
  private static final int PAST_THE_PREPARE_THRESHOLD = 7;

  private static final AtomicInteger SCHEMAS = new AtomicInteger();

  @AutoClose private static final TestDatabase database = TestDatabase.create();

  @ParameterizedTest
  @ValueSource(
      strings = {
        "prepareThreshold=-1",
        "prepareThreshold=0",
        "defaultRowFetchSize=1",
        "defaultRowFetchSize=1&adaptiveFetch=true&maxResultBuffer=10M",
        "autosave=always",
        "autosave=conservative&cleanupSavepoints=true",
        "preferQueryMode=simple",
        "binaryTransfer=false&stringtype=unspecified"
      })
  void callsRunAndReplay(String setting) {
    String url = database.url() + "&" + setting;
    try (var pool = database.pool(config -> config.setJdbcUrl(url));
        PostgresLedger ledger =
            PostgresLedger.builder(url).schema(newSchema()).transactions(pool).start()) {
      requireRunAndReplay(ledger, setting);
    }
  }

  @Test
  void dataSourceMayCarryThemToo() {
    PGSimpleDataSource source = new PGSimpleDataSource();
    source.setUrl(database.url() + "&prepareThreshold=-1&defaultRowFetchSize=1");
    try (PostgresLedger ledger =
        PostgresLedger.builder(source).schema(newSchema()).transactions(source).start()) {
      requireRunAndReplay(ledger, "data source");
    }
  }

  @Test
  void fetchSizeCutsNoResultShort() {
    try (Committer committer = new Committer(TIMEOUT);
        Database own = open(database.url() + "&defaultRowFetchSize=1", committer)) {
      Query three = new Query("read", false, "SELECT generate_series(1, 3)");

      assertThat(own.runInBackground(three, row -> row.getInt(1))).containsExactly(1, 2, 3);
    }
  }

  @Test
  void errorInARoundTripDoesNotKeepItsConnection() {
    try (Committer committer = new Committer(TIMEOUT);
        Database own = open(database.url(), committer)) {
      Query one = new Query("read", false, "SELECT 1");
      Committer.RowReader<Integer> tooLarge =
          row -> {
            throw new OutOfMemoryError("as for a large outcome");
          };

      assertThatThrownBy(() -> own.run(one, tooLarge)).isInstanceOf(OutOfMemoryError.class);

      assertThat(own.poolState().getActiveConnections()).isZero();
      assertThat(own.runInBackground(one, row -> row.getInt(1))).containsExactly(1);
    }
  }

  private static void requireRunAndReplay(PostgresLedger ledger, String name) {
    SimpleMeterRegistry meters = new SimpleMeterRegistry();
    new LedgerMetrics(ledger).bindTo(meters);
    for (int i = 0; i < PAST_THE_PREPARE_THRESHOLD; i++) {
      for (Effect effect : Effect.values()) {
        String key = name + effect + i;
        assertThat(Commands.run(ledger, effect, key))
            .isInstanceOfSatisfying(
                Result.Applied.class, first -> assertThat(first.replayed()).isFalse());
        assertThat(Commands.run(ledger, effect, key))
            .isInstanceOfSatisfying(
                Result.Applied.class,
                second -> assertThat(second.response().orElseThrow()).asString().isEqualTo(key));
      }
    }
    assertThat(meters.get("opledger.ambiguous.commits").counters())
        .allMatch(one -> one.count() == 0);
  }

  /** Each setting has to get through the migration too. */
  private static String newSchema() {
    return "ledger_" + SCHEMAS.incrementAndGet();
  }

  private static Database open(String url, Committer committer) {
    OwnConnections connections = OwnConnections.from(url, new Properties(), null, TIMEOUT);
    return new Database(
        connections, new Schema("opledger"), 15, TIMEOUT, committer, () -> Metrics.NONE);
  }
}
