package dev.opledger.internal.call;

import dev.opledger.AttemptWrapper;
import dev.opledger.AttemptWrapper.Completion;
import dev.opledger.Reason;
import dev.opledger.internal.concurrent.CurrentAttempt;
import dev.opledger.internal.concurrent.Threads;
import dev.opledger.internal.concurrent.Timers;
import dev.opledger.internal.decision.Answer;
import dev.opledger.internal.decision.Answer.Declined;
import dev.opledger.internal.decision.Ending;
import dev.opledger.internal.decision.Ending.Kind;
import dev.opledger.internal.decision.Facts;
import dev.opledger.internal.decision.Facts.Declaration;
import dev.opledger.internal.decision.Facts.Origin;
import dev.opledger.internal.decision.Facts.Report;
import dev.opledger.internal.decision.Plans;
import dev.opledger.internal.gate.StartGate;
import dev.opledger.internal.model.Text;
import dev.opledger.internal.store.Store;
import dev.opledger.internal.store.Transaction;
import java.util.List;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Runs one attempt on its handler's thread, inside the application's wrappers, and has a {@link
 * Settlement} carry out whatever comes first: the handler's ending or the timeout. Thread-safe.
 *
 * <p>An attempt with no transaction here is settled as soon as it has an ending. One with a
 * transaction waits until the handler is <i>over</i>: it has an ending, and both its first callback
 * and the task that gave the ending have returned. Until then an exception replaces an answer.
 */
public final class AttemptRun {
  private static final Logger log = LoggerFactory.getLogger(AttemptRun.class);
  private static final Ending TOO_LATE =
      Ending.of(Kind.NEVER_STARTED, "the handler did not start in time");

  /** It only ever moves down this list. */
  private enum Phase {
    BEFORE_HANDLER,
    IN_CALLBACK,
    /** The handler's first callback has returned, and its work may be going on elsewhere. */
    AFTER_CALLBACK,
    /** The timeout has made the operation unknown, which the handler's ending can still settle. */
    AWAITING_LATE_RESULT,
    SETTLING
  }

  private final Call call;
  private final Hooks hooks;
  private final Services services;
  private final OwnedAttempt attempt;
  private final @Nullable Transaction transaction;

  /** Done when the ending can no longer change but by a wrapper, or at the timeout. */
  private final CompletableFuture<Boolean> over = new CompletableFuture<>();

  /** Done when all the application's code has run, or at the timeout. */
  private final CompletableFuture<Boolean> finished = new CompletableFuture<>();

  private final CompletableFuture<Boolean> threadLeft = new CompletableFuture<>();

  // Written under this object's lock.
  private Phase phase = Phase.BEFORE_HANDLER;
  private volatile @Nullable Report report;
  private volatile @Nullable Thread answeringThread;
  private volatile @Nullable Settlement settlement;

  /** What all the attempts of one engine use. */
  public record Services(
      Store store, Recorder recorder, SettlementReports reports, Hooks hooks, StartGate gate) {}

  AttemptRun(Services services, Call call, Ownership won) {
    this.call = call;
    this.hooks = services.hooks();
    this.services = services;
    this.attempt = new OwnedAttempt(this, call, won, services.store());
    this.transaction = attempt.transaction();
    call.keepPlaceUntil(finished);
  }

  /** Hands the attempt to its handler's thread. Does not block. */
  void start() {
    Declined veto = attempt.steps.facts().vetoStart(transaction != null);
    if (veto == null) {
      veto = attempt.enter(services.gate());
    }
    if (veto != null) {
      giveUp(veto);
    } else if (!call.giveTurn(() -> call.submission.handler().runInContext(this::run))) {
      giveUp(Answer.sendAgain());
    }
  }

  /** Releases the claim in place of {@link #start}. Does not block. */
  void giveUp(Declined why) {
    Facts facts = attempt.facts(bare(TOO_LATE, Origin.DURING_CALLBACK));
    new Settlement(attempt, services, facts, Plans.beforeStart(why)).write();
    finished.complete(true);
  }

  private void run() {
    if (attempt.remainingNanos() > 0 && attempt.hasLostTooMuchTime()) {
      giveUp(new Declined(Reason.NOT_APPLIED, "the claim took more than a tenth of the timeout"));
      return;
    }
    if (attempt.remainingNanos() <= 0 || !call.tryStartAttempt()) {
      giveUp(new Declined(Reason.LEDGER_UNAVAILABLE, "the claim took too long"));
      return;
    }
    Future<?> timer = call.timers.after(attempt.remainingNanos(), this::timeOut);
    Timers.whenDone(finished, () -> timer.cancel(false));
    try {
      try (CurrentAttempt.Binding unused = CurrentAttempt.bind(attempt)) {
        runWrapped(hooks.wrappers());
      }
      if (over.isDone()) {
        finish();
      } else {
        Timers.whenDone(over, this::finishElsewhere);
      }
    } finally {
      threadLeft.complete(true);
    }
  }

  private void runWrapped(List<AttemptWrapper> wrappers) {
    try {
      if (wrappers.isEmpty()) {
        runHandler();
        return;
      }
      AttemptWrapper outermost = wrappers.get(0);
      List<AttemptWrapper> inner = wrappers.subList(1, wrappers.size());
      if (outermost.wraps(attempt)) {
        String method = call.submission.identity().method();
        Hooks.runWrapper(
            outermost.prepare(method), attempt, () -> runUntilOver(inner), this::settleAndWait);
      } else {
        runWrapped(inner);
      }
    } catch (Exception | Error e) {
      threw(e);
    } finally {
      taskReturned();
    }
  }

  /** What a wrapper waits for. True if the handler wants its writes to stand. */
  private boolean runUntilOver(List<AttemptWrapper> inner) {
    runWrapped(inner);
    over.join();
    Report said = report;
    return said != null && said.keepsWrites();
  }

  private void runHandler() throws Exception {
    // The wrappers may have taken so long that the attempt has been given up.
    if (attempt.remainingNanos() <= 0
        || call.told.isDone()
        || !advance(Phase.BEFORE_HANDLER, Phase.IN_CALLBACK)) {
      answered(TOO_LATE);
      return;
    }
    call.submission.handler().start(attempt);
    advance(Phase.IN_CALLBACK, Phase.AFTER_CALLBACK);
  }

  private synchronized boolean advance(Phase from, Phase to) {
    boolean isAtStart = phase == from;
    if (isAtStart) {
      phase = to;
    }
    return isAtStart;
  }

  /** Takes the handler's answer, on any thread. Only the first counts. */
  void answered(Ending ending) {
    synchronized (this) {
      if (report != null) {
        return;
      }
      take(ending);
    }
    goOn();
  }

  /** Takes an exception of the handler or of a wrapper, on the thread that threw it. */
  void threw(Throwable thrown) {
    Threads.passOnLackOfMemory(thrown);
    if (!isOpenToException()) {
      log.warn(
          "The handler of operation={} threw after its answer",
          attempt.operationId(),
          Text.redacted(thrown));
      hooks.report(attempt, thrown);
      return;
    }
    // This runs the application's code, so the lock is not held.
    Ending ending = call.submission.handler().endingOf(thrown).asThrown();
    if (ending.kind() != Kind.FINAL_REFUSAL && !(ending.isRefusal() && transaction == null)) {
      hooks.report(attempt, thrown);
    }
    synchronized (this) {
      if (!isOpenToException()) {
        return;
      }
      if (report != null) {
        // What failed may be the flush of the very writes that were to be kept.
        attempt.withdraw(Declaration.KEEP_WRITES_ON_REFUSAL);
      }
      boolean noEffect = phase == Phase.BEFORE_HANDLER && !ending.isRefusal();
      String wrapperThrew = "a wrapper threw " + thrown.getClass().getName();
      take(noEffect ? ending.takenFor(Kind.NOT_APPLIED, wrapperThrew) : ending);
    }
    goOn();
  }

  /** Of several exceptions the first counts, unless it asks for a commit. */
  private boolean isOpenToException() {
    Report said = report;
    return said == null
        || (transaction != null
            && settlement == null
            && (!said.ending().threw() || said.keepsWrites()));
  }

  private void take(Ending ending) {
    Report earlier = report;
    boolean withoutAttempt =
        !attempt.isCurrent() || (earlier != null && earlier.origin() == Origin.WITHOUT_ATTEMPT);
    report = attempt.report(ending, withoutAttempt ? Origin.WITHOUT_ATTEMPT : originByPhase());
    if (earlier == null && transaction != null && CurrentAttempt.isBoundToThread(attempt)) {
      answeringThread = Thread.currentThread();
    }
  }

  private Origin originByPhase() {
    return phase.compareTo(Phase.AFTER_CALLBACK) < 0
        ? Origin.DURING_CALLBACK
        : Origin.AFTER_CALLBACK;
  }

  /** Goes on after an ending. The thread may be some library's event loop, so nothing blocks. */
  private void goOn() {
    if (transaction == null || isAwaitingLateResult()) {
      settle();
    }
    if (answeringThread == null) {
      over.complete(true);
    }
  }

  private synchronized boolean isAwaitingLateResult() {
    return phase == Phase.AWAITING_LATE_RESULT;
  }

  boolean isAnsweringTask() {
    return answeringThread == Thread.currentThread();
  }

  /** A callback, or a task under {@code Attempt.wrap}, has returned on this thread. */
  void taskReturned() {
    if (isAnsweringTask()) {
      answeringThread = null;
      over.complete(true);
    }
  }

  private void timeOut() {
    call.admission.countOverdueThread(call.submission, threadLeft);
    Settlement timedOut = beginTimingOut();
    if (timedOut != null) {
      timedOut.carryOut();
    } else if (!call.told.isDone()) {
      Objects.requireNonNull(settlement).timeOutMeanwhile();
    }
    over.complete(true);
    finished.complete(true);
  }

  /** Null if the attempt is being settled by its ending. */
  private synchronized @Nullable Settlement beginTimingOut() {
    if (phase == Phase.SETTLING) {
      return null;
    }
    Report said = report;
    Ending ending = phase == Phase.BEFORE_HANDLER ? TOO_LATE : Ending.TIMED_OUT;
    Settlement begun = beginSettling(bare(ending, said == null ? originByPhase() : said.origin()));
    phase = begun.plan().awaitsLateResult() ? Phase.AWAITING_LATE_RESULT : Phase.SETTLING;
    return begun;
  }

  /** Settles the attempt by its ending, unless that is done. Blocks while a transaction ends. */
  private void settle() {
    Settlement begun;
    synchronized (this) {
      Report said = report;
      if (said == null || phase == Phase.SETTLING) {
        return;
      }
      begun = beginSettling(said);
      phase = Phase.SETTLING;
    }
    begun.carryOut();
  }

  private Settlement beginSettling(Report said) {
    Facts facts = attempt.facts(said);
    Settlement begun = new Settlement(attempt, services, facts, Plans.forEnding(facts));
    settlement = begun;
    return begun;
  }

  private Completion settleAndWait() {
    // Code that the commit reaches, such as a log's appender, must not wait for that commit.
    try (CurrentAttempt.Binding unused = CurrentAttempt.bind(null)) {
      settle();
    }
    return Objects.requireNonNull(settlement).awaitCompletion();
  }

  /** The handler is over, on a thread that must not block. */
  private void finishElsewhere() {
    if (transaction == null && attempt.afterCommit.isEmpty()) {
      finished.complete(true);
    } else {
      call.admission.workers().execute(() -> call.submission.handler().runInContext(this::finish));
    }
  }

  private void finish() {
    try {
      settle();
      if (transaction != null) {
        transaction.close();
      }
      Report said = report;
      if (!attempt.afterCommit.isEmpty()
          && said != null
          && said.ending().isSuccess()
          && settleAndWait() == Completion.APPLIED) {
        hooks.runAfterCommit(attempt);
      }
    } finally {
      finished.complete(true);
    }
  }

  /** Whether the handler has ended, and the attempt is being settled by that or by its timeout. */
  boolean hasEnded() {
    return report != null && settlement != null;
  }

  /** Whether its effect stands. It waits for a commit that is under way, but for no handler. */
  boolean hasCommitted() {
    Settlement begun = settlement;
    return begun != null && begun.awaitCompletion() == Completion.APPLIED;
  }

  /** The report of an ending that the handler did not give, and so made no declaration about. */
  private Report bare(Ending ending, Origin origin) {
    return new Report(ending, origin, Set.of(), attempt.reference());
  }
}
