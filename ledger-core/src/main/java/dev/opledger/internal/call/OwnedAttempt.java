package dev.opledger.internal.call;

import dev.opledger.Attempt;
import dev.opledger.Effect;
import dev.opledger.Ledger;
import dev.opledger.RejectedException;
import dev.opledger.internal.concurrent.CurrentAttempt;
import dev.opledger.internal.model.Identity;
import dev.opledger.internal.model.Text;
import dev.opledger.internal.model.Token;
import dev.opledger.internal.store.Transaction;
import java.util.Objects;
import java.util.Queue;
import java.util.concurrent.Callable;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.Executor;
import java.util.concurrent.ScheduledExecutorService;
import org.jspecify.annotations.Nullable;

/**
 * An attempt whose claim has won, as its handler sees it: what the handler may ask and declare.
 * {@link AttemptRun} runs it. Thread-safe.
 */
public final class OwnedAttempt implements Attempt {
  private static final String HEADER_VERSION = "1";

  private final AttemptRun run;
  private final Call call;
  private final Settlement settlement;
  private final int number;
  private final Queue<Runnable> afterCommit = new ConcurrentLinkedQueue<>();

  private volatile String reference = "";
  private volatile boolean declaredNotApplied;

  OwnedAttempt(AttemptRun run, Settlement settlement, int number) {
    this.run = run;
    this.call = settlement.call;
    this.settlement = settlement;
    this.number = number;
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
    return run.remainingNanos();
  }

  /** Threads that may run the handler's code. */
  public Executor executor() {
    return call.admission.workers();
  }

  /** For the deadline of the handler's context. */
  public ScheduledExecutorService scheduler() {
    return call.timers.deadlines();
  }

  /** Null unless the attempt is {@code TRANSACTIONAL} in this process. */
  public @Nullable Transaction transaction() {
    return settlement.transaction();
  }

  /** What an upstream gives to {@code opledger.complete}, which reads this format. */
  public String completionHeader() {
    Identity identity = call.submission.identity();
    Token token = settlement.token;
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
    return call.submission.terms().effect();
  }

  @Override
  public int number() {
    return number;
  }

  @Override
  public void setOutcomeReference(String reference) {
    if (!run.isAnswered()) {
      this.reference = Text.clean(reference);
    }
  }

  String reference() {
    return reference;
  }

  @Override
  public void declareNotApplied() {
    declaredNotApplied = true;
  }

  /** What an ending means after what the handler has declared. */
  Ending asDeclared(Ending ending) {
    return declaredNotApplied && !ending.isSuccess()
        ? new Ending.NoEffect("the handler declared that it was not applied")
        : ending;
  }

  @Override
  public void afterCommit(Runnable callback) {
    afterCommit.add(Objects.requireNonNull(callback, "callback"));
  }

  Queue<Runnable> afterCommitCallbacks() {
    return afterCommit;
  }

  @Override
  public byte[] step(String name, String input, Ledger.Block block) throws RejectedException {
    if (transaction() == null) {
      throw new IllegalStateException("a step runs directly in a TRANSACTIONAL attempt");
    }
    return settlement.steps.run(name, block, remainingNanos());
  }

  @Override
  public void declareStepsUndone() {
    if (!run.isAnswered()) {
      settlement.steps.declareUndone();
    }
  }

  @Override
  public Runnable wrap(Runnable task) {
    return () -> {
      Attempt outer = CurrentAttempt.bind(this);
      try {
        task.run();
      } catch (RuntimeException | Error e) {
        taskThrew(outer, e);
        throw e;
      } finally {
        taskReturned(outer);
      }
    };
  }

  @Override
  public <T> Callable<T> wrap(Callable<T> task) {
    return () -> {
      Attempt outer = CurrentAttempt.bind(this);
      try {
        return task.call();
      } catch (Exception | Error e) {
        taskThrew(outer, e);
        throw e;
      } finally {
        taskReturned(outer);
      }
    };
  }

  private void taskThrew(@Nullable Attempt outer, Throwable thrown) {
    if (!equals(outer) && run.isAnsweringTask()) {
      run.threw(thrown);
    }
  }

  private void taskReturned(@Nullable Attempt outer) {
    CurrentAttempt.bind(outer);
    if (!equals(outer)) {
      run.taskReturned();
    }
  }
}
