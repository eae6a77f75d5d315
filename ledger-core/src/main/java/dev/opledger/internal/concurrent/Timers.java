package dev.opledger.internal.concurrent;

import dev.opledger.internal.model.Text;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.ScheduledFuture;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;
import java.util.function.LongSupplier;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** The engine's clock and timers, and its way of going on after a future. Tasks must not block. */
public final class Timers {
  private static final Logger log = LoggerFactory.getLogger(Timers.class);
  private static final long FIRST_PAUSE_NANOS = TimeUnit.MILLISECONDS.toNanos(4);
  private static final int MAX_DOUBLINGS = 6;

  private final LongSupplier clock;
  private final ScheduledExecutorService executor;
  private final ScheduledExecutorService deadlines;

  public Timers(LongSupplier clock, ScheduledExecutorService executor, Workers workers) {
    this.clock = clock;
    this.executor = executor;
    this.deadlines =
        new ScheduledThreadPoolExecutor(0) {
          @Override
          public ScheduledFuture<?> schedule(Runnable task, long delay, TimeUnit unit) {
            return executor.schedule(() -> workers.execute(task), delay, unit);
          }
        };
  }

  static Timers system(Workers workers) {
    ScheduledThreadPoolExecutor executor =
        new ScheduledThreadPoolExecutor(
            1, Threads.named("timer"), new ThreadPoolExecutor.DiscardPolicy());
    executor.setRemoveOnCancelPolicy(true);
    // With a task always due sooner than any call's time limit, setting one never wakes the thread.
    Future<?> unused = executor.scheduleWithFixedDelay(workers::callThread, 1, 1, TimeUnit.SECONDS);
    return new Timers(System::nanoTime, executor, workers);
  }

  public long nanoTime() {
    return clock.getAsLong();
  }

  /** Sets a timer that the caller may cancel. */
  public Future<?> after(long nanos, Runnable task) {
    return executor.schedule(() -> guarded(task), nanos, TimeUnit.NANOSECONDS);
  }

  public void later(long nanos, Runnable task) {
    Future<?> unused = after(nanos, task);
  }

  /** The pause before try number {@code tries + 1}: it doubles up to a quarter of a second. */
  public static long pauseNanos(int tries) {
    long pause = FIRST_PAUSE_NANOS << Math.min(tries, MAX_DOUBLINGS);
    return ThreadLocalRandom.current().nextLong(pause / 2, pause);
  }

  /** Goes on when a future has its value. A future would swallow what {@code next} throws. */
  public static <T> void then(CompletableFuture<T> future, Consumer<T> next) {
    Future<?> unused = future.thenAccept(value -> guarded(() -> next.accept(value)));
  }

  /** Goes on when a future is done, even by cancellation. */
  public static void whenDone(CompletableFuture<?> future, Runnable next) {
    Future<?> unused = future.whenComplete((value, failure) -> guarded(next));
  }

  /** For a deadline whose listeners may be the application's: its tasks run on workers. */
  public ScheduledExecutorService deadlines() {
    return deadlines;
  }

  public void close() {
    executor.shutdownNow();
  }

  private static void guarded(Runnable task) {
    try {
      task.run();
    } catch (RuntimeException | Error e) {
      Threads.passOnLackOfMemory(e);
      log.error("A task of the ledger failed unexpectedly", Text.redacted(e));
    }
  }
}
