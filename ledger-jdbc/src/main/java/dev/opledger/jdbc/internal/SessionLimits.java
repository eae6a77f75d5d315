package dev.opledger.jdbc.internal;

import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;

/**
 * The server's settings that bound a transaction, as the application's sessions have them.
 *
 * @param millisByName zero for no limit
 */
record SessionLimits(Map<String, Long> millisByName) {
  private static final String WHOLE_TRANSACTION = "transaction_timeout";
  private static final String[] BEFORE_17 = {
    "statement_timeout", "idle_in_transaction_session_timeout"
  };

  static SessionLimits of(Connection application) throws SQLException {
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

  /**
   * Statements that lower each limit to {@code millis} for one transaction, and raise none. Unlike
   * a query, SET takes no snapshot, so the handler can still choose its isolation level.
   */
  List<String> lowerTo(long millis) {
    List<String> statements = new ArrayList<>();
    millisByName.forEach(
        (name, own) -> {
          if ((own == 0 || own > millis) && name.equals(WHOLE_TRANSACTION)) {
            // A timer that a limit of the session's, even a later one, has started ignores any new
            // value but zero.
            statements.add("SET LOCAL " + name + " = 0");
          }
          statements.add("SET LOCAL " + name + " = " + (own == 0 ? millis : Math.min(own, millis)));
        });
    return statements;
  }
}
