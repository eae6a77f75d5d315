package dev.opledger.jdbc.internal.handler;

import dev.opledger.jdbc.internal.connection.Database;
import dev.opledger.jdbc.internal.connection.Dialect;
import dev.opledger.jdbc.internal.connection.Setting;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.ConcurrentHashMap;

/**
 * The server's settings that bound a transaction, as the application's sessions have them, and the
 * SQL that lowers them for an attempt. Thread-safe.
 */
public final class SessionLimits {
  private static final String WHOLE_TRANSACTION = "transaction_timeout";
  private static final String[] BEFORE_17 = {
    "statement_timeout", "idle_in_transaction_session_timeout"
  };
  private static final int MAX_SCRIPTS = 256;

  /** What a {@link TimeLimit} wants set. */
  record Wish(Dialect dialect, long millis, String mark, boolean mayTakeSnapshot) {}

  /** Statements, joined with semicolons. */
  record Script(String sql, int statements) {}

  /** Zero for no limit. */
  private final Map<String, Long> millisByName;

  /** Nearly all attempts ask for one of a few. */
  private final Map<Wish, Script> scripts = new ConcurrentHashMap<>();

  private SessionLimits(Map<String, Long> millisByName) {
    this.millisByName = millisByName;
  }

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

  Script script(Wish wish) {
    if (scripts.size() > MAX_SCRIPTS) {
      scripts.clear();
    }
    return scripts.computeIfAbsent(wish, this::write);
  }

  private Script write(Wish wish) {
    List<Setting> settings = loweredTo(wish.millis());
    settings.add(new Setting(TransactionMark.SETTING, wish.mark()));
    List<String> statements =
        wish.mayTakeSnapshot() ? wish.dialect().setCheaply(settings) : wish.dialect().set(settings);
    return new Script(String.join(";", statements), statements.size());
  }

  /** The settings that lower each limit to {@code millis}, and raise none. */
  private List<Setting> loweredTo(long millis) {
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
