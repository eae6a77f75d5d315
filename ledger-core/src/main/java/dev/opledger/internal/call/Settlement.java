package dev.opledger.internal.call;

import dev.opledger.AttemptWrapper.Completion;
import dev.opledger.internal.concurrent.Threads;
import dev.opledger.internal.decision.Answer;
import dev.opledger.internal.decision.Facts;
import dev.opledger.internal.decision.Plan;
import dev.opledger.internal.decision.Plan.Write;
import dev.opledger.internal.decision.Plans;
import dev.opledger.internal.decision.Verdict;
import dev.opledger.internal.decision.Verdicts;
import dev.opledger.internal.decision.WriteResult;
import dev.opledger.internal.gate.Lesson;
import dev.opledger.internal.model.Outcome;
import dev.opledger.internal.model.Row;
import dev.opledger.internal.model.State;
import dev.opledger.internal.model.Text;
import dev.opledger.internal.model.TransactionEnd;
import dev.opledger.internal.model.TransactionEnd.Kind;
import dev.opledger.internal.model.Transition;
import dev.opledger.internal.store.Transaction;
import java.util.Objects;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Carries out the {@link Plan} for one ending, and tells the caller the {@link Verdict}. It decides
 * nothing. A write that the database is slow to answer goes on after the caller has been told.
 */
final class Settlement {
  private static final Logger log = LoggerFactory.getLogger(Settlement.class);

  private final OwnedAttempt attempt;
  private final Call call;
  private final Recorder recorder;
  private final SettlementReports reports;
  private final AttemptRun.Services services;
  private final Facts facts;
  private final boolean afterEmptyCompletion;
  private final CompletableFuture<Boolean> decided = new CompletableFuture<>();
  private final CompletableFuture<Completion> completion = new CompletableFuture<>();
  private volatile Plan plan;

  Settlement(OwnedAttempt attempt, AttemptRun.Services services, Facts facts, Plan plan) {
    this(attempt, services, facts, plan, /* afterEmptyCompletion= */ false);
  }

  private Settlement(
      OwnedAttempt attempt,
      AttemptRun.Services services,
      Facts facts,
      Plan plan,
      boolean afterEmptyCompletion) {
    this.services = services;
    this.afterEmptyCompletion = afterEmptyCompletion;
    this.attempt = attempt;
    this.call = attempt.call;
    this.recorder = services.recorder();
    this.reports = services.reports();
    this.facts = facts;
    this.plan = plan;
    call.keepPlaceUntil(decided);
  }

  Plan plan() {
    return plan;
  }

  /** Ends the transaction, which blocks unless the timeout has passed, and goes on to the write. */
  void carryOut() {
    reports.handlerEnded(attempt, facts);
    Transaction transaction = attempt.transaction();
    if (transaction != null) {
      plan = Plans.afterTransaction(facts, plan, end(transaction));
    }
    write();
  }

  private TransactionEnd end(Transaction transaction) {
    try {
      if (plan.write() == Write.COMMIT) {
        return transaction.commit(transition());
      }
      return facts.overdue() ? transaction.abort() : transaction.rollback();
    } catch (RuntimeException | Error e) {
      Threads.passOnLackOfMemory(e);
      log.error(
          "Could not end the transaction of operation={}", attempt.operationId(), Text.redacted(e));
      TransactionEnd cut = transaction.abort();
      return cut.kind() == Kind.ENDED_BY_HANDLER ? cut : TransactionEnd.of(Kind.IN_DOUBT);
    }
  }

  /** The timeout has passed while the transaction is ending, on a pool that may have no limits. */
  void timeOutMeanwhile() {
    Transaction transaction = attempt.transaction();
    if (transaction == null) {
      return;
    }
    if (transaction.abortIfUnopened()) {
      tellAsIf(TransactionEnd.failed("no connection was free to commit"));
    } else {
      long commitAndFenceNanos = 2 * call.settings.databaseTimeout().toNanos();
      call.timers.later(commitAndFenceNanos, () -> tellAsIf(TransactionEnd.of(Kind.IN_DOUBT)));
    }
  }

  private void tellAsIf(TransactionEnd end) {
    tell(Plans.afterTransaction(facts, plan, end), new WriteResult.TooSlow());
  }

  /** Makes the plan's write, unless the commit has. Does not block. */
  void write() {
    Transition transition = transition();
    Outcome outcome = transition.outcome();
    if (plan.write() == Write.COMMIT) {
      conclude(new WriteResult.Written(outcome));
      return;
    }
    Future<?> timer =
        call.timers.after(
            call.settings.databaseTimeout().toNanos(), () -> tell(plan, new WriteResult.TooSlow()));
    Consumer<Runnable> inTime =
        next -> {
          timer.cancel(false);
          next.run();
        };
    if (plan.write() == Write.CONFIRM) {
      recorder.read(transition.identity(), row -> inTime.accept(() -> confirm(row)));
      return;
    }
    call.admission.countUnstored(outcome == null ? 0 : outcome.bodyBytes(), decided);
    recorder.record(
        transition,
        call.submission.traceId(),
        stored -> inTime.accept(() -> conclude(new WriteResult.Written(stored))),
        row -> inTime.accept(() -> judgeUnmatched(transition, row)));
  }

  /** A read that finds the upstream's success is proof of it. One that does not proves nothing. */
  private void confirm(@Nullable Row row) {
    if (row != null && row.isCompletedBy(attempt.token)) {
      conclude(new WriteResult.AlreadyCommitted(row));
    } else {
      plan = Plans.afterNoCompletion();
      write();
    }
  }

  private void judgeUnmatched(Transition transition, @Nullable Row row) {
    if (row == null || !transition.isOutdatedBy(row)) {
      conclude(unmatched(row));
      return;
    }
    reports.emptyCompletion(attempt);
    Facts external = facts.asExternal();
    new Settlement(
            attempt,
            services,
            external,
            Plans.afterEmptyCompletion(external),
            /* afterEmptyCompletion= */ true)
        .write();
    decided.complete(true);
  }

  private WriteResult unmatched(@Nullable Row row) {
    if (row != null && row.hasOutcomeOf(attempt.token)) {
      return new WriteResult.AlreadyCommitted(row);
    }
    long ageNanos = call.timers.nanoTime() - attempt.startNanos;
    return new WriteResult.Lost(
        row,
        row != null && call.submission.matches(row),
        ageNanos > call.settings.retention().toNanos());
  }

  private void conclude(WriteResult result) {
    reports.settled(attempt, facts, plan, result, afterEmptyCompletion);
    tell(plan, result);
    decided.complete(true);
  }

  private void tell(Plan standing, WriteResult result) {
    Verdict verdict = Verdicts.of(facts, standing, result);
    Outcome stored = verdict.stored();
    attempt.leaveGate(Lesson.of(facts, standing, verdict));
    completion.complete(verdict.completion());
    call.tell(verdict.answer(), stored == null ? null : Answer.replay(stored));
  }

  /**
   * Waits until the caller has been told. If that was not by this settlement, as after the timeout
   * or a shutdown, what happened to the attempt is what is known without the write.
   */
  Completion awaitCompletion() {
    call.told.join();
    completion.complete(Verdicts.of(facts, plan, new WriteResult.TooSlow()).completion());
    return completion.join();
  }

  private Transition transition() {
    Outcome outcome = null;
    if (plan.to() == State.COMMITTED || plan.to() == State.REJECTED) {
      Outcome whole = Objects.requireNonNull(facts.report().ending().outcome());
      outcome = facts.fitsStore() ? whole : whole.stripped();
    }
    boolean unknown = plan.to() == State.COMPLETION_UNKNOWN;
    return new Transition(
        call.submission.identity(),
        attempt.token,
        plan.to(),
        outcome,
        plan.to() == State.RELEASED ? "" : facts.report().reference(),
        plan.cause(),
        unknown ? facts.report().ending().upstreamMessage() : "",
        plan.ownerEnded(),
        afterEmptyCompletion);
  }
}
