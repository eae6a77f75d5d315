package dev.opledger.jdbc.internal.handler;

import dev.opledger.jdbc.internal.connection.Dialect;
import dev.opledger.jdbc.internal.connection.Failures;
import dev.opledger.jdbc.internal.handler.SessionLimits.Script;
import dev.opledger.jdbc.internal.handler.SessionLimits.Wish;
import java.sql.Connection;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.concurrent.TimeUnit;
import java.util.function.LongSupplier;

/**
 * Has the server end an attempt's transaction, and with it its locks, if the handler's host
 * vanishes. It must reach the server no later than the handler's first statement, and takes the
 * {@link TransactionMark} with it. Thread-safe.
 */
final class TimeLimit {
  private static final long STEP_MILLIS = 100;
  private static final long YOUNG_NANOS = TimeUnit.SECONDS.toNanos(1);

  private final SessionLimits session;
  private final Dialect dialect;
  private final LongSupplier remainingNanos;
  private final long startNanos;
  private final TransactionMark mark;
  private volatile boolean set;

  TimeLimit(
      SessionLimits session,
      Dialect dialect,
      LongSupplier remainingNanos,
      long startNanos,
      TransactionMark mark) {
    this.dialect = dialect;
    this.startNanos = startNanos;
    this.mark = mark;
    this.session = session;
    this.remainingNanos = remainingNanos;
  }

  /** What is left, rounded up so that the statements repeat and our own timer comes first. */
  long millis() {
    long left = Math.max(0, TimeUnit.NANOSECONDS.toMillis(remainingNanos.getAsLong()));
    return (left / STEP_MILLIS + 1) * STEP_MILLIS;
  }

  /** Without a snapshot, the handler can still choose its isolation level afterwards. */
  Script script(long millis, boolean mayTakeSnapshot) {
    return session.script(new Wish(dialect, millis, mark.value, mayTakeSnapshot));
  }

  /**
   * Whether the limit may still share a prepared statement with the handler's SQL. Each step of the
   * limit is another text, so only the first few are let into the driver's statement cache.
   */
  boolean canShareStatement() {
    return !set && System.nanoTime() - startNanos < YOUNG_NANOS;
  }

  void markSet() {
    mark.placed();
    set = true;
  }

  /** Sets the limit in a round trip of its own, unless it is set already. */
  void ensureSet(Connection connection) throws SQLException {
    if (set) {
      return;
    }
    try (Statement statement = connection.createStatement()) {
      statement.execute(script(millis(), false).sql());
      markSet();
    } catch (SQLException e) {
      // A transaction that failed before it had a savepoint holds no lock, and can take none.
      if (!Failures.ABORTED.equals(e.getSQLState())) {
        throw e;
      }
    }
  }

  /** Rolls back and begins again in one round trip, so that no statement runs without the limit. */
  void setInNewTransaction(Connection connection) throws SQLException {
    try (Statement statement = connection.createStatement()) {
      statement.execute("ROLLBACK;BEGIN;" + script(millis(), false).sql());
      markSet();
    }
  }
}
