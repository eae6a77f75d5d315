package dev.opledger.jdbc.orderings;

import dev.opledger.internal.concurrent.Threads;
import java.time.Duration;
import java.util.Comparator;
import java.util.Queue;
import java.util.concurrent.PriorityBlockingQueue;
import java.util.concurrent.RunnableScheduledFuture;
import java.util.concurrent.ScheduledFuture;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;

/** Real time that a test can also move forward, which fires the timers that it passes. */
final class SkippingClock extends ScheduledThreadPoolExecutor {
  private record Timer(long dueNanos, RunnableScheduledFuture<?> task) {}

  private final AtomicLong skippedNanos = new AtomicLong();
  private final Queue<Timer> timers =
      new PriorityBlockingQueue<>(16, Comparator.comparingLong(Timer::dueNanos));

  SkippingClock() {
    super(1, Threads.named("timer"), new DiscardPolicy());
  }

  long nanoTime() {
    return System.nanoTime() + skippedNanos.get();
  }

  @Override
  public ScheduledFuture<?> schedule(Runnable task, long delay, TimeUnit unit) {
    long dueNanos = nanoTime() + unit.toNanos(delay);
    var scheduled = (RunnableScheduledFuture<?>) super.schedule(task, delay, unit);
    timers.add(new Timer(dueNanos, scheduled));
    return scheduled;
  }

  /** Moves the clock, and leaves the timers unfired, as when their thread is late. */
  void jump(Duration time) {
    skippedNanos.addAndGet(time.toNanos());
  }

  /** Moves the clock, and fires each timer that has come due on this thread. */
  void skip(Duration time) {
    jump(time);
    while (!timers.isEmpty() && timers.peek().dueNanos() <= nanoTime()) {
      timers.remove().task().run();
    }
  }
}
