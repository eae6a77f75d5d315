package dev.opledger.it.faults;

import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.Effect;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.Waiting;
import dev.opledger.it.faults.Teller.Ends;
import dev.opledger.it.faults.Teller.Pause;
import dev.opledger.it.faults.Teller.Told;
import java.time.Duration;
import java.util.Collections;
import java.util.HashSet;
import java.util.Set;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;

/** Nobody is told, and no external handler acts on, what a failover could still take back. */
@Tag(Slow.TAG)
class AbsentStandbyTest {
  private static final String READ_BY_WAITING_COMMITS =
      """
      SELECT relname FROM pg_locks JOIN pg_stat_activity USING (pid) JOIN pg_class ON oid = relation
      WHERE wait_event = 'SyncRep' AND mode = 'AccessShareLock'
      """;

  private static ReplicatedPair pair;
  private static Stage stage;
  private static Teller teller;

  private final String key = UUID.randomUUID().toString();
  private boolean absent;

  @BeforeAll
  static void start() {
    pair = new ReplicatedPair();
    // Sessions that prefer to wait for nothing and hear nothing must not weaken the ledger.
    pair.primary.set("synchronous_commit", "off");
    pair.primary.set("client_min_messages", "error");
    stage = new Stage(pair.database);
    teller = stage.at(pair.database.url(), ledger -> ledger.databaseTimeout(Duration.ofSeconds(2)));
  }

  @AfterAll
  static void stop() {
    if (pair != null) {
      stage.close();
      pair.close();
    }
  }

  @AfterEach
  void bringStandbyBack() {
    if (absent) {
      absent = false;
      pair.standby.start();
      pair.awaitStandby();
      teller.awaitIdle();
    }
  }

  @Test
  void transferIsNotAnsweredWhileItsCommitWaits() {
    var pending = loseStandbyBeforeOutcome(Effect.TRANSACTIONAL, Ends.APPLIED);

    assertThat(pending.join().verdict()).isEqualTo("COMPLETION_UNKNOWN");

    bringStandbyBack();
    Told retry = teller.retry(Effect.TRANSACTIONAL, key);
    assertThat(retry.replayed()).isTrue();
    assertThat(stage.effects(key)).containsExactly(retry.receipt());
  }

  /** The server ends such a wait for nothing but a cancel, so each retry would strand another. */
  @ParameterizedTest
  @EnumSource
  void abandonedCommitDoesNotKeepItsServerConnection(Effect effect) {
    var pending = loseStandbyBeforeOutcome(effect, Ends.APPLIED);
    String waiting = "SELECT pid FROM pg_stat_activity WHERE wait_event = 'SyncRep'";
    Set<String> stranded = new HashSet<>();
    Waiting.until(() -> stranded.addAll(stage.query(waiting)));

    pending.join();

    Waiting.until(
        () -> Collections.disjoint(stranded, stage.query("SELECT pid FROM pg_stat_activity")));
  }

  @ParameterizedTest
  @CsvSource({"TRANSACTIONAL, APPLIED, COMMITTED", "EXTERNAL, REFUSED, REJECTED"})
  void outcomeWhoseWaitWasCancelledIsNeitherToldNorReplayed(
      Effect effect, Ends ends, String state) {
    var first = loseStandbyBeforeOutcome(effect, ends);

    assertThat(pair.cancellingWaits(first).verdict()).isEqualTo("COMPLETION_UNKNOWN");
    assertThat(stage.state(key)).isEqualTo(state);
    Told duplicate = pair.cancellingWaits(teller.send(effect, key));
    assertThat(duplicate.verdict()).isEqualTo("LEDGER_UNAVAILABLE");

    bringStandbyBack();
    Told retry = teller.retry(effect, key);
    assertThat(retry.verdict()).isEqualTo(ends.verdict());
    assertThat(retry.replayed()).isTrue();
  }

  @Test
  void externalHandlerDoesNotStartOnAnUnreplicatedClaim() {
    teller.ends = Ends.APPLIED;
    loseStandby();

    Told told = pair.cancellingWaits(teller.send(Effect.EXTERNAL, key));

    assertThat(told.verdict()).isEqualTo("LEDGER_UNAVAILABLE");
    assertThat(stage.state(key)).isEqualTo("IN_PROGRESS");
    bringStandbyBack();
    assertThat(stage.state(key)).isEqualTo("RELEASED");
    assertThat(teller.payouts(key)).isEmpty();
  }

  /** A later write could be confirmed by another primary, which never had what was read. */
  @Test
  void readWaitsForTheStandbyInItsOwnTransaction() {
    teller.ends = Ends.APPLIED;
    Told first = teller.retry(Effect.TRANSACTIONAL, key);
    teller.awaitIdle();
    loseStandby();

    var replay = teller.send(Effect.TRANSACTIONAL, key);
    Waiting.until(() -> replay.isDone() || pair.waitingCommits() > 0);

    assertThat(stage.query(READ_BY_WAITING_COMMITS)).contains("operation");
    bringStandbyBack();
    assertThat(teller.retry(Effect.TRANSACTIONAL, key)).isEqualTo(first.asReplay());
  }

  private CompletableFuture<Told> loseStandbyBeforeOutcome(Effect effect, Ends ends) {
    teller.ends = ends;
    Pause pause = teller.pause(key);
    var pending = teller.send(effect, key);
    pause.awaitReached();
    loseStandby();
    pause.resume();
    return pending;
  }

  private void loseStandby() {
    absent = true;
    pair.standby.stopImmediately();
  }
}
