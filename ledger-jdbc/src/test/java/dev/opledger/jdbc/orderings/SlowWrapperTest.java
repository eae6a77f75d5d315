package dev.opledger.jdbc.orderings;

import static dev.opledger.jdbc.orderings.SteeredLedger.TIMEOUT;
import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.AttemptWrapper;
import dev.opledger.Effect;
import dev.opledger.Reason;
import dev.opledger.Result;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Waiting;
import dev.opledger.internal.model.State;
import dev.opledger.jdbc.orderings.SteeredLedger.Run;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** A wrapper, such as a rate limiter, that holds the first attempt up before its handler. */
class SlowWrapperTest {
  private static TestDatabase database;

  private final String key = UUID.randomUUID().toString();
  private final AtomicBoolean waiting = new AtomicBoolean();
  private final CompletableFuture<Boolean> permit = new CompletableFuture<>();
  private final AtomicInteger effects = new AtomicInteger();
  private final AttemptWrapper limiter =
      method ->
          (attempt, stages) -> {
            if (!waiting.getAndSet(true)) {
              permit.join();
            }
            stages.runHandler();
          };
  private final SteeredLedger ledger = new SteeredLedger(database, limiter);

  @BeforeAll
  static void createDatabase() {
    database = TestDatabase.create();
  }

  @AfterAll
  static void dropDatabase() {
    database.close();
  }

  @AfterEach
  void closeLedger() {
    permit.complete(true);
    ledger.close();
  }

  @ParameterizedTest
  @EnumSource(Effect.class)
  void handlerNeverStartsAfterItsTimeoutAndLeavesNoUnknown(Effect effect) {
    Run first = heldCall(effect);
    ledger.clock.skip(TIMEOUT);
    Waiting.until(() -> ledger.operation(key).state() != State.IN_PROGRESS);

    Result retry = pay(effect).result();
    permit.complete(true);

    assertNotApplied(first);
    assertThat(retry).isInstanceOf(Result.Applied.class);
    assertThat(effects).hasValue(1);
  }

  @ParameterizedTest
  @EnumSource(Effect.class)
  void norDoesItStartWhileTheTimerIsLate(Effect effect) {
    Run first = heldCall(effect);
    ledger.clock.jump(TIMEOUT);

    permit.complete(true);

    assertNotApplied(first);
    assertThat(effects).hasValue(0);
    assertThat(ledger.operation(key).state()).isEqualTo(State.RELEASED);
  }

  @Test
  void norAfterTheLedgerHasStopped() {
    Run first = heldCall(Effect.EXTERNAL);
    ledger.closeInterrupted();

    permit.complete(true);

    first.result();
    assertThat(effects).hasValue(0);
  }

  private Run heldCall(Effect effect) {
    Run run = pay(effect);
    Waiting.until(waiting::get);
    return run;
  }

  private Run pay(Effect effect) {
    return ledger
        .call(effect, key)
        .end(
            attempt -> {
              effects.incrementAndGet();
              return new byte[] {1};
            });
  }

  private void assertNotApplied(Run run) {
    assertThat(run.result())
        .isInstanceOfSatisfying(
            Result.Retry.class, retry -> assertThat(retry.reason()).isEqualTo(Reason.NOT_APPLIED));
    ledger.awaitIdle();
  }
}
