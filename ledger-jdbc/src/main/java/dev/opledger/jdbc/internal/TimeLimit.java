package dev.opledger.jdbc.internal;

import java.sql.Connection;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.List;
import java.util.concurrent.TimeUnit;

/**
 * Has the server end an attempt's transaction, and with it its locks, if the handler's host
 * vanishes. It must reach the server no later than the handler's first statement. Thread-safe.
 */
final class TimeLimit {
  private static final long STEP_MILLIS = 100;
  private static final long YOUNG_NANOS = TimeUnit.SECONDS.toNanos(1);

  private final SessionLimits session;
  private final long deadlineNanos;
  private final long startNanos = System.nanoTime();
  private volatile boolean set;

  TimeLimit(SessionLimits session, long deadlineNanos) {
    this.session = session;
    this.deadlineNanos = deadlineNanos;
  }

  List<String> statements() {
    // Rounded up, so that the text repeats and our own timer comes first.
    long left = Math.max(0, TimeUnit.NANOSECONDS.toMillis(deadlineNanos - System.nanoTime()));
    return session.lowerTo((left / STEP_MILLIS + 1) * STEP_MILLIS);
  }

  /**
   * Whether the limit may still share a prepared statement with the handler's SQL. Each step of the
   * limit is another text, so only the first few are let into the driver's statement cache.
   */
  boolean canShareStatement() {
    return !set && System.nanoTime() - startNanos < YOUNG_NANOS;
  }

  void markSet() {
    set = true;
  }

  /** Sets the limit in a round trip of its own, unless it is set already. */
  void ensureSet(Connection connection) throws SQLException {
    if (!set) {
      try (Statement statement = connection.createStatement()) {
        statement.execute(String.join(";", statements()));
      } catch (SQLException e) {
        // A transaction that failed before it had a savepoint holds no lock, and can take none.
        if (!Failures.ABORTED.equals(e.getSQLState())) {
          throw e;
        }
      }
      set = true;
    }
  }
}
