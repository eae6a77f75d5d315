package dev.opledger.jdbc.internal.store;

import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Waiting;
import dev.opledger.internal.Engine;
import dev.opledger.internal.concurrent.Workers;
import dev.opledger.internal.model.Settings;
import dev.opledger.internal.store.Housekeeping;
import dev.opledger.jdbc.PostgresLedger;
import dev.opledger.jdbc.internal.connection.OwnConnections;
import dev.opledger.jdbc.internal.schema.Schema;
import java.sql.Connection;
import java.sql.SQLException;
import java.time.Duration;
import java.util.Properties;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** The sweep while a snapshot, such as a backup's, keeps every finished call's claim alive. */
@Tag(Slow.TAG)
class OldSnapshotTest {
  private static final int FINISHED = 20_000;
  private static final int SWEEPS = 30;

  @AutoClose private final TestDatabase database = TestDatabase.create();
  @AutoClose private Connection backup;
  @AutoClose private PostgresStore store;
  private Housekeeping housekeeping;

  @BeforeEach
  void finishCallsUnderASnapshot() throws SQLException {
    Settings settings;
    try (PostgresLedger ledger = PostgresLedger.builder(database.url()).start()) {
      settings = Engine.of(ledger).settings();
    }
    backup = database.connect();
    backup.createStatement().execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
    claim(FINISHED, "1 hour");
    database.execute(
        """
        UPDATE opledger.operation SET state = 'COMMITTED', outcome = '\\x01',
          complete_time = now(), expire_time = now() + interval '1 day'
        """);
    OwnConnections connections =
        OwnConnections.from(database.url(), new Properties(), null, Duration.ofMinutes(1));
    store =
        new PostgresStore(
            connections, new Schema("opledger"), false, null, settings, new Workers());
    housekeeping = store.storage().housekeeping();
  }

  @Test
  void mostSweepsDoNotWalkTheFinishedCalls() {
    for (int i = 0; i < SWEEPS; i++) {
      assertThat(housekeeping.sweep(10)).isEmpty();
    }

    // A session reports its counts when it ends.
    store.close();
    Waiting.until(() -> count("idx_scan") >= SWEEPS);
    assertThat(count("idx_tup_read")).isBetween((long) FINISHED, FINISHED * SWEEPS / 3L);
  }

  @Test
  void newAttemptIsSweptAtOnceAndOneThatWasSlowToCommitLater() {
    housekeeping.sweep(10);
    housekeeping.sweep(10);

    claim(1, "0");
    assertThat(housekeeping.sweep(10)).hasSize(1);

    claim(1, "1 minute");
    Waiting.until(() -> housekeeping.sweep(10).size() == 1);
  }

  /** Their owner has no lease, so they are abandoned. */
  private void claim(int count, String age) {
    database.execute(
        """
        INSERT INTO opledger.operation (
          claim_time, deadline, retention_millis, lease_millis, owner_instance, owner_call,
          owner_sending, state, effect, key_hash, caller, method, request_digest)
        SELECT now() - ?::interval, now(), 1, 1, 1, n, 1, 'IN_PROGRESS', 'EXTERNAL',
          sha256(gen_random_uuid()::text::bytea), sha256('alice'), 'a.B/C', sha256('')
        FROM generate_series(1, ?) n
        """,
        age,
        count);
  }

  private long count(String column) {
    return database.queryLong(
        "SELECT "
            + column
            + " FROM pg_stat_user_indexes WHERE indexrelname = 'operation_by_state'");
  }
}
