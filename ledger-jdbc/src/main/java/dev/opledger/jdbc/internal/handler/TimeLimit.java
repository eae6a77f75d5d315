package dev.opledger.jdbc.internal.handler;

import dev.opledger.jdbc.internal.connection.Dialect;
import dev.opledger.jdbc.internal.connection.Failures;
import dev.opledger.jdbc.internal.handler.SessionLimits.Script;
import dev.opledger.jdbc.internal.handler.SessionLimits.Wish;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReentrantLock;
import java.util.function.LongSupplier;

/**
 * Has the server end an attempt's transaction, and with it its locks, if the handler's host
 * vanishes. It must reach the server no later than the handler's first statement, and takes the
 * {@link TransactionMark} with it. Thread-safe.
 */
final class TimeLimit {
  private static final long STEP_MILLIS = 100;
  private static final long YOUNG_NANOS = TimeUnit.SECONDS.toNanos(1);

  /** What goes before a handler's statement, while the limit is still {@code millis}. */
  record Prefix(String sql, int statements, long millis) {}

  private final SessionLimits session;
  private final Dialect dialect;
  private final LongSupplier remainingNanos;
  private final long startNanos;
  private final OwnBegin begin;
  private final TransactionMark mark;

  /** Held while the limit is sent, so that no other statement gets there first. */
  private final Lock sending = new ReentrantLock();

  private volatile boolean set;

  TimeLimit(
      SessionLimits session,
      Dialect dialect,
      LongSupplier remainingNanos,
      long startNanos,
      OwnBegin begin,
      TransactionMark mark) {
    this.dialect = dialect;
    this.startNanos = startNanos;
    this.begin = begin;
    this.mark = mark;
    this.session = session;
    this.remainingNanos = remainingNanos;
  }

  /**
   * Whether the limit may still share a prepared statement with the handler's SQL. Each step of the
   * limit is another text, so only the first few are let into the driver's statement cache.
   */
  boolean canShareStatement() throws SQLException {
    return !set && System.nanoTime() - startNanos < YOUNG_NANOS && begin.isPossible();
  }

  /** Without a snapshot, the handler can still choose its isolation level afterwards. */
  Prefix prefix(boolean mayTakeSnapshot) {
    long millis = millis();
    Script script = session.script(new Wish(dialect, millis, mark.value, mayTakeSnapshot));
    return new Prefix("BEGIN;" + script.sql(), 1 + script.statements(), millis);
  }

  /** Executes a statement that starts with the prefix. False if it is too late for that prefix. */
  boolean trySetWith(Prefix prefix, PreparedStatement joined) throws SQLException {
    sending.lock();
    try {
      if (!canShareStatement() || prefix.millis() != millis()) {
        return false;
      }
      begin.execute(joined);
      markSet();
      return true;
    } finally {
      sending.unlock();
    }
  }

  /** Waits for a first statement that is on its way, which the driver would not know of yet. */
  boolean hasTransactionBegun() {
    sending.lock();
    try {
      return !begin.isIdle();
    } finally {
      sending.unlock();
    }
  }

  /** Sets the limit in a round trip of its own, unless it is set already. */
  void ensureSet(Connection connection) throws SQLException {
    if (set) {
      return;
    }
    sending.lock();
    try {
      if (!set) {
        send(alone(), connection);
      }
    } catch (SQLException e) {
      // A transaction that failed before it had a savepoint holds no lock, and can take none.
      if (!Failures.ABORTED.equals(e.getSQLState())) {
        throw e;
      }
    } finally {
      sending.unlock();
    }
  }

  /** Runs a statement that takes no lock, with the limit behind it unless that is set already. */
  void ensureSetAfter(String sql, Connection connection) throws SQLException {
    sending.lock();
    try {
      send(set ? sql : sql + ";" + alone(), connection);
    } finally {
      sending.unlock();
    }
  }

  /** Rolls back and begins again in one round trip, so that no statement runs without the limit. */
  void setInNewTransaction(Connection connection) throws SQLException {
    sending.lock();
    try {
      send("ROLLBACK;BEGIN;" + alone(), connection);
    } finally {
      sending.unlock();
    }
  }

  private String alone() {
    return session.script(new Wish(dialect, millis(), mark.value, false)).sql();
  }

  private void send(String sql, Connection connection) throws SQLException {
    try (Statement statement = connection.createStatement()) {
      statement.execute(sql);
      markSet();
    }
  }

  /** What is left, rounded up so that the statements repeat and our own timer comes first. */
  private long millis() {
    long left = Math.max(0, TimeUnit.NANOSECONDS.toMillis(remainingNanos.getAsLong()));
    return (left / STEP_MILLIS + 1) * STEP_MILLIS;
  }

  private void markSet() {
    mark.placed();
    set = true;
  }
}
