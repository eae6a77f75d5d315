package dev.opledger.jdbc.internal.store;

import dev.opledger.internal.concurrent.Threads;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.Executor;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.ThreadPoolExecutor.DiscardPolicy;

/** The one thread for what must not hold up the batches. Thread-safe. */
final class SideThread implements Executor, AutoCloseable {
  private final ExecutorService thread =
      new ScheduledThreadPoolExecutor(1, Threads.named("side"), new DiscardPolicy());
  private final Queue<Runnable> first = new ConcurrentLinkedQueue<>();
  private final Queue<Runnable> last = new ConcurrentLinkedQueue<>();

  @Override
  public void execute(Runnable task) {
    first.add(task);
    thread.execute(this::runNext);
  }

  /** For a task that has failed here before. It lets all others go first. */
  void executeLast(Runnable task) {
    last.add(task);
    thread.execute(this::runNext);
  }

  private void runNext() {
    (first.isEmpty() ? last : first).remove().run();
  }

  @Override
  public void close() {
    thread.shutdownNow();
  }
}
