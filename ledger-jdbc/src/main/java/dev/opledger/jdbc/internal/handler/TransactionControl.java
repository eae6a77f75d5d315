package dev.opledger.jdbc.internal.handler;

import java.sql.SQLException;
import java.util.List;
import java.util.regex.Pattern;
import org.postgresql.core.BaseConnection;
import org.postgresql.core.Parser;

/**
 * Recognises the SQL that a handler may not run: whatever would end the transaction, or undo the
 * settings that the ledger has made in it. It is a pure function of the text.
 */
final class TransactionControl {
  /** How such a statement begins, once each comment has become a space. */
  private static final Pattern FORBIDDEN =
      Pattern.compile(
          String.join(
                  "|",
                  "commit|end|abort|prepare transaction",
                  "rollback(?! (?:work |transaction )?to\\b)",
                  "reset all|(?:re)?set (?:local |session )?" + TransactionMark.SETTING,
                  "set session characteristics [^;]*read (?:only|write)")
              .replace(" ", "\\s++")
              .transform(starts -> "(?:^|;)\\s*+(?:" + starts + ")\\b"),
          Pattern.CASE_INSENSITIVE);

  private static final String QUOTED_SETTING = '"' + TransactionMark.SETTING + '"';

  private static final List<String> ORDINARY_STARTS =
      List.of("select", "insert", "update", "delete", "with");

  /** These spare most attempts the patterns. */
  private static final List<String> USUAL_CHANGES = List.of("insert ", "update ", "delete ");

  private static final Pattern CHANGE =
      Pattern.compile(
          "(?:\\s++|--.*+|/\\*[^*]*+\\*/)*+(?:insert|update|delete|merge|truncate|call)\\b",
          Pattern.CASE_INSENSITIVE);

  private static final Pattern ROW_LOCK =
      Pattern.compile("\\bfor\\s+(?:no\\s+key\\s+)?update\\b", Pattern.CASE_INSENSITIVE);

  private TransactionControl() {}

  /**
   * Whether it plainly changes rows or locks them for that. A query may write too, through a
   * function or a WITH clause.
   */
  static boolean changesRows(String sql) {
    return startsWithAny(sql, USUAL_CHANGES)
        || CHANGE.matcher(sql).lookingAt()
        || ROW_LOCK.matcher(sql).find();
  }

  /** Whether it is plainly one query or one change of rows. */
  static boolean isOrdinary(String sql) {
    return startsWithAny(sql, ORDINARY_STARTS) && sql.indexOf(';') < 0;
  }

  private static boolean startsWithAny(String sql, List<String> starts) {
    int at = sql.length() - sql.stripLeading().length();
    for (String start : starts) {
      if (sql.regionMatches(true, at, start, 0, start.length())) {
        return true;
      }
    }
    return false;
  }

  /** The driver removes JDBC escapes unless it is told not to, so both forms are looked at. */
  static boolean isForbidden(String sql, BaseConnection driver) throws SQLException {
    if (isOrdinary(sql)) {
      return false;
    }
    boolean standardStrings =
        !"off".equals(driver.getParameterStatus("standard_conforming_strings"));
    return isForbidden(sql, standardStrings)
        || (sql.indexOf('{') >= 0
            && isForbidden(Parser.replaceProcessing(sql, true, standardStrings), standardStrings));
  }

  /** Neither comments nor quoted text count. */
  private static boolean isForbidden(String sql, boolean standardStrings) {
    char[] text = sql.toCharArray();
    StringBuilder code = new StringBuilder();
    for (int i = 0; i < text.length; i++) {
      int last =
          switch (text[i]) {
            case '-' -> Parser.parseLineComment(text, i);
            case '/' -> endOfComment(sql, i);
            case '\'' -> Parser.parseSingleQuotes(text, i, standardStrings);
            case '"' -> Parser.parseDoubleQuotes(text, i);
            case '$' -> Parser.parseDollarQuotes(text, i);
            default -> i;
          };
      code.append(last > i ? ' ' : text[i]);
      if (sql.regionMatches(true, i, QUOTED_SETTING, 0, QUOTED_SETTING.length())) {
        code.append(TransactionMark.SETTING).append(' ');
      }
      i = last;
    }
    return FORBIDDEN.matcher(code).find();
  }

  /**
   * The last index of the block comment that starts here, or {@code start} if none does. The
   * driver's parser lets one asterisk both open and close a comment, which the server does not.
   */
  private static int endOfComment(String sql, int start) {
    int depth = 0;
    int at = start;
    do {
      int step = sql.startsWith("/*", at) ? 1 : sql.startsWith("*/", at) ? -1 : 0;
      depth += step;
      at += step == 0 ? 1 : 2;
    } while (depth > 0 && at < sql.length());
    return at - 1;
  }
}
