package dev.opledger.internal;

import dev.opledger.Attempt;
import dev.opledger.Effect;
import dev.opledger.Reason;
import java.util.concurrent.Callable;
import java.util.concurrent.Future;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.atomic.AtomicBoolean;
import org.jspecify.annotations.Nullable;

/**
 * An attempt whose claim has won: starts the handler under the ledger's timeout, and hands whatever
 * comes first, its ending or the timeout, to the {@link Conclusion}.
 */
public final class OwnedAttempt implements Attempt {
  private static final ThreadLocal<@Nullable OwnedAttempt> CURRENT = new ThreadLocal<>();

  private final Engine engine;
  private final Call call;
  private final Conclusion conclusion;
  private final long deadlineNanos;
  private final @Nullable Transaction transaction;
  private final AtomicBoolean ended = new AtomicBoolean();

  private volatile @Nullable Thread handlerThread;
  private volatile @Nullable Future<?> timeout;
  private volatile String reference = "";
  private volatile boolean declaredNotApplied;

  OwnedAttempt(Engine engine, Call call, Flights.Flight flight, Token token, long deadlineNanos) {
    this.engine = engine;
    this.call = call;
    this.conclusion = new Conclusion(engine, call, flight, token);
    this.deadlineNanos = deadlineNanos;
    this.transaction =
        call.submission.effect() == Effect.TRANSACTIONAL
            ? engine.store().newTransaction(deadlineNanos)
            : null;
  }

  public static OwnedAttempt current() {
    OwnedAttempt attempt = CURRENT.get();
    if (attempt == null) {
      throw new IllegalStateException(
          "no attempt is bound to this thread: the call had no idempotency key, or the work moved"
              + " to another thread without Attempt.wrap");
    }
    return attempt;
  }

  public static boolean isActive() {
    return CURRENT.get() != null;
  }

  void start() {
    try {
      call.submission.executor().execute(this::runHandler);
    } catch (RejectedExecutionException e) {
      giveUp(new Answer.Declined(Reason.OVERLOADED, "no thread is free to run the handler"));
    }
  }

  /** Releases the claim in place of {@link #start}. */
  void giveUp(Answer answer) {
    conclusion.neverStarted(answer);
  }

  private void runHandler() {
    if (call.answer.isDone() || remainingNanos() <= 0) {
      giveUp(new Answer.Declined(Reason.LEDGER_UNAVAILABLE, "the claim took too long"));
      return;
    }
    timeout = engine.timers().after(remainingNanos(), this::timeOut);
    handlerThread = Thread.currentThread();
    try {
      wrap(() -> call.submission.handler().start(this)).run();
    } catch (RuntimeException | Error e) {
      end(Ending.threw(e));
      throw e;
    } finally {
      handlerThread = null;
    }
  }

  /** Reports how the handler ended. Any thread may call it; only the first call counts. */
  public void end(Ending said) {
    if (!ended.compareAndSet(false, true)) {
      return;
    }
    boolean succeeded = said instanceof Ending.Definite definite && definite.outcome().isSuccess();
    Ending ending =
        declaredNotApplied && !succeeded
            ? new Ending.NoEffect("the handler declared that it was not applied")
            : said;
    Transaction open = transaction;
    if (open == null) {
      stopTimer();
      conclusion.external(ending, reference, remainingNanos() <= 0);
    } else if (remainingNanos() <= 0) {
      stopTimer();
      conclusion.aborted(open, Conclusion.TIMED_OUT);
    } else if (Thread.currentThread() == handlerThread) {
      conclude(open, ending);
    } else {
      // Committing blocks, and the thread that answers may be some library's event loop.
      try {
        engine.handlerExecutor().execute(() -> conclude(open, ending));
      } catch (RejectedExecutionException e) {
        stopTimer();
        conclusion.aborted(open, "no thread was free to commit");
      }
    }
  }

  /** The timer runs on meanwhile, because the application's pool may have no limits of its own. */
  private void conclude(Transaction open, Ending ending) {
    conclusion.transactional(open, ending, reference);
    stopTimer();
  }

  private void stopTimer() {
    Future<?> timer = timeout;
    if (timer != null) {
      timer.cancel(false);
    }
  }

  private void timeOut() {
    if (transaction == null) {
      // The handler's late result is still wanted, so the attempt does not end here.
      if (!ended.get()) {
        conclusion.overdue(reference);
      }
    } else if (ended.compareAndSet(false, true)) {
      conclusion.aborted(transaction, Conclusion.TIMED_OUT);
    } else {
      conclusion.stuck(transaction);
    }
  }

  /** Time left until the ledger's timeout; negative after it. */
  public long remainingNanos() {
    return deadlineNanos - System.nanoTime();
  }

  /** Null unless the attempt is {@code TRANSACTIONAL}. */
  public @Nullable Transaction transaction() {
    return transaction;
  }

  @Override
  public String operationId() {
    return call.submission.identity().id().text();
  }

  @Override
  public void setOutcomeReference(String reference) {
    if (!ended.get()) {
      this.reference = Text.clean(reference);
    }
  }

  @Override
  public void declareNotApplied() {
    declaredNotApplied = true;
  }

  @Override
  public Runnable wrap(Runnable task) {
    return () -> {
      OwnedAttempt outer = bind(this);
      try {
        task.run();
      } finally {
        bind(outer);
      }
    };
  }

  @Override
  public <T> Callable<T> wrap(Callable<T> task) {
    return () -> {
      OwnedAttempt outer = bind(this);
      try {
        return task.call();
      } finally {
        bind(outer);
      }
    };
  }

  private static @Nullable OwnedAttempt bind(@Nullable OwnedAttempt attempt) {
    OwnedAttempt outer = CURRENT.get();
    CURRENT.set(attempt);
    return outer;
  }
}
