package dev.opledger.jdbc.recovery;

import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.Command;
import dev.opledger.Effect;
import dev.opledger.Reason;
import dev.opledger.Result;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.Waiting;
import dev.opledger.internal.model.State;
import dev.opledger.jdbc.PostgresLedger;
import java.io.IOException;
import java.sql.Connection;
import java.time.Duration;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** No call is sent while health changes, as behind a load balancer that heeds it. */
@Tag(Slow.TAG)
class HealthTest {
  @AutoClose private final Table table = new Table();

  /** This lock, which an index build takes, stops writes and lets reads through. */
  @Test
  void healthIsBadWhileTheTableIsLocked() throws Exception {
    PostgresLedger ledger = ledger(Duration.ofMillis(500));

    try (Connection lock = table.holding("LOCK opledger.operation IN SHARE MODE")) {
      Waiting.until(() -> !ledger.isHealthy());
      lock.rollback();
    }

    Waiting.until(ledger::isHealthy);
    assertThat(table.count("true")).isZero();
  }

  @Test
  void healthIsBadWhileTheTableCannotGrow() {
    PostgresLedger ledger = ledger(Duration.ofSeconds(5));
    onInsert("RAISE disk_full");

    Waiting.until(() -> !ledger.isHealthy());

    table.database.execute("DROP TRIGGER added ON opledger.operation");
    Waiting.until(ledger::isHealthy);
  }

  @Test
  void aLockedRowAndAFailingHandlerLeaveHealthGood() throws Exception {
    table.database.assumeOneServer();
    table.database.execute("CREATE SEQUENCE inserts");
    onInsert("PERFORM nextval('inserts')");
    table.add(1, "a.B/C", State.RELEASED);
    try (Connection lock = table.holding("SELECT FROM opledger.operation FOR UPDATE")) {
      PostgresLedger ledger = ledger(Duration.ofSeconds(2));

      assertThat(fail(ledger, "2")).isInstanceOf(Result.Unknown.class);
      assertThat(((Result.Retry) fail(ledger, "1")).reason()).isEqualTo(Reason.LEDGER_UNAVAILABLE);

      long before = inserts();
      Waiting.until(
          () -> {
            assertThat(ledger.isHealthy()).isTrue();
            return inserts() >= before + 2;
          });
      lock.rollback();
    }
  }

  /** Its lease is so long that only what becomes of writes can make it unhealthy. */
  private PostgresLedger ledger(Duration databaseTimeout) {
    return table.ledger(
        builder -> builder.lease(Duration.ofHours(1)).databaseTimeout(databaseTimeout));
  }

  private static Result fail(PostgresLedger ledger, String key) {
    return ledger.runOnce(
        Command.of(Effect.EXTERNAL, "alice", "a.B/C", key, new byte[0]),
        attempt -> {
          throw new IOException("the provider hung up");
        });
  }

  private long inserts() {
    return table.database.queryLong("SELECT last_value FROM inserts");
  }

  private void onInsert(String statement) {
    table.database.execute(
        """
        CREATE FUNCTION added() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
          %s; RETURN NULL;
        END $$;
        CREATE TRIGGER added AFTER INSERT ON opledger.operation
          FOR EACH ROW EXECUTE FUNCTION added()
        """
            .formatted(statement));
  }
}
