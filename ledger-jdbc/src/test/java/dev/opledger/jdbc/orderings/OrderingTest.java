package dev.opledger.jdbc.orderings;

import static dev.opledger.Effect.EXTERNAL;
import static dev.opledger.Effect.TRANSACTIONAL;
import static dev.opledger.jdbc.orderings.SteeredLedger.DATABASE_TIMEOUT;
import static dev.opledger.jdbc.orderings.SteeredLedger.TIMEOUT;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.opledger.Finding;
import dev.opledger.Reason;
import dev.opledger.RejectedException;
import dev.opledger.Result;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Waiting;
import dev.opledger.internal.model.State;
import dev.opledger.jdbc.orderings.SteeredLedger.Run;
import dev.opledger.jdbc.orderings.SteeredStore.Held;
import java.util.ArrayList;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;

/** The orderings of a timeout, a late ending, a finding and a shutdown. */
class OrderingTest {
  private static TestDatabase database;

  private final String key = UUID.randomUUID().toString();
  private final SteeredLedger ledger = new SteeredLedger(database);

  @BeforeAll
  static void createDatabase() {
    database = TestDatabase.forStore();
  }

  @AfterAll
  static void dropDatabase() {
    database.close();
  }

  @AfterEach
  void closeLedger() {
    ledger.close();
  }

  @Test
  void lateSuccessSettlesTheUnknownThatTheTimeoutLeft() {
    Run run = overdue();

    run.succeed();

    ledger.awaitState(key, State.COMMITTED);
    assertThat(run.result()).isInstanceOf(Result.Unknown.class);
    assertThat(ledger.call(EXTERNAL, key).result()).isInstanceOf(Result.Applied.class);
  }

  @Test
  void timeoutThatIsOvertakenByTheSuccessChangesNothing() {
    Held unknown = ledger.store.holdWriteOf(State.COMPLETION_UNKNOWN);
    Run run = ledger.call(EXTERNAL, key).awaitStart();
    ledger.clock.skip(TIMEOUT);
    unknown.await();

    assertThat(run.succeed().result()).isInstanceOf(Result.Applied.class);
    unknown.pass();

    ledger.awaitIdle();
    assertThat(ledger.operation(key).state()).isEqualTo(State.COMMITTED);
    assertThat(ledger.contradictions).hasValue(0);
  }

  @Test
  void transactionalSuccessPastTheTimeoutRollsBackEvenBeforeTheTimerFires() {
    Run run = ledger.call(TRANSACTIONAL, key).awaitStart();
    ledger.clock.jump(TIMEOUT);

    assertThat(reasonOf(run.succeed())).isEqualTo(Reason.NOT_APPLIED);

    assertThat(ledger.operation(key).state()).isEqualTo(State.RELEASED);
    assertThat(ledger.debits(key)).isZero();
  }

  @Test
  void retryRunsWhileTheTimedOutTransactionalHandlerIsStillGoing() {
    Run first = ledger.call(TRANSACTIONAL, key).awaitStart();
    ledger.clock.skip(TIMEOUT);
    ledger.awaitState(key, State.RELEASED);

    assertThat(ledger.call(TRANSACTIONAL, key).succeed().result())
        .isInstanceOf(Result.Applied.class);

    assertThat(reasonOf(first.succeed())).isEqualTo(Reason.NOT_APPLIED);
    assertThat(ledger.debits(key)).isOne();
  }

  @Test
  void notAppliedIsRefusedUntilTheOverdueOwnerCanNoLongerAct() throws Exception {
    overdue();

    assertThatThrownBy(() -> ledger.resolve(key, Finding.notApplied("no trace")))
        .hasMessageContaining("may still act");
    ledger.age(key);
    ledger.resolve(key, Finding.notApplied("no trace"));

    assertThat(ledger.operation(key).state()).isEqualTo(State.RELEASED);
  }

  @Test
  void findingThatOvertakesALateRefusalStandsAndIsReportedAsContradicted() throws Exception {
    Held refusal = ledger.store.holdWriteOf(State.REJECTED);
    overdue()
        .end(
            attempt -> {
              throw new RejectedException("no");
            });
    refusal.await();

    ledger.resolve(key, Finding.applied("in the provider's log"));
    refusal.pass();

    Waiting.until(() -> ledger.contradictions.get() == 1);
    assertThat(ledger.operation(key).state()).isEqualTo(State.COMMITTED);
  }

  @Test
  void lateSuccessLeavesTheNextAttemptAlone() throws Exception {
    Run first = overdue();
    ledger.age(key);
    ledger.resolve(key, Finding.notApplied("no trace"));
    ledger.call(EXTERNAL, key).awaitStart();

    first.succeed();

    Waiting.until(() -> ledger.contradictions.get() == 1);
    assertThat(ledger.operation(key).state()).isEqualTo(State.IN_PROGRESS);
    assertThat(ledger.operation(key).attempt()).isEqualTo(2);
  }

  @Test
  void claimThatArrivesAfterItsCallerWasTurnedAwayIsReleasedUnrun() {
    Held claim = ledger.store.holdClaim();
    Run run = ledger.call(EXTERNAL, key);
    claim.await();

    ledger.clock.skip(DATABASE_TIMEOUT);
    assertThat(reasonOf(run)).isEqualTo(Reason.LEDGER_UNAVAILABLE);
    claim.pass();

    ledger.awaitState(key, State.RELEASED);
    assertThat(run.started).isFalse();
  }

  @Test
  void callRunsUnderItsFirstSendingWhenThatOvertakesTheSecond() {
    Held first = ledger.store.holdClaim();
    Held second = ledger.store.holdClaim();
    Run run = ledger.call(EXTERNAL, key).succeed();
    first.fail();
    second.await();

    first.send();
    second.pass();

    assertThat(run.result()).isInstanceOf(Result.Applied.class);
    assertThat(ledger.operation(key).token().sending()).isOne();
  }

  @Test
  void shutdownWaitsForAnOutcomeThatHasToBeSentAgain() {
    Held lost = ledger.store.holdWriteOf(State.COMMITTED);
    Held again = ledger.store.holdWriteOf(State.COMMITTED);
    Run run = ledger.call(EXTERNAL, key).awaitStart();
    CompletableFuture<Void> closed = beginClosing();

    run.succeed();
    lost.fail();
    again.await();
    assertThat(closed).isNotDone();
    again.pass();

    closed.join();
    assertThat(run.result()).isInstanceOf(Result.Applied.class);
    assertThat(ledger.operation(key).state()).isEqualTo(State.COMMITTED);
  }

  @Test
  void shutdownResolvesAnAmbiguousClaimAndTakesNoNewOne() {
    Held claim = ledger.store.holdClaim();
    Run run = ledger.call(EXTERNAL, key).succeed();
    claim.send();
    CompletableFuture<Void> closed = beginClosing();

    assertThat(reasonOf(ledger.call(EXTERNAL, key + "-2"))).isEqualTo(Reason.LEDGER_UNAVAILABLE);
    claim.fail();

    closed.join();
    assertThat(run.result()).isInstanceOf(Result.Applied.class);
    assertThat(ledger.operation(key).state()).isEqualTo(State.COMMITTED);
  }

  @Test
  void lateSuccessOverturnsNotAppliedIfNobodyHasClaimedSince() throws Exception {
    Run first = overdue();
    ledger.age(key);
    ledger.resolve(key, Finding.notApplied("no trace"));

    first.succeed();

    Waiting.until(() -> ledger.contradictions.get() == 1);
    assertThat(ledger.operation(key).state()).isEqualTo(State.COMMITTED);
    Run retry = ledger.call(EXTERNAL, key);
    assertThat(retry.result()).isInstanceOf(Result.Applied.class);
    assertThat(retry.started).isFalse();
  }

  @Test
  void handlersPastTheirTimeoutStillCountAgainstTheLimitOnCalls() {
    List<Run> stuck = new ArrayList<>();
    for (int i = 0; i < 16; i++) {
      stuck.add(ledger.call(EXTERNAL, key + i).awaitStart());
      ledger.clock.skip(TIMEOUT);
      ledger.awaitIdle();
    }

    assertThat(ledger.call(EXTERNAL, key).succeed().result())
        .isInstanceOfSatisfying(
            Result.Retry.class, retry -> assertThat(retry.reason()).isEqualTo(Reason.OVERLOADED));

    stuck.forEach(run -> run.succeed().result());
    ledger.awaitIdle();
    assertThat(ledger.call(EXTERNAL, key).succeed().result()).isInstanceOf(Result.Applied.class);
  }

  @Test
  void shutdownWaitsForALateResultThatArrivesDuringIt() {
    Run late = overdue();
    Run running = ledger.call(EXTERNAL, key + "-2").awaitStart();
    CompletableFuture<Void> closed = beginClosing();
    Held lost = ledger.store.holdWriteOf(State.COMMITTED);
    late.succeed();
    lost.await();

    running.succeed().result();
    Waiting.until(() -> ledger.engine.callsInFlight() <= 1);
    assertThat(ledger.engine.callsInFlight()).isOne();
    lost.fail();

    closed.join();
    assertThat(ledger.operation(key).state()).isEqualTo(State.COMMITTED);
  }

  @Test
  void interruptedShutdownAnswersTheCallsThatAreLeft() {
    Run running = ledger.call(EXTERNAL, key).awaitStart();
    Held claim = ledger.store.holdClaim();
    Run claiming = ledger.call(EXTERNAL, key + "-2");
    claim.await();

    ledger.closeInterrupted();

    assertThat(running.succeed().result()).isInstanceOf(Result.Unknown.class);
    assertThat(reasonOf(claiming)).isEqualTo(Reason.LEDGER_UNAVAILABLE);
    assertThat(claiming.started).isFalse();
  }

  /** An external call whose timeout has passed, and whose handler is still going. */
  private Run overdue() {
    Run run = ledger.call(EXTERNAL, key).awaitStart();
    ledger.clock.skip(TIMEOUT);
    ledger.awaitState(key, State.COMPLETION_UNKNOWN);
    ledger.awaitIdle();
    return run;
  }

  private CompletableFuture<Void> beginClosing() {
    var closed = CompletableFuture.runAsync(ledger.engine::close, task -> new Thread(task).start());
    Waiting.until(() -> !ledger.engine.isHealthy());
    return closed;
  }

  private static Reason reasonOf(Run run) {
    return ((Result.Retry) run.result()).reason();
  }
}
