package dev.opledger.jdbc.recovery;

import static dev.opledger.internal.model.State.COMMITTED;
import static dev.opledger.internal.model.State.COMPLETION_UNKNOWN;
import static dev.opledger.internal.model.State.IN_PROGRESS;
import static dev.opledger.internal.model.State.REJECTED;
import static dev.opledger.internal.model.State.RELEASED;
import static org.assertj.core.api.Assertions.assertThat;

import com.zaxxer.hikari.HikariDataSource;
import dev.opledger.Command;
import dev.opledger.Effect;
import dev.opledger.Ledger;
import dev.opledger.Result;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.Waiting;
import dev.opledger.internal.model.State;
import dev.opledger.jdbc.PostgresLedger;
import java.io.IOException;
import java.sql.Connection;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

@Tag(Slow.TAG)
class PurgeTest {
  private static final int MIB = 1 << 20;

  @AutoClose private final Table table = new Table();

  @Test
  void aBatchIsSmallInBytesStepsIncluded() {
    table.database.assumeOneServer();
    table.database.execute(
        """
        ALTER TABLE opledger.operation ALTER outcome SET STORAGE EXTERNAL;
        CREATE TABLE purged (batch bigint, bytes bigint);
        CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
          INSERT INTO purged VALUES (txid_current(), length(OLD.outcome)); RETURN NULL;
        END $$;
        CREATE TRIGGER note AFTER DELETE ON opledger.operation FOR EACH ROW EXECUTE FUNCTION note()
        """);
    table.add(4, "a.B/Large", COMMITTED, 4 * MIB);
    table.add(4, "a.B/Small", COMMITTED);
    table.add(4, "a.B/Small#large", COMMITTED, 4 * MIB);

    table.ledger(builder -> builder);

    Waiting.until(() -> table.count("method NOT LIKE '%#%'") == 0);
    assertThat(table.database.queryLong("SELECT sum(bytes) FROM purged")).isGreaterThan(32 * MIB);
    assertThat(
            table.database.queryLong(
                "SELECT sum(bytes) FROM purged GROUP BY batch ORDER BY 1 DESC LIMIT 1"))
        .isLessThan(9 * MIB);
  }

  @Test
  void aBatchThatTimesOutIsFollowedByASmallerOne() {
    table.database.assumeOneServer();
    table.database.execute(
        """
        CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
          IF (SELECT count(*) FROM batch) > 40 THEN PERFORM pg_sleep(60); END IF; RETURN NULL;
        END $$;
        CREATE TRIGGER slow AFTER DELETE ON opledger.operation REFERENCING OLD TABLE AS batch
          EXECUTE FUNCTION slow()
        """);
    table.add(130, "a.B/C", COMMITTED);

    table.ledger(builder -> builder.databaseTimeout(Duration.ofMillis(500)));

    Waiting.until(() -> table.count("true") == 0);
  }

  /** An earlier release set no limit on an operation's steps. */
  @Test
  void operationWithVeryManyStepsIsPurged() {
    table.add(1, "a.B/C", COMMITTED);
    table.add(1, "a.B/C#step", COMMITTED);
    table.database.execute(
        """
        INSERT INTO opledger.operation (
          claim_time, deadline, complete_time, expire_time, retention_millis, lease_millis,
          owner_instance, owner_call, owner_sending, state, effect,
          key_hash, caller, method, parent_method, request_digest, outcome)
        SELECT claim_time, deadline, complete_time, expire_time, 1, 1, 1, 1, 1, state, effect,
          key_hash, caller, method || n, parent_method, request_digest, outcome
        FROM opledger.operation, generate_series(1, 60000) n WHERE parent_method IS NOT NULL
        """);

    table.ledger(builder -> builder);

    Waiting.until(() -> table.count("true") == 0);
  }

  @Test
  void stepsGoOnlyWithAParentThatIsFinished() {
    List<String> kept = new ArrayList<>();
    for (State parent : State.values()) {
      for (State step : State.values()) {
        String method = "a.B/" + parent + "_" + step;
        table.add(1, method, parent);
        table.add(1, method + "#first", REJECTED);
        table.add(1, method + "#second", step);
        if (isOpen(parent) || isOpen(step) || (parent == RELEASED && step == COMMITTED)) {
          kept.addAll(List.of(method, method + "#first", method + "#second"));
        }
      }
    }
    table.database.execute(
        """
        UPDATE opledger.operation SET expire_time = now() - interval '1 day'
        WHERE parent_method IS NOT NULL AND state = 'RELEASED';
        INSERT INTO opledger.event (key_hash, caller, method, attempt, state, actor, detail)
        SELECT key_hash, caller, method, 1, state, 'olga', 'noted' FROM opledger.operation
        """);

    table.ledger(builder -> builder);
    awaitPurge();

    assertThat(table.database.queryStrings("SELECT method FROM opledger.operation"))
        .containsExactlyInAnyOrderElementsOf(kept);
    assertThat(table.database.queryStrings("SELECT method FROM opledger.event"))
        .containsExactlyInAnyOrderElementsOf(kept);
  }

  /** There are more of each kind than a batch holds. */
  @Test
  void keptOperationsAreNotInThePurgesWayAndGoOnceTheirStepsAreSettled() {
    String release =
        """
        UPDATE opledger.operation
        SET state = 'RELEASED', cause = 'no effect', complete_time = now(), expire_time = %s
        WHERE %s
        """;
    table.add(600, "a.B/Unfinished", IN_PROGRESS);
    table.add(600, "a.B/Unfinished#charge", COMPLETION_UNKNOWN);
    table.database.execute(release.formatted("now()", "state = 'IN_PROGRESS'"));
    table.add(600, "a.B/Settled", COMMITTED);
    table.add(600, "a.B/Settled#charge", COMPLETION_UNKNOWN);

    table.ledger(builder -> builder);
    awaitPurge();

    assertThat(table.count("true")).isEqualTo(2400);
    assertThat(table.count("state = 'RELEASED' AND expire_time < now()")).isZero();

    table.database.execute(
        release.formatted("now() + interval '100 years'", "parent_method IS NOT NULL"));
    Waiting.until(() -> table.count("true") == 0);
  }

  @Test
  void aChargeOutlivesItsRetentionUntilARetryHasFinishedTheOrder() {
    Command order = Command.of(Effect.TRANSACTIONAL, "alice", "a.B/Order", "k", new byte[0]);
    AtomicInteger charges = new AtomicInteger();
    Ledger.Block charge = step -> new byte[] {(byte) charges.incrementAndGet()};
    try (HikariDataSource pool = table.database.pool(1);
        PostgresLedger ledger =
            table.ledger(
                builder ->
                    builder
                        .transactions(pool)
                        .lease(Duration.ofHours(1))
                        .retention(Duration.ofMillis(100)))) {
      ledger.runOnce(
          order,
          attempt -> {
            attempt.step("charge", "10 EUR", charge);
            throw new IOException("the order could not be saved");
          });
      Waiting.until(
          () ->
              table.count("state = 'RELEASED' AND complete_time < now() - interval '0.1 s'") == 1);
      awaitPurge();

      assertThat(ledger.runOnce(order, attempt -> attempt.step("charge", "10 EUR", charge)))
          .isInstanceOf(Result.Applied.class);

      assertThat(charges).hasValue(1);
      Waiting.until(() -> table.count("true") == 0);
      assertThat(table.database.queryLong("SELECT count(*) FROM opledger.event")).isZero();
    }
  }

  @Test
  void aParentThatIsBeingClaimedAgainKeepsItsSteps() throws Exception {
    table.add(1, "a.B/C", RELEASED);
    table.add(1, "a.B/C#charge", REJECTED);

    commitDuringPurge(
        """
        UPDATE opledger.operation
        SET state = 'IN_PROGRESS', complete_time = NULL, expire_time = NULL, cause = NULL
        WHERE method = 'a.B/C'
        """);

    assertThat(table.count("true")).isEqualTo(2);
  }

  /** The owner's late success after a wrong finding makes the parent unfinished. */
  @Test
  void aStepThatIsBeingAppliedLateKeepsItsParent() throws Exception {
    table.add(1, "a.B/C", RELEASED);
    table.add(1, "a.B/C#charge", RELEASED);

    commitDuringPurge(
        """
        UPDATE opledger.operation SET state = 'COMMITTED', outcome = '\\x01'
        WHERE method = 'a.B/C#charge'
        """);

    assertThat(table.count("true")).isEqualTo(2);
  }

  private void commitDuringPurge(String update) throws Exception {
    try (Connection writer = table.holding(update)) {
      table.ledger(builder -> builder.databaseTimeout(Duration.ofMinutes(5)));
      awaitPurge();
      writer.commit();
    }
    awaitPurge();
  }

  /** Once a bystander that expired last has gone, the purge has met every row before it. */
  private void awaitPurge() {
    String bystander = "a.B/" + UUID.randomUUID();
    table.add(1, bystander, COMMITTED);
    Waiting.until(() -> table.count("method = '" + bystander + "'") == 0);
  }

  private static boolean isOpen(State state) {
    return state == IN_PROGRESS || state == COMPLETION_UNKNOWN;
  }
}
