package dev.opledger.jdbc.internal;

import dev.opledger.internal.Threads;
import java.sql.Connection;
import java.sql.SQLException;
import java.time.Duration;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executor;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;
import org.postgresql.PGConnection;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Ends a commit that takes too long, at both ends, in the two cases that a socket timeout does not.
 *
 * <p>A backend that waits for an absent standby notices neither its closed socket nor its time
 * limit, so every retry would take another of the server's connections for good. The watchdog
 * cancels that wait shortly before the timeout; the server then warns that the commit is
 * unconfirmed. And a socket timeout does not cover writing, so at the timeout it cuts the
 * connection.
 *
 * <p>Its threads are bounded by the number of connections, and it is thread-safe.
 */
final class Watchdog implements Executor, AutoCloseable {
  private static final Logger log = LoggerFactory.getLogger(Watchdog.class);
  private static final int ROUNDS_PER_TIMEOUT = 20;

  private final long timeoutNanos;
  private final Set<Watch> watches = ConcurrentHashMap.newKeySet();
  private final ScheduledExecutorService clock =
      Executors.newSingleThreadScheduledExecutor(Threads.named("watchdog"));
  private final ExecutorService workers = Executors.newCachedThreadPool(Threads.named("cut"));

  Watchdog(Duration timeout) {
    this.timeoutNanos = timeout.toNanos();
    long period = Math.max(1, timeoutNanos / ROUNDS_PER_TIMEOUT);
    Future<?> unused =
        clock.scheduleWithFixedDelay(
            () -> watches.forEach(Watch::inspect), period, period, TimeUnit.NANOSECONDS);
  }

  /** Watches one round trip, until the result is closed. */
  Watch watch(Connection connection) {
    Watch watch = new Watch(connection);
    watches.add(watch);
    return watch;
  }

  /** Runs a task that cancels or cuts a connection, which can block. */
  @Override
  public void execute(Runnable task) {
    try {
      workers.execute(task);
    } catch (RejectedExecutionException closed) {
      task.run();
    }
  }

  @Override
  public void close() {
    clock.shutdownNow();
    workers.shutdown();
  }

  /** One round trip. */
  final class Watch implements AutoCloseable {
    private final Connection connection;
    private final long startNanos = System.nanoTime();
    private boolean cancelled;
    private boolean over;

    private Watch(Connection connection) {
      this.connection = connection;
    }

    private synchronized void inspect() {
      long age = System.nanoTime() - startNanos;
      if (over || age < timeoutNanos - timeoutNanos / 5) {
        return;
      }
      if (!cancelled) {
        cancelled = true;
        execute(this::cancel);
      } else if (age >= timeoutNanos) {
        over = true;
        execute(this::cut);
      }
    }

    private void cancel() {
      try {
        connection.unwrap(PGConnection.class).cancelQuery();
      } catch (SQLException e) {
        log.debug("Could not cancel a slow commit: {}", Failures.describe(e));
      }
    }

    private void cut() {
      try {
        connection.abort(Runnable::run);
      } catch (SQLException e) {
        log.debug("Could not cut a connection: {}", Failures.describe(e));
      }
    }

    /** A cancel that is still on its way would hit whatever the connection ran next. */
    @Override
    public void close() {
      watches.remove(this);
      synchronized (this) {
        over = true;
        if (!cancelled) {
          return;
        }
      }
      cut();
    }
  }
}
