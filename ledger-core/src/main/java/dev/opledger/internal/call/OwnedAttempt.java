package dev.opledger.internal.call;

import dev.opledger.Effect;
import dev.opledger.Ledger;
import dev.opledger.RejectedException;
import dev.opledger.internal.concurrent.CurrentAttempt;
import dev.opledger.internal.decision.Answer.Declined;
import dev.opledger.internal.decision.Ending;
import dev.opledger.internal.decision.Facts;
import dev.opledger.internal.decision.Facts.Declaration;
import dev.opledger.internal.decision.Facts.Mode;
import dev.opledger.internal.decision.Facts.Origin;
import dev.opledger.internal.decision.Facts.Report;
import dev.opledger.internal.gate.Lesson;
import dev.opledger.internal.gate.StartGate;
import dev.opledger.internal.model.Claim;
import dev.opledger.internal.model.Identity;
import dev.opledger.internal.model.Outcome;
import dev.opledger.internal.model.Text;
import dev.opledger.internal.model.Token;
import dev.opledger.internal.model.TransactionUse;
import dev.opledger.internal.store.Store;
import dev.opledger.internal.store.Transaction;
import java.util.Objects;
import java.util.Queue;
import java.util.Set;
import java.util.concurrent.Callable;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.Executor;
import java.util.concurrent.ScheduledExecutorService;
import org.jspecify.annotations.Nullable;

/**
 * An attempt whose claim has won, as its handler sees it: what the handler may ask and declare.
 * {@link AttemptRun} runs it. Thread-safe.
 */
public final class OwnedAttempt implements CurrentAttempt.Bindable {
  private static final String HEADER_VERSION = "1";

  /** A task that may throw {@code E}. */
  private interface Task<T extends @Nullable Object, E extends Exception> {
    T run() throws E;
  }

  final Call call;
  final Token token;
  final long startNanos;
  final Steps steps;
  final Queue<Runnable> afterCommit = new ConcurrentLinkedQueue<>();

  private final AttemptRun run;
  private final int number;
  private final Mode mode;
  private final long deadlineNanos;
  private final @Nullable Transaction transaction;
  private final Set<Declaration> declared = ConcurrentHashMap.newKeySet();
  private volatile String reference = "";
  private volatile StartGate.@Nullable Ticket ticket;

  OwnedAttempt(AttemptRun run, Call call, Ownership won, Store store) {
    this.run = run;
    this.call = call;
    this.token = won.token();
    this.number = won.number();
    this.mode = Mode.of(call.submission.policy());
    this.startNanos = call.timers.nanoTime();
    this.deadlineNanos = won.sentNanos() + call.settings.timeout().toNanos();
    this.steps = new Steps(call, token, won.steps());
    this.transaction =
        mode == Mode.TRANSACTIONAL ? store.newTransaction(this::remainingNanos) : null;
  }

  /** Reports the handler's answer. Any thread may call it; only the first call counts. */
  public void end(Ending ending) {
    run.answered(ending);
  }

  /** Reports an exception of one of the handler's callbacks, from that callback's thread. */
  public void fail(Throwable thrown) {
    run.threw(thrown);
  }

  /** Time left until the ledger's timeout; negative after it. */
  public long remainingNanos() {
    return deadlineNanos - call.timers.nanoTime();
  }

  /** Threads for the handler's callbacks that no event of its transport brings. */
  public Executor executor() {
    return call.admission.workers();
  }

  /** For the deadline of the handler's context. */
  public ScheduledExecutorService scheduler() {
    return call.timers.deadlines();
  }

  /** Null unless the attempt is {@code TRANSACTIONAL} in this process. */
  public @Nullable Transaction transaction() {
    return transaction;
  }

  /** Whether its effect stands. It waits for a commit that is under way, but for no handler. */
  public boolean hasCommitted() {
    return run.hasCommitted();
  }

  @Override
  public boolean hasEnded() {
    return run.hasEnded();
  }

  /** What an upstream gives to {@code opledger.complete}, which reads this format. */
  public String completionHeader() {
    Identity identity = call.submission.identity();
    return String.join(
        ":",
        HEADER_VERSION,
        identity.keyHash().hex(),
        identity.caller().hex(),
        Long.toString(token.instance()),
        Long.toString(token.call()),
        Integer.toString(token.sending()),
        Integer.toString(call.settings.maxStoredResponseBytes()),
        identity.method());
  }

  @Override
  public String operationId() {
    return call.submission.identity().id().text();
  }

  @Override
  public Effect effect() {
    return call.submission.policy().effect();
  }

  @Override
  public int number() {
    return number;
  }

  @Override
  public void setOutcomeReference(String reference) {
    this.reference = Text.clean(reference);
  }

  @Override
  public void declareNotApplied() {
    declared.add(Declaration.NOT_APPLIED);
  }

  @Override
  public void declareStepsUndone() {
    declared.add(Declaration.STEPS_UNDONE);
  }

  @Override
  public void keepWritesOnRefusal() {
    declared.add(Declaration.KEEP_WRITES_ON_REFUSAL);
  }

  @Override
  public boolean keepsWritesOnRefusal() {
    return declared.contains(Declaration.KEEP_WRITES_ON_REFUSAL);
  }

  @Override
  public void afterCommit(Runnable callback) {
    afterCommit.add(Objects.requireNonNull(callback, "callback"));
  }

  @Override
  public byte[] step(String name, String input, Ledger.Block block) throws RejectedException {
    if (transaction == null) {
      throw new IllegalStateException("a step runs directly in a TRANSACTIONAL attempt");
    }
    return steps.run(name, input, block, remainingNanos());
  }

  @Override
  public Runnable wrap(Runnable task) {
    return () ->
        runBound(
            () -> {
              task.run();
              return true;
            });
  }

  @Override
  public <T> Callable<T> wrap(Callable<T> task) {
    return () -> runBound(task::call);
  }

  /** The attempt waits only for the outermost of several tasks on one thread. */
  private <T extends @Nullable Object, E extends Exception> T runBound(Task<T, E> task) throws E {
    boolean outermost = !CurrentAttempt.isBoundToThread(this);
    CurrentAttempt.Binding binding = CurrentAttempt.bind(this);
    try {
      return task.run();
    } catch (Exception | Error e) {
      if (outermost && run.isAnsweringTask()) {
        run.threw(e);
      }
      throw e;
    } finally {
      binding.close();
      if (outermost) {
        run.taskReturned();
      }
    }
  }

  /** Whether the running code has this attempt, or one of its steps. */
  boolean isCurrent() {
    if (!(CurrentAttempt.get() instanceof OwnedAttempt current)) {
      return false;
    }
    Claim.Parent parent = current.call.submission.parent();
    return equals(current) || (parent != null && parent.token().equals(token));
  }

  /** Returns why the attempt may not start, or null if it may. */
  @Nullable Declined enter(StartGate gate) {
    StartGate.Ticket given = gate.enter(call.submission.gated(), call.settings.timeout());
    ticket = given;
    return given.refusal();
  }

  void leaveGate(Lesson lesson) {
    StartGate.Ticket held = ticket;
    if (held != null) {
      held.end(lesson);
    }
  }

  /** An external handler that runs out of time is unknown, so it must get nearly all of it. */
  boolean hasLostTooMuchTime() {
    long timeoutNanos = call.settings.timeout().toNanos();
    return mode == Mode.EXTERNAL && remainingNanos() < timeoutNanos - timeoutNanos / 10;
  }

  void withdraw(Declaration declaration) {
    declared.remove(declaration);
  }

  String reference() {
    return reference;
  }

  /** An ending, with what the handler has declared so far. */
  Report report(Ending ending, Origin origin) {
    return new Report(ending, origin, Set.copyOf(declared), reference);
  }

  /** Lets no further step begin, and gathers what decides the attempt. */
  Facts facts(Report report) {
    Outcome outcome = report.ending().outcome();
    return new Facts(
        mode,
        report,
        remainingNanos() <= 0,
        outcome == null || call.settings.canStore(outcome),
        transaction == null ? TransactionUse.UNUSED : transaction.use(),
        steps.close());
  }
}
