package dev.opledger.jdbc.orderings;

import static dev.opledger.Effect.EXTERNAL;
import static dev.opledger.Effect.TRANSACTIONAL;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowable;

import dev.opledger.Attempt;
import dev.opledger.Codec;
import dev.opledger.Finding;
import dev.opledger.Ledger;
import dev.opledger.Reason;
import dev.opledger.RejectedException;
import dev.opledger.Result;
import dev.opledger.StepException;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Waiting;
import dev.opledger.internal.model.Operation;
import dev.opledger.internal.model.State;
import dev.opledger.internal.store.TransactionResult;
import dev.opledger.jdbc.orderings.SteeredLedger.Run;
import dev.opledger.jdbc.orderings.SteeredStore.Held;
import java.io.IOException;
import java.sql.Connection;
import java.sql.Statement;
import java.util.ArrayList;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** "Charge, then save": an outside effect within a transactional attempt, in every order. */
class StepsTest {
  @AutoClose private static final TestDatabase database = TestDatabase.forStore();

  private final String key = UUID.randomUUID().toString();
  private final List<String> charges = new CopyOnWriteArrayList<>();
  @AutoClose private final SteeredLedger ledger = new SteeredLedger(database);

  @Test
  void retryGetsTheStoredStepAndSavesOneOrder() {
    Result first = run(attempt -> failAfter(charge(attempt)));

    assertThat(reasonOf(first)).isEqualTo(Reason.IN_PROGRESS);
    assertThat(ledger.debits(key)).isZero();
    Result.Applied retry = (Result.Applied) run(this::charge);
    assertThat(charges).containsExactly(step("charge").identity().id().text());
    assertThat(retry.response().orElseThrow()).asString(UTF_8).isEqualTo(charges.get(0));
    assertThat(retry.operationId()).isNotEqualTo(charges.get(0));
    assertThat(ledger.debits(key)).isOne();
  }

  @ParameterizedTest
  @ValueSource(strings = {"REPEATABLE READ", "SERIALIZABLE"})
  void stepDoesNotDisturbAHandlersSnapshot(String isolation) {
    Result result =
        ledger.ledger.runOnce(
            SteeredLedger.command(TRANSACTIONAL, key),
            attempt -> {
              ledger.execute("SET TRANSACTION ISOLATION LEVEL " + isolation);
              ledger.debit(key);
              return charge(attempt);
            });

    assertThat(result).isInstanceOf(Result.Applied.class);
  }

  @Test
  void stepsRefusalIsStoredAndMayBeCaught() {
    Ledger.Block declined =
        step -> {
          charges.add("declined");
          throw new RejectedException("no funds");
        };

    Result first =
        run(
            attempt -> {
              assertThatThrownBy(() -> attempt.step("charge", "10 EUR", declined))
                  .isInstanceOf(RejectedException.class);
              throw new IOException();
            });
    Result second = run(attempt -> attempt.step("charge", "10 EUR", declined));

    assertThat(reasonOf(first)).isEqualTo(Reason.NOT_APPLIED);
    assertThat(second).isEqualTo(new Result.Rejected(second.operationId(), "no funds", false));
    assertThat(charges).hasSize(1);
  }

  @Test
  void unknownStepDoomsItsAttemptAndStartsNoOtherUntilItIsFound() throws Exception {
    Result first =
        run(
            attempt -> {
              assertThatThrownBy(() -> attempt.step("charge", "10 EUR", step -> failAfter(null)))
                  .isInstanceOf(StepException.class);
              assertThatThrownBy(() -> attempt.step("other", "10 EUR", step -> null))
                  .hasMessageContaining("was not run");
              return new byte[0];
            });
    Run second = ledger.call(TRANSACTIONAL, key).succeed();

    assertThat(List.of(first, second.result())).hasOnlyElementsOfType(Result.Unknown.class);
    assertThat(second.started).isFalse();
    assertThat(ledger.debits(key)).isZero();
    ledger.resolve(step("charge"), Finding.applied("in the provider's log"));
    Result third =
        run(
            attempt -> {
              assertThatThrownBy(() -> charge(attempt))
                  .isInstanceOfSatisfying(
                      StepException.class, e -> assertThat(e.isApplied()).isTrue());
              return new byte[0];
            });
    assertThat(third).isInstanceOf(Result.Applied.class);
    assertThat(charges).isEmpty();
  }

  @Test
  void stepThatWasNotAppliedDoomsItsAttemptAndRunsInTheNext() {
    Ledger.Block unreachable =
        step -> {
          step.declareNotApplied();
          throw new IOException();
        };

    Result first =
        run(
            attempt -> {
              assertThatThrownBy(() -> attempt.step("charge", "10 EUR", unreachable))
                  .isInstanceOf(StepException.class);
              return new byte[0];
            });

    assertThat(reasonOf(first)).isEqualTo(Reason.NOT_APPLIED);
    assertThat(run(this::charge)).isInstanceOf(Result.Applied.class);
    assertThat(charges).hasSize(1);
    assertThat(ledger.debits(key)).isOne();
  }

  @Test
  void orderIsNotSavedOverARefundThatTheRetrySkips() {
    run(attempt -> failAfter(chargeAndRefund(attempt)));

    assertThat(run(this::charge)).isInstanceOf(Result.Unknown.class);

    assertThat(ledger.debits(key)).isZero();
    assertThat(ledger.operation(key).state()).isEqualTo(State.RELEASED);
  }

  @Test
  void stepThatWasRenamedDoesNotChargeAgainAndTheOldNameStillFinishes() {
    run(attempt -> failAfter(attempt.step("pay", "10 EUR", step -> new byte[0])));

    assertThat(run(this::charge)).isInstanceOf(Result.Unknown.class);

    assertThat(charges).isEmpty();
    assertThat(ledger.debits(key)).isZero();
    assertThat(run(attempt -> attempt.step("pay", "10 EUR", step -> new byte[0])))
        .isInstanceOf(Result.Applied.class);
  }

  @Test
  void appliedStepsReplayInAnyOrderAndThenANewOneRuns() {
    run(attempt -> failAfter(chargeAndRefund(attempt)));

    Result retry =
        run(
            attempt -> {
              attempt.step("refund", "10 EUR", step -> new byte[0]);
              charge(attempt);
              return attempt.step("mail", "ann", step -> new byte[0]);
            });

    assertThat(retry).isInstanceOf(Result.Applied.class);
    assertThat(charges).hasSize(1);
  }

  @Test
  void refusalAfterAnAppliedStepNeedsTheWordThatItWasUndone() {
    Result silent =
        run(
            attempt -> {
              charge(attempt);
              throw new RejectedException("sold out");
            });
    Result declared =
        run(
            attempt -> {
              chargeAndRefund(attempt);
              attempt.declareStepsUndone();
              throw new RejectedException("sold out");
            });

    assertThat(silent).isInstanceOf(Result.Unknown.class);
    assertThat(declared).isInstanceOf(Result.Rejected.class);
    assertThat(charges).hasSize(1);
  }

  @Test
  void retryThatFailsBeforeTheStepStillDoesNotSayNotApplied() {
    run(attempt -> failAfter(charge(attempt)));

    assertThat(reasonOf(run(attempt -> failAfter(null)))).isEqualTo(Reason.IN_PROGRESS);
  }

  @Test
  void methodThatHasBecomeExternalDoesNotRunOverAnAppliedStep() {
    run(attempt -> failAfter(charge(attempt)));

    Run external = ledger.call(EXTERNAL, key).succeed();

    assertThat(external.result()).isInstanceOf(Result.Unknown.class);
    assertThat(external.started).isFalse();
  }

  @Test
  void stepWhoseClaimArrivesAfterItsParentWasReleasedNeverRuns() {
    Run first = ledger.call(TRANSACTIONAL, key).awaitStart();
    Held claim = ledger.store.holdClaim();
    first.end(this::charge);
    claim.await();

    database.execute(releaseParent());
    claim.pass();

    assertThat(reasonOf(first.result())).isEqualTo(Reason.NOT_APPLIED);
    assertThat(charges).isEmpty();
  }

  @Test
  void stepsClaimWaitsForAReleaseThatHasNotCommittedYet() throws Exception {
    Run first = ledger.call(TRANSACTIONAL, key).awaitStart();
    Held claim = ledger.store.holdClaim();
    first.end(this::charge);
    try (Connection sweep = database.connect();
        Statement statement = sweep.createStatement()) {
      sweep.setAutoCommit(false);
      statement.execute(releaseParent());

      assertThat(claim.send()).isInstanceOf(TransactionResult.RolledBack.class);
      sweep.commit();
    } finally {
      claim.pass();
    }

    first.result();
    assertThat(charges).isEmpty();
  }

  @Test
  void retryStartsNoHandlerWhileAnEarlierAttemptsStepIsRunning() {
    CompletableFuture<byte[]> provider = new CompletableFuture<>();
    Run first = ledger.call(TRANSACTIONAL, key).awaitStart();
    first.end(
        attempt ->
            attempt.step(
                "charge",
                "10 EUR",
                step -> {
                  charges.add("running");
                  return provider.join();
                }));
    Waiting.until(() -> !charges.isEmpty());
    database.execute(releaseParent());

    try (SteeredLedger other = new SteeredLedger(database)) {
      Run retry = other.call(TRANSACTIONAL, key).succeed();

      assertThat(reasonOf(retry.result())).isEqualTo(Reason.IN_PROGRESS);
      assertThat(retry.started).isFalse();
    } finally {
      provider.complete(new byte[0]);
    }
    assertThat(reasonOf(first.result())).isEqualTo(Reason.IN_PROGRESS);
    assertThat(run(this::charge)).isInstanceOf(Result.Applied.class);
    assertThat(charges).hasSize(1);
  }

  @Test
  void stepRunsOnItsParentsAdmissionDuringAShutdown() {
    Run run = ledger.call(TRANSACTIONAL, key).awaitStart();
    new Thread(ledger.engine::close).start();
    Waiting.until(() -> !ledger.engine.isHealthy());

    assertThat(run.end(this::charge).result()).isInstanceOf(Result.Applied.class);
  }

  @Test
  void stepsRunDirectlyInATransactionalAttemptAndEachNameOnce() {
    List<Throwable> refused = new ArrayList<>();
    run(
        attempt -> {
          charge(attempt);
          refused.add(catchThrowable(() -> charge(attempt)));
          refused.add(catchThrowable(() -> attempt.step("a/b", "10 EUR", step -> null)));
          return attempt.step(
              "outer",
              "10 EUR",
              step -> {
                refused.add(catchThrowable(() -> step.step("inner", "10 EUR", inner -> null)));
                refused.add(catchThrowable(() -> attempt.step("beside", "10 EUR", beside -> null)));
                return new byte[0];
              });
        });

    assertThat(refused)
        .hasExactlyElementsOfTypes(
            IllegalStateException.class,
            IllegalArgumentException.class,
            IllegalStateException.class,
            IllegalStateException.class);
  }

  private Result run(Ledger.Block rest) {
    return ledger.call(TRANSACTIONAL, key).end(rest).result();
  }

  private byte[] charge(Attempt attempt) throws RejectedException {
    String id =
        attempt.step(
            "charge",
            "10 EUR",
            Codec.text(),
            step -> {
              charges.add(step.operationId());
              return step.operationId();
            });
    return id.getBytes(UTF_8);
  }

  private byte[] chargeAndRefund(Attempt attempt) throws RejectedException {
    charge(attempt);
    return attempt.step("refund", "10 EUR", step -> new byte[0]);
  }

  private static byte[] failAfter(byte[] unused) throws IOException {
    throw new IOException();
  }

  /** What another instance's sweep writes when it takes the parent's owner for gone. */
  private String releaseParent() {
    return """
        UPDATE opledger.operation
        SET state = 'RELEASED', cause = 'swept', complete_time = now(), expire_time = 'tomorrow'
        WHERE key_hash = sha256('%s') AND parent_method IS NULL
        """
        .formatted(key);
  }

  private Operation step(String name) {
    return ledger.operation(key, "test.Bank/Pay#" + name);
  }

  private static Reason reasonOf(Result result) {
    return ((Result.Retry) result).reason();
  }
}
