package dev.opledger.jdbc.internal.connection;

import dev.opledger.jdbc.internal.connection.Database.Query;
import dev.opledger.jdbc.internal.schema.Schema;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.StringJoiner;

/** What the ledger's own transactions begin with: the settings that they need, and no others. */
final class Preamble {
  /** Flushes a commit, and keeps a setting that asks for more. */
  static final String FLUSH =
      Setting.expression(
          "synchronous_commit",
          """
          CASE WHEN current_setting('synchronous_commit') IN ('off', 'local') THEN 'on'
            ELSE current_setting('synchronous_commit') END\
          """);

  /** Without this, a warning that the commit is unconfirmed might not be sent. */
  static final String HEAR_WARNINGS = new Setting("client_min_messages", "warning").asExpression();

  /** Short, because a batch waits as one. */
  private static final long CALL_LOCK_TIMEOUT_MILLIS = 20;

  private final Schema schema;
  private final Duration timeout;
  private final String timeoutSetting;

  Preamble(Schema schema, int serverVersion, Duration timeout) {
    this.schema = schema;
    this.timeout = timeout;
    this.timeoutSetting =
        serverVersion >= Database.TRANSACTION_TIMEOUT_SINCE
            ? "transaction_timeout"
            : "statement_timeout";
  }

  /** The settings that every server must have for this query. */
  List<Setting> settings(Query query, Lane lane) {
    List<Setting> settings = new ArrayList<>();
    if (!query.flush()) {
      settings.add(new Setting("synchronous_commit", "off"));
    }
    long lockTimeoutMillis =
        switch (lane) {
          case CALLS -> CALL_LOCK_TIMEOUT_MILLIS;
          case ASIDE -> 1;
          case BACKGROUND -> timeout.toMillis() / 2;
        };
    settings.add(new Setting("lock_timeout", lockTimeoutMillis));
    // A timer that the session's own limit has started ignores any new value but zero.
    settings.add(new Setting(timeoutSetting, 0));
    settings.add(new Setting(timeoutSetting, timeout.toMillis()));
    if (query.planned()) {
      // Scans are restricted because a plan made while the table was empty is kept when it is full.
      settings.add(new Setting("enable_seqscan", "off"));
      settings.add(new Setting("enable_bitmapscan", "off"));
      settings.add(new Setting("jit", "off"));
    }
    return settings;
  }

  /** Puts BEGIN and COMMIT around the statements. BEGIN gives a result of its own. */
  String transaction(List<String> settings, List<String> statements) {
    StringJoiner sql = new StringJoiner(";", "BEGIN ISOLATION LEVEL READ COMMITTED;", ";COMMIT");
    settings.forEach(sql::add);
    statements.forEach(sql::add);
    return schema.qualify(sql.toString());
  }
}
