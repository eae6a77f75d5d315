package dev.opledger.it.faults;

import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.Effect;
import dev.opledger.fixtures.Relay.Cut;
import dev.opledger.fixtures.Relay.Fault;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.Trip.Kind;
import dev.opledger.fixtures.Waiting;
import dev.opledger.internal.model.State;
import dev.opledger.it.faults.Teller.Ends;
import dev.opledger.it.faults.Teller.Pause;
import dev.opledger.it.faults.Teller.Told;
import java.time.Duration;
import java.time.Instant;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** A claim whose result its call does not hear in time leaves neither an effect nor an unknown. */
@Tag(Slow.TAG)
class AmbiguousClaimTest {
  @AutoClose private final Stage stage = new Stage();

  @ParameterizedTest
  @EnumSource(Effect.class)
  void claimThatArrivesAfterItsCallerWasTurnedAwayStrandsNothing(Effect effect) {
    Teller teller = stage.behindRelay(ledger -> ledger.databaseTimeout(Duration.ofSeconds(2)));
    Cut late = stage.relay.cutNext(Kind.CLAIM, Fault.REQUEST_LATE);
    Runnable endOutage = stage.loseEvery(Kind.CLAIM);

    assertThat(teller.call(effect, "k").verdict()).isEqualTo("LEDGER_UNAVAILABLE");
    endOutage.run();
    teller.awaitIdle();
    late.deliver();

    assertThat(stage.state("k")).isEqualTo("RELEASED");
    assertThat(teller.bank.starts).hasValue(0);
    assertRetryAppliesOnce(effect, teller);
  }

  @Test
  void claimThatWasSweptUnheardIsReleasedAndItsHandlerNeverStarts() {
    Teller teller = stage.behindRelay();
    stage.relay.cutNext(Kind.CLAIM, Fault.REPLY_LOST);
    Cut read = stage.relay.cutNext(Kind.READ, Fault.REQUEST_HELD);
    Cut release = stage.relay.cutNext(Kind.TRANSITION, Fault.REQUEST_HELD);
    var pending = teller.send(Effect.EXTERNAL, "k");
    read.await();
    assertThat(stage.abandon("k").state()).isEqualTo(State.COMPLETION_UNKNOWN);

    read.deliver();
    release.await();
    assertThat(pending).isNotDone();
    release.deliver();

    assertThat(pending.join().verdict()).isEqualTo("LEDGER_UNAVAILABLE");
    assertThat(teller.bank.starts).hasValue(0);
    assertThat(stage.state("k")).isEqualTo("RELEASED");
    assertRetryAppliesOnce(Effect.EXTERNAL, teller);
  }

  @Test
  void claimThatWinsPastItsDeadlineNeverStartsItsHandler() {
    Teller teller = stage.behindRelay(ledger -> ledger.timeout(Duration.ofMillis(100)));
    Cut claim = stage.relay.cutNext(Kind.CLAIM, Fault.REQUEST_HELD);
    var pending = teller.send(Effect.EXTERNAL, "k");
    claim.await();
    Instant deadline = Instant.now().plusMillis(150);
    Waiting.until(() -> Instant.now().isAfter(deadline));

    claim.deliver();

    assertThat(pending.join().verdict()).isEqualTo("LEDGER_UNAVAILABLE");
    assertThat(teller.bank.starts).hasValue(0);
    assertThat(stage.state("k")).isEqualTo("RELEASED");
  }

  /** One call owns two attempts here. Were their tokens equal, the late claim would match both. */
  @Test
  void lateClaimCannotReviveALaterAttemptOfItsOwnCall() {
    Teller teller = stage.behindRelay();
    teller.ends = Ends.WITHOUT_EFFECT;
    stage.relay.cutNext(Kind.CLAIM, Fault.REPLY_LOST);
    Cut read = stage.relay.cutNext(Kind.READ, Fault.REQUEST_HELD);
    Cut late = stage.relay.cutNext(Kind.RECLAIM, Fault.REQUEST_LATE);
    var pending = teller.send(Effect.TRANSACTIONAL, "k");
    read.await();
    stage.abandon("k");
    read.deliver();
    assertThat(pending.join().verdict()).isEqualTo("ABORTED");

    late.deliver();

    assertThat(stage.state("k")).isEqualTo("RELEASED");
  }

  @Test
  void ofTwoClaimsThatBothFoundNoRowOneRuns() {
    Teller slow = stage.behindRelay();
    Teller quick = stage.direct();
    Cut claim = stage.relay.cutNext(Kind.CLAIM, Fault.REQUEST_HELD);
    var duplicate = slow.send(Effect.EXTERNAL, "k");
    claim.await();
    Pause running = quick.pause("k");
    var owner = quick.send(Effect.EXTERNAL, "k");
    running.awaitReached();

    claim.deliver();
    running.resume();

    assertThat(duplicate.join()).isEqualTo(owner.join().asReplay());
    assertThat(stage.effects("k", slow, quick)).containsExactly(owner.join().receipt());
  }

  private void assertRetryAppliesOnce(Effect effect, Teller teller) {
    Told retry = teller.retry(effect, "k");
    assertThat(stage.effects("k", teller)).containsExactly(retry.receipt());
  }
}
