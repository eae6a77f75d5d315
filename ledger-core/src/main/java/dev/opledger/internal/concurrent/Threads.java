package dev.opledger.internal.concurrent;

import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.atomic.AtomicInteger;
import org.jspecify.annotations.Nullable;

/**
 * The threads of one engine, which closes them.
 *
 * @param upkeep has a thread for each recurring job, so that none can hold up the lease
 */
public record Threads(Timers timers, Workers workers, ScheduledExecutorService upkeep) {
  private static final int MAX_CAUSES = 16;
  private static final int UPKEEP_JOBS = 5;

  public static Threads around(Workers workers) {
    return new Threads(
        Timers.system(workers),
        workers,
        Executors.newScheduledThreadPool(UPKEEP_JOBS, named("upkeep")));
  }

  /** The ledger's threads are daemons: only {@code close()} waits for their work. */
  public static ThreadFactory named(String job) {
    AtomicInteger count = new AtomicInteger();
    ClassLoader classes = Thread.currentThread().getContextClassLoader();
    return task -> {
      String name = "opledger-" + job + "-" + count.incrementAndGet();
      // A thread takes nothing over from the call that happens to start it.
      Thread thread = new Thread(null, task, name, 0, /* inheritThreadLocals= */ false);
      thread.setDaemon(true);
      thread.setContextClassLoader(classes);
      return thread;
    };
  }

  /**
   * Tells the thread's handler of a lack of memory behind a failure that the ledger outlives.
   * Whether the process goes on is for the application to decide.
   */
  public static void passOnLackOfMemory(@Nullable Throwable failure) {
    Throwable cause = failure;
    for (int depth = 0; cause != null && depth < MAX_CAUSES; depth++, cause = cause.getCause()) {
      if (cause instanceof OutOfMemoryError) {
        Thread thread = Thread.currentThread();
        thread.getUncaughtExceptionHandler().uncaughtException(thread, cause);
        return;
      }
    }
  }
}
