package dev.opledger.internal.concurrent;

import dev.opledger.internal.model.Text;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.Executor;
import java.util.concurrent.SynchronousQueue;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * The threads that send batches, run handlers and send answers. Thread-safe.
 *
 * <p>A task that blocks delays no other, yet most tasks wake no thread. The rule is that while the
 * queue holds a task, one thread is on its way to the queue. A thread that takes a task and leaves
 * others behind first calls the next thread. Until that one arrives, short tasks are done by those
 * that are running anyway.
 *
 * <p>Each task belongs to an admitted call, which bounds the threads, and an idle one soon ends.
 */
public final class Workers implements Executor {
  private static final Logger log = LoggerFactory.getLogger(Workers.class);

  private final Queue<Runnable> tasks = new ConcurrentLinkedQueue<>();
  private final AtomicInteger onTheirWay = new AtomicInteger();
  private final ThreadPoolExecutor threads =
      new ThreadPoolExecutor(
          0,
          Integer.MAX_VALUE,
          10,
          TimeUnit.SECONDS,
          new SynchronousQueue<>(),
          Threads.named("worker"));

  /** Never refuses a task, not even after {@link #close}. */
  @Override
  public void execute(Runnable task) {
    tasks.add(task);
    callThread();
  }

  /**
   * Runs the last part of a task, which serves several calls and does not block. This thread is
   * then on its way to the queue, so it takes the first task that the part adds. That is how a lone
   * call claims, runs and answers on one thread.
   */
  public void finishWith(Runnable part) {
    onTheirWay.incrementAndGet();
    try {
      part.run();
    } finally {
      onTheirWay.decrementAndGet();
    }
  }

  /** Does nothing unless tasks wait and no thread is on its way. */
  void callThread() {
    if (!tasks.isEmpty() && onTheirWay.compareAndSet(0, 1)) {
      try {
        threads.execute(this::work);
      } catch (OutOfMemoryError e) {
        // The tasks wait for a thread that is running, or for the timer's next try.
        onTheirWay.decrementAndGet();
        Threads.passOnLackOfMemory(e);
      }
    }
  }

  private void work() {
    onTheirWay.decrementAndGet();
    for (Runnable task = tasks.poll(); task != null; task = tasks.poll()) {
      callThread();
      try {
        task.run();
      } catch (RuntimeException | Error e) {
        Threads.passOnLackOfMemory(e);
        log.error("A step of a call failed unexpectedly", Text.redacted(e));
      }
      // A handler's interrupt is not meant for the next task.
      Thread.interrupted();
    }
  }

  /** Ends each thread as soon as it is idle. */
  public void close() {
    threads.setKeepAliveTime(0, TimeUnit.SECONDS);
  }
}
