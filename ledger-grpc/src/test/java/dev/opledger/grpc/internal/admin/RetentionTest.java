package dev.opledger.grpc.internal.admin;

import static dev.opledger.grpc.internal.admin.Rig.command;
import static dev.opledger.grpc.internal.admin.Rig.eventually;
import static dev.opledger.grpc.internal.admin.Rig.finding;
import static dev.opledger.grpc.internal.admin.Rig.get;
import static dev.opledger.grpc.internal.admin.Rig.succeed;
import static dev.opledger.grpc.internal.admin.Rig.unknown;
import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.RejectedException;
import dev.opledger.Result;
import dev.opledger.fixtures.Slow;
import dev.opledger.jdbc.PostgresLedger;
import dev.opledger.v1.Operation;
import dev.opledger.v1.OperationsGrpc.OperationsBlockingStub;
import java.sql.Connection;
import java.sql.Statement;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Future;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

@Tag(Slow.TAG)
class RetentionTest {
  private static final Duration MOMENT = Duration.ofMillis(100);

  @AutoClose private final Rig rig = new Rig();

  @Test
  void finishedOperationsArePurgedWithTheirHistoryButUnsettledOnesOutliveRetention()
      throws Exception {
    PostgresLedger brief = rig.ledger(builder -> builder.retention(MOMENT));
    PostgresLedger patient = rig.ledger();
    OperationsBlockingStub operator = rig.operator(brief, "olga");
    String unknown = unknown(brief, "unknown");
    String kept = succeed(patient, "kept", "p").operationId();

    Result running =
        brief.runOnce(
            command("running"),
            attempt -> {
              succeed(brief, "committed", "p");
              Rig.release(brief, command("released"));
              brief.runOnce(
                  command("rejected"),
                  inner -> {
                    throw new RejectedException("no");
                  });
              eventually().until(() -> rig.operations() == 3);
              assertThat(get(operator, attempt.operationId()).hasOutcome()).isFalse();
              return new byte[0];
            });

    assertThat(running).isInstanceOf(Result.Applied.class);
    assertThat(get(operator, kept).getState()).isEqualTo(Operation.State.COMMITTED);
    assertThat(succeed(brief, "unknown", "p")).isInstanceOf(Result.Unknown.class);
    assertThat(((Result.Applied) succeed(brief, "committed", "p")).replayed()).isFalse();

    // Retention counts from the finding.
    assertThat(get(operator, unknown).hasExpireTime()).isFalse();
    rig.database.execute(
        "UPDATE opledger.operation SET retention_millis = 3600000 WHERE state = 'COMPLETION_UNKNOWN'");
    Operation found = operator.resolveOperation(finding(get(operator, unknown), false).build());
    assertThat(found.getExpireTime().getSeconds() - found.getCompleteTime().getSeconds())
        .isEqualTo(3600);
    rig.database.execute(
        "UPDATE opledger.operation SET expire_time = now() WHERE state = 'RELEASED'");
    eventually().until(() -> rig.operations() == 1);
    assertThat(rig.database.queryLong("SELECT count(*) FROM opledger.event")).isZero();
  }

  @Test
  void thePurgePassesOverAnExpiredRowThatIsBeingClaimedAgain() throws Exception {
    rig.database.assumeOneServer();
    PostgresLedger ledger = rig.ledger(builder -> builder.databaseTimeout(Duration.ofMinutes(1)));
    Rig.release(ledger, command("k"));

    // The claim's UPDATE stalls after it has locked the row, for as long as the gate is held.
    rig.database.execute(
        """
        CREATE TABLE gate (open boolean); INSERT INTO gate VALUES (false);
        CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
          WHILE NOT (SELECT open FROM gate) LOOP PERFORM pg_sleep(0.01); END LOOP; RETURN NULL;
        END $$;
        CREATE TRIGGER stall AFTER UPDATE ON opledger.operation
          FOR EACH ROW WHEN (NEW.state = 'IN_PROGRESS') EXECUTE FUNCTION stall()
        """);
    rig.closeAtEnd(() -> rig.database.execute("UPDATE gate SET open = true"));
    Future<String> claim;
    try (Connection guard = rig.database.connect();
        Statement statement = guard.createStatement()) {
      // This lock keeps the purge off the expired row until the claim has it, and admits the claim.
      guard.setAutoCommit(false);
      statement.execute("SELECT FROM opledger.operation FOR KEY SHARE");
      rig.database.execute("UPDATE opledger.operation SET expire_time = now()");
      claim = rig.threads.submit(() -> unknown(ledger, "k"));
      String stalled =
          "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'";
      eventually().until(() -> rig.database.queryLong(stalled) == 1);
      guard.rollback();
    }

    // Once a bystander that expired later has gone, a purge has met the row in mid-claim.
    Rig.release(rig.ledger(builder -> builder.retention(MOMENT)), command("bystander"));
    eventually().until(() -> rig.operations() == 1);
    rig.database.execute("UPDATE gate SET open = true");

    Operation operation = get(rig.operator(ledger, "olga"), claim.get());
    assertThat(operation.getState()).isEqualTo(Operation.State.COMPLETION_UNKNOWN);
    assertThat(operation.getAttempt()).isEqualTo(2);
  }

  @Test
  void aPurgeRacingClaimsOfTheSameKeysRemovesOnlyExpiredRows() throws Exception {
    // Three instances purge every 20 ms. The one that owns the calls keeps its long lease.
    for (int i = 0; i < 3; i++) {
      rig.ledger(builder -> builder.lease(MOMENT));
    }
    PostgresLedger ledger = rig.ledger(builder -> builder.retention(MOMENT));
    rig.database.execute(
        """
        CREATE TABLE purged (key_hash bytea, state text, expire_time timestamptz, time timestamptz);
        CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
          INSERT INTO purged VALUES (OLD.key_hash, OLD.state, OLD.expire_time, clock_timestamp());
          RETURN NULL;
        END $$;
        CREATE TRIGGER note AFTER DELETE ON opledger.operation FOR EACH ROW EXECUTE FUNCTION note()
        """);
    rig.database.distribute("purged", "key_hash");

    List<Future<String>> unknowns = new ArrayList<>();
    for (int i = 0; i < 32; i++) {
      String key = "k" + i;
      // The keys come back at times spread around their expiry.
      long pauseMillis = 80 + 3L * i;
      unknowns.add(
          rig.threads.submit(
              () -> {
                for (int round = 0; round < 10; round++) {
                  Rig.release(ledger, command(key));
                  Thread.sleep(pauseMillis);
                }
                return unknown(ledger, key);
              }));
    }

    OperationsBlockingStub operator = rig.operator(ledger, "olga");
    for (Future<String> id : unknowns) {
      assertThat(get(operator, id.get()).getState()).isEqualTo(Operation.State.COMPLETION_UNKNOWN);
    }
    assertThat(
            rig.database.queryStrings(
                "SELECT DISTINCT state || ' ' || (expire_time < time) FROM purged"))
        .containsExactly("RELEASED true");
    assertThat(rig.operations()).isEqualTo(32);
  }
}
