package dev.opledger.internal;

import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** The engine's one timer thread, and its way of going on after a future. Tasks must not block. */
final class Timers {
  private static final Logger log = LoggerFactory.getLogger(Timers.class);
  private static final long FIRST_PAUSE_NANOS = TimeUnit.MILLISECONDS.toNanos(4);
  private static final int MAX_DOUBLINGS = 6;

  private final ScheduledThreadPoolExecutor executor =
      new ScheduledThreadPoolExecutor(
          1, Threads.named("timer"), new ThreadPoolExecutor.DiscardPolicy());

  Timers() {
    executor.setRemoveOnCancelPolicy(true);
    // With a task always due sooner than any call's time limit, setting one never wakes the thread.
    Future<?> unused = executor.scheduleWithFixedDelay(() -> {}, 1, 1, TimeUnit.SECONDS);
  }

  /** Sets a timer that the caller may cancel. */
  Future<?> after(long nanos, Runnable task) {
    return executor.schedule(() -> guarded(task), nanos, TimeUnit.NANOSECONDS);
  }

  void later(long nanos, Runnable task) {
    Future<?> unused = after(nanos, task);
  }

  /** The pause before try number {@code tries + 1}: it doubles up to a quarter of a second. */
  static long pauseNanos(int tries) {
    long pause = FIRST_PAUSE_NANOS << Math.min(tries, MAX_DOUBLINGS);
    return ThreadLocalRandom.current().nextLong(pause / 2, pause);
  }

  /** Goes on when a future has its value. A future would swallow what {@code next} throws. */
  static <T> void then(CompletableFuture<T> future, Consumer<T> next) {
    Future<?> unused = future.thenAccept(value -> guarded(() -> next.accept(value)));
  }

  /** Goes on when a future is done, even by cancellation. */
  static void whenDone(CompletableFuture<?> future, Runnable next) {
    Future<?> unused = future.whenComplete((value, failure) -> guarded(next));
  }

  ScheduledExecutorService executor() {
    return executor;
  }

  void close() {
    executor.shutdownNow();
  }

  private static void guarded(Runnable task) {
    try {
      task.run();
    } catch (RuntimeException | Error e) {
      log.error("A step of a call failed unexpectedly", Text.redacted(e));
    }
  }
}
