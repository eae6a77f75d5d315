package dev.opledger.internal.concurrent;

import dev.opledger.internal.model.Text;
import java.util.ArrayDeque;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.Executor;
import java.util.concurrent.SynchronousQueue;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.BooleanSupplier;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * The threads that send batches and answers, and start the proxy's calls. Thread-safe.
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

  /** The round trip that a lent thread is to make next. Null on any other thread. */
  private static final ThreadLocal<@Nullable Queue<Runnable>> LENT = new ThreadLocal<>();

  /** Never refuses a task, not even after {@link #close}. */
  @Override
  public void execute(Runnable task) {
    tasks.add(task);
    callThread();
  }

  /**
   * Runs {@code start} on a thread that would then only wait. For as long as it would, it makes the
   * round trips that follow by itself, so a lone call never changes threads.
   */
  public void lendThread(Runnable start, BooleanSupplier wouldWait) {
    Queue<Runnable> next = new ArrayDeque<>(1);
    // An interrupt would fail a round trip that other calls may share.
    LENT.set(Thread.currentThread().isInterrupted() ? null : next);
    try {
      start.run();
      while (!next.isEmpty() && wouldWait.getAsBoolean()) {
        next.remove().run();
        callThread();
      }
    } finally {
      LENT.set(null);
      next.forEach(this::execute);
    }
  }

  /** Has a round trip made by this thread if it is lent and free, and by a worker otherwise. */
  public void executeRoundTrip(Runnable roundTrip) {
    Queue<Runnable> next = LENT.get();
    if (next != null && next.isEmpty()) {
      next.add(roundTrip);
    } else {
      execute(roundTrip);
    }
  }

  /**
   * Runs the last part of a task, which serves several calls and does not block. This thread is
   * then on its way to the queue, so it takes the first task that the part adds. That saves waking
   * another.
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
        log.error("A task of the ledger failed unexpectedly", Text.redacted(e));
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
