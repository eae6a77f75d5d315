package dev.opledger.jdbc.internal.store;

import static org.assertj.core.api.Assertions.assertThat;

import com.zaxxer.hikari.HikariDataSource;
import dev.opledger.Command;
import dev.opledger.Effect;
import dev.opledger.Ledger;
import dev.opledger.Result;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Waiting;
import dev.opledger.jdbc.PostgresLedger;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** The server keeps a call's plans until the next ANALYZE, however the table grows meanwhile. */
@Tag(Slow.TAG)
class GrowingTableTest {
  private static final int GROWTH = 5_000;

  /** Enough for the driver to have the server keep each statement. */
  private static final int ROUNDS = 12;

  private static final String FILL =
      """
      INSERT INTO opledger.operation (
        claim_time, deadline, complete_time, expire_time, retention_millis, lease_millis,
        owner_instance, owner_call, owner_sending, state, effect,
        key_hash, caller, method, request_digest, outcome)
      SELECT now(), now(), now(), now() + interval '1 day', 1, 1, 1, n, 1, 'COMMITTED', 'EXTERNAL',
        sha256(gen_random_uuid()::text::bytea), sha256('alice'), 'a.B/C', sha256(''), '\\x01'
      FROM generate_series(1, ?) n
      """;

  @AutoClose private final TestDatabase database = TestDatabase.create();

  @ParameterizedTest
  @CsvSource({"0, false", "0, true", "1, true", "20, true", "300, true"})
  void plansMadeForASmallTableNeverWalkALargeOne(int rows, boolean analyzed) {
    database.execute(PostgresLedger.ddl("opledger"));
    database.execute("ALTER TABLE opledger.operation SET (autovacuum_enabled = false)");
    database.execute(FILL, rows);
    if (analyzed) {
      database.execute("VACUUM ANALYZE opledger.operation");
    }

    try (HikariDataSource pool = database.pool(1);
        PostgresLedger ledger = PostgresLedger.builder(database.url()).transactions(pool).start()) {
      callInEveryWay(ledger, "before");
      database.execute(FILL, GROWTH);
      callInEveryWay(ledger, "after");
    }

    // A session reports its counts when it ends. Each key is released, claimed again and settled.
    Waiting.until(() -> count("n_tup_upd", "tables") >= 2 * ROUNDS * 2 * 3);
    assertThat(count("seq_tup_read", "tables") + count("idx_tup_read", "indexes"))
        .isBetween(1L, (long) GROWTH);
  }

  private static void callInEveryWay(Ledger ledger, String prefix) {
    for (int i = 0; i < ROUNDS; i++) {
      for (Effect effect : Effect.values()) {
        Command command = Command.of(effect, "alice", "a.B/C", prefix + effect + i, new byte[0]);
        Result released =
            ledger.runOnce(
                command,
                attempt -> {
                  attempt.declareNotApplied();
                  throw new IllegalStateException("the provider is closed");
                });
        assertThat(released).isInstanceOf(Result.Retry.class);
        for (int sending = 0; sending < 2; sending++) {
          assertThat(ledger.runOnce(command, attempt -> new byte[0]))
              .isInstanceOf(Result.Applied.class);
        }
      }
    }
  }

  private long count(String column, String view) {
    return database.queryLong(
        "SELECT sum(%s) FROM pg_stat_user_%s WHERE relname = 'operation'".formatted(column, view));
  }
}
