package dev.opledger.jdbc.internal.handler;

import dev.opledger.jdbc.internal.connection.Database;
import dev.opledger.jdbc.internal.connection.Dialect;
import dev.opledger.jdbc.internal.connection.Failures;
import dev.opledger.jdbc.internal.connection.Setting;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.TimeUnit;
import java.util.function.LongSupplier;

/**
 * Has the server end an attempt's transaction, and with it its locks, if the handler's host
 * vanishes. It must reach the server no later than the handler's first statement, and takes the
 * {@link TransactionMark} with it. Thread-safe.
 */
public final class TimeLimit {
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
  List<String> statements(long millis, boolean mayTakeSnapshot) {
    List<Setting> settings = new ArrayList<>(session.loweredTo(millis));
    settings.add(new Setting(TransactionMark.SETTING, mark.value));
    return mayTakeSnapshot ? dialect.setCheaply(settings) : dialect.set(settings);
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
      statement.execute(String.join(";", statements(millis(), false)));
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
      statement.execute("ROLLBACK;BEGIN;" + String.join(";", statements(millis(), false)));
      markSet();
    }
  }

  /**
   * The server's settings that bound a transaction, as the application's sessions have them.
   *
   * @param millisByName zero for no limit
   */
  public record SessionLimits(Map<String, Long> millisByName) {
    private static final String WHOLE_TRANSACTION = "transaction_timeout";
    private static final String[] BEFORE_17 = {
      "statement_timeout", "idle_in_transaction_session_timeout"
    };

    public static SessionLimits of(Connection application) throws SQLException {
      int version = application.getMetaData().getDatabaseMajorVersion();
      Map<String, Long> limits = new TreeMap<>();
      try (PreparedStatement statement =
          application.prepareStatement(
              "SELECT name, setting::bigint FROM pg_settings WHERE name = ANY (?::text[])")) {
        statement.setObject(
            1,
            version >= Database.TRANSACTION_TIMEOUT_SINCE
                ? new String[] {WHOLE_TRANSACTION}
                : BEFORE_17);
        try (ResultSet row = statement.executeQuery()) {
          while (row.next()) {
            limits.put(row.getString(1), row.getLong(2));
          }
        }
      }
      return new SessionLimits(limits);
    }

    /** The settings that lower each limit to {@code millis}, and raise none. */
    List<Setting> loweredTo(long millis) {
      List<Setting> settings = new ArrayList<>();
      millisByName.forEach(
          (name, own) -> {
            if ((own == 0 || own > millis) && name.equals(WHOLE_TRANSACTION)) {
              // A running timer ignores any new value but zero. The session may have gained a
              // limit, and with it a timer, since the ledger started.
              settings.add(new Setting(name, 0));
            }
            settings.add(new Setting(name, own == 0 ? millis : Math.min(own, millis)));
          });
      return settings;
    }
  }
}
