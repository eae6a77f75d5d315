package dev.opledger.it.faults;

import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.Effect;
import dev.opledger.fixtures.Relay.Cut;
import dev.opledger.fixtures.Relay.Fault;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.Trip.Kind;
import dev.opledger.fixtures.Waiting;
import dev.opledger.internal.model.Operation;
import dev.opledger.it.faults.Teller.Ends;
import dev.opledger.it.faults.Teller.Pause;
import dev.opledger.it.faults.Teller.Told;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.function.Supplier;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;

/** An attempt that has lost its operation can neither change it nor answer with its own result. */
@Tag(Slow.TAG)
class LostOwnerTest {
  @AutoClose private static final Stage stage = new Stage();
  private static final Teller old = stage.behindRelay();
  private static final Teller next = stage.direct();

  private final String key = UUID.randomUUID().toString();

  @ParameterizedTest
  @EnumSource(names = {"APPLIED", "REFUSED"})
  void releasedAttemptCannotSettle(Ends ends) {
    Supplier<Told> lateAnswer = loseAttempt(Effect.TRANSACTIONAL, ends);

    assertThat(lateAnswer.get().verdict()).isEqualTo("NOT_APPLIED");

    assertThat(stage.state(key)).isEqualTo("RELEASED");
    assertThat(stage.effects(key)).isEmpty();
  }

  @ParameterizedTest
  @CsvSource({
    "TRANSACTIONAL, APPLIED",
    "TRANSACTIONAL, REFUSED",
    "EXTERNAL, REFUSED",
    "EXTERNAL, WITHOUT_EFFECT"
  })
  void earlierAttemptCannotTouchARunningOne(Effect effect, Ends ends) {
    Supplier<Told> lateAnswer = loseAttempt(effect, ends);
    Pause running = next.pause(key);
    var successor = next.send(effect, key);
    running.awaitReached();

    assertThat(lateAnswer.get().verdict()).isEqualTo("IN_PROGRESS");

    assertThat(stage.state(key)).isEqualTo("IN_PROGRESS");
    running.resume();
    assertThat(successor.join().replayed()).isFalse();
    assertThat(stage.effects(key, old, next)).containsExactly(successor.join().receipt());
  }

  @ParameterizedTest
  @CsvSource({"TRANSACTIONAL, APPLIED", "TRANSACTIONAL, REFUSED", "EXTERNAL, REFUSED"})
  void earlierAttemptAnswersWithTheStoredOutcome(Effect effect, Ends ends) {
    Supplier<Told> lateAnswer = loseAttempt(effect, ends);
    Told stored = next.call(effect, key);

    assertThat(lateAnswer.get()).isEqualTo(stored.asReplay());

    assertThat(stage.effects(key, old, next)).containsExactly(stored.receipt());
  }

  @Test
  void fenceThatMeetsALaterOutcomeAnswersWithIt() {
    old.ends = Ends.APPLIED;
    stage.relay.cutNext(Kind.HANDLER_COMMIT, Fault.REQUEST_LOST);
    Cut fence = stage.relay.cutNext(Kind.TRANSITION, Fault.REQUEST_HELD);
    var pending = old.send(Effect.TRANSACTIONAL, key);
    fence.await();
    stage.abandon(key);
    Told stored = next.call(Effect.TRANSACTIONAL, key);

    fence.deliver();

    assertThat(pending.join()).isEqualTo(stored.asReplay());
    assertThat(stage.effects(key)).containsExactly(stored.receipt());
  }

  @Test
  void findingWrittenLateCannotSettleALaterAttempt() {
    old.ends = Ends.APPLIED;
    Pause first = old.pause(key);
    var unused = old.send(Effect.EXTERNAL, key);
    first.awaitReached();
    Operation examined = stage.abandon(key);
    assertThat(stage.findNotApplied(examined)).isTrue();
    Pause second = next.pause(key);
    unused = next.send(Effect.EXTERNAL, key);
    second.awaitReached();
    stage.abandon(key);

    assertThat(stage.findNotApplied(examined)).isFalse();

    assertThat(stage.state(key)).isEqualTo("COMPLETION_UNKNOWN");
    first.resume();
    second.resume();
    old.awaitIdle();
  }

  /** A trigger stops the sweep at its first row, after it has judged both. */
  @Test
  void sweepSparesAnAttemptThatBeganAfterItsJudgement() {
    stage.database.assumeOneServer();
    old.ends = Ends.WITHOUT_EFFECT;
    Pause bystander = old.pause("gate");
    var unused = old.send(Effect.TRANSACTIONAL, "gate");
    bystander.awaitReached();
    Pause judged = old.pause(key);
    var first = old.send(Effect.TRANSACTIONAL, key);
    judged.awaitReached();
    stage.expire("gate");
    stage.expire(key);
    stage.database.execute(
        """
        CREATE FUNCTION pass_gate() RETURNS trigger LANGUAGE plpgsql AS
          'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NEW; END';
        CREATE TRIGGER gate BEFORE UPDATE ON opledger.operation
          FOR EACH ROW WHEN (OLD.key_hash = sha256('gate')) EXECUTE FUNCTION pass_gate()
        """);
    stage.query("SELECT pg_advisory_lock(1)");
    var sweep = CompletableFuture.supplyAsync(() -> stage.storage().housekeeping().sweep(100));
    Waiting.until(
        () ->
            !stage
                .query(
                    """
                    SELECT pid FROM pg_stat_activity
                    WHERE datname = current_database() AND wait_event = 'advisory'
                    """)
                .isEmpty());

    judged.resume();
    assertThat(first.join().verdict()).isEqualTo("ABORTED");
    Pause running = next.pause(key);
    var second = next.send(Effect.TRANSACTIONAL, key);
    running.awaitReached();
    stage.query("SELECT pg_advisory_unlock(1)");

    assertThat(sweep.join()).hasSize(1);
    running.resume();
    assertThat(second.join().verdict()).isEqualTo("OK");
    bystander.resume();
    old.awaitIdle();
  }

  /** Releases a running attempt behind its back. The result lets it end, and gives its answer. */
  private Supplier<Told> loseAttempt(Effect effect, Ends ends) {
    old.ends = ends;
    Pause pause = old.pause(key);
    var pending = old.send(effect, key);
    pause.awaitReached();
    Operation swept = stage.abandon(key);
    if (effect == Effect.EXTERNAL) {
      assertThat(stage.findNotApplied(swept)).isTrue();
    }
    return () -> {
      pause.resume();
      return pending.join();
    };
  }
}
