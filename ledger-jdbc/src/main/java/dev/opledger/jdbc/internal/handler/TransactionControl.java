package dev.opledger.jdbc.internal.handler;

import java.sql.SQLException;
import java.util.List;
import java.util.regex.Pattern;
import org.postgresql.core.BaseConnection;
import org.postgresql.core.NativeQuery;
import org.postgresql.core.Parser;

/**
 * Recognises the SQL that a handler may not run: whatever would end the transaction, or undo the
 * settings that the ledger has made in it. It is a pure function of the text.
 */
final class TransactionControl {
  /** White space or a comment, which may hold other comments one level deep. */
  private static final String GAP =
      "(?:\\s++|--[^\\r\\n]*+|/\\*(?:[^*/]++|/\\*.*?\\*/|/|\\*(?!/))*+\\*/)";

  /** How such a statement begins. A space stands for any white space and comments. */
  private static final Pattern FORBIDDEN =
      Pattern.compile(
          GAP
              + "*+(?:"
              + String.join(
                      "|",
                      "commit|end|abort|prepare transaction",
                      "rollback(?! (?:work |transaction )?to\\b)",
                      "reset all|(?:re)?set (?:local |session )?" + TransactionMark.SETTING,
                      "set session characteristics .*read (?:only|write)")
                  .replace(" ", GAP + "++")
              + ")\\b",
          Pattern.CASE_INSENSITIVE | Pattern.DOTALL);

  private static final List<String> ORDINARY_STARTS =
      List.of("select", "insert", "update", "delete", "with");

  private TransactionControl() {}

  /** Whether it is plainly one query or one change of rows. */
  static boolean isOrdinary(String sql) {
    int at = sql.length() - sql.stripLeading().length();
    for (String start : ORDINARY_STARTS) {
      if (sql.regionMatches(true, at, start, 0, start.length())) {
        return sql.indexOf(';') < 0;
      }
    }
    return false;
  }

  /** Looks at the statements as the driver would send them: split, and with no JDBC escapes. */
  static boolean isForbidden(String sql, BaseConnection driver) throws SQLException {
    if (isOrdinary(sql)) {
      return false;
    }
    boolean standardStrings =
        !"off".equals(driver.getParameterStatus("standard_conforming_strings"));
    String unescaped = Parser.replaceProcessing(sql, true, standardStrings);
    List<NativeQuery> statements =
        Parser.parseJdbcSql(
            unescaped,
            standardStrings,
            /* withParameters= */ false,
            /* splitStatements= */ true,
            /* isBatchedReWriteConfigured= */ false,
            /* quoteReturningIdentifiers= */ false);
    return statements.stream().anyMatch(one -> FORBIDDEN.matcher(one.nativeSql).lookingAt());
  }
}
