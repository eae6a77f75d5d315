package dev.opledger.jdbc.internal;

import dev.opledger.internal.TransactionResult;
import dev.opledger.jdbc.internal.CommitFailureClassifier.Phase;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.SQLWarning;
import java.util.ArrayList;
import java.util.List;
import org.postgresql.core.BaseConnection;
import org.postgresql.core.TransactionState;

/** Sends statements and their COMMIT in one round trip, and says how the transaction ended. */
final class Commits {
  private static final String WARNING_CLASS = "01";

  /** Reads the current row of a result. */
  interface RowReader<T> {
    T read(ResultSet row) throws SQLException;
  }

  private Commits() {}

  /**
   * Runs {@code sql}, whose last statement is COMMIT. A failure may leave the transaction open, and
   * a slow round trip leaves the connection closed.
   *
   * @param skippedResults how many results come before the one that {@code reader} is for
   * @param parameters none null: the driver would ask the server for its type, in a round trip of
   *     its own
   */
  static <T> TransactionResult<List<T>> send(
      Watchdog watchdog,
      Connection connection,
      String sql,
      int skippedResults,
      RowReader<T> reader,
      Object... parameters) {
    try (Watchdog.Watch unused = watchdog.watch(connection)) {
      return execute(connection, sql, skippedResults, reader, parameters);
    }
  }

  private static <T> TransactionResult<List<T>> execute(
      Connection connection,
      String sql,
      int skippedResults,
      RowReader<T> reader,
      Object[] parameters) {
    Phase phase = Phase.BEFORE_COMMIT;
    try (PreparedStatement statement = connection.prepareStatement(sql)) {
      for (int i = 0; i < parameters.length; i++) {
        statement.setObject(i + 1, parameters[i]);
      }
      phase = Phase.COMMIT;
      statement.execute();
      if (hasWarning(statement.getWarnings())) {
        return new TransactionResult.CommittedUnconfirmed<>();
      }
      for (int i = 0; i < skippedResults; i++) {
        statement.getMoreResults();
      }
      List<T> rows = new ArrayList<>();
      try (ResultSet result = statement.getResultSet()) {
        while (result != null && result.next()) {
          rows.add(reader.read(result));
        }
      }
      return new TransactionResult.Committed<>(rows);
    } catch (SQLException | RuntimeException e) {
      return CommitFailureClassifier.classify(
          isAborted(connection) ? Phase.BEFORE_COMMIT : phase, e);
    }
  }

  /**
   * The warning about a standby has no code of its own and its text is translated, so any counts.
   */
  private static boolean hasWarning(SQLWarning first) {
    for (SQLWarning warning = first; warning != null; warning = warning.getNextWarning()) {
      if (String.valueOf(warning.getSQLState()).startsWith(WARNING_CLASS)) {
        return true;
      }
    }
    return false;
  }

  /**
   * Whether the server has said that the transaction is still open and aborted, which shows that an
   * earlier statement failed and COMMIT was skipped. A COMMIT that ran would have closed it.
   */
  private static boolean isAborted(Connection connection) {
    try {
      return connection.unwrap(BaseConnection.class).getTransactionState()
          == TransactionState.FAILED;
    } catch (SQLException e) {
      return false;
    }
  }
}
