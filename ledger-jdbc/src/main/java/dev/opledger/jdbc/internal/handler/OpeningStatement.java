package dev.opledger.jdbc.internal.handler;

import java.io.InputStream;
import java.io.Reader;
import java.lang.reflect.Method;
import java.sql.Blob;
import java.sql.Clob;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * A handler's first prepared statement, which carries BEGIN and the {@link TimeLimit} and so saves
 * their round trip.
 *
 * <p>It is two statements with the same parameters: the handler's SQL as it is, and that SQL behind
 * the limit. The second runs only where all that the handler has done is to set plain parameters
 * and execute. Anything else, such as a batch, a stream, a fetch size or a second execution, sets
 * the limit by itself and goes to the first, so it behaves as it would with no ledger.
 */
final class OpeningStatement {
  private static final Set<String> EXECUTIONS =
      Set.of("execute", "executeQuery", "executeUpdate", "executeLargeUpdate");
  private static final Set<String> ABOUT_LATEST_EXECUTION =
      Set.of(
          "getResultSet",
          "getUpdateCount",
          "getLargeUpdateCount",
          "getMoreResults",
          "getWarnings",
          "clearWarnings",
          "cancel");

  final PreparedStatement plain;

  private final Connection connection;
  private final TimeLimit limit;
  private final TimeLimit.Prefix prefix;
  private final PreparedStatement joined;
  private volatile PreparedStatement latest;

  OpeningStatement(Connection connection, TimeLimit limit, String sql) throws SQLException {
    this.connection = connection;
    this.limit = limit;
    this.prefix = limit.prefix(TransactionControl.isOrdinary(sql));
    this.plain = connection.prepareStatement(sql);
    this.joined = connection.prepareStatement(prefix.sql() + ";" + sql);
    this.latest = plain;
  }

  /** Whether these arguments of {@code prepareStatement} ask for one ordinary statement. */
  static boolean suits(Object[] arguments) {
    boolean defaults =
        arguments.length == 1
            || (arguments.length == 3
                && arguments[1].equals(ResultSet.TYPE_FORWARD_ONLY)
                && arguments[2].equals(ResultSet.CONCUR_READ_ONLY));
    return defaults && arguments[0] instanceof String sql && sql.indexOf(';') < 0;
  }

  /** Runs a method of {@link PreparedStatement}. */
  @Nullable Object call(Method method, Object[] arguments) throws Throwable {
    String name = method.getName();
    if (name.equals("close") || setsPlainParameter(name, arguments)) {
      Methods.call(method, plain, arguments);
      return Methods.call(method, joined, arguments);
    }
    if (ABOUT_LATEST_EXECUTION.contains(name)) {
      return Methods.call(method, latest, arguments);
    }
    // The driver reads through a cursor only for a statement that stands alone.
    if (arguments.length == 0 && EXECUTIONS.contains(name) && plain.getFetchSize() == 0) {
      latest = joined;
      if (limit.trySetWith(prefix, joined)) {
        return resultOfJoined(name);
      }
    }
    limit.ensureSet(connection);
    if (name.startsWith("execute")) {
      latest = plain;
    }
    return Methods.call(method, plain, arguments);
  }

  private Object resultOfJoined(String name) throws SQLException {
    boolean hasRows = false;
    for (int i = 0; i < prefix.statements(); i++) {
      hasRows = joined.getMoreResults();
    }
    if (name.equals("execute")) {
      return hasRows;
    }
    if (name.equals("executeQuery")) {
      if (!hasRows) {
        throw new SQLException("executeQuery needs a statement that returns rows", "02000");
      }
      return joined.getResultSet();
    }
    if (hasRows) {
      throw new SQLException(name + " needs a statement that returns no rows", "0100E");
    }
    if (name.equals("executeUpdate")) {
      return joined.getUpdateCount();
    }
    return joined.getLargeUpdateCount();
  }

  /** A stream can be read only once, and a large object is written to the server when it is set. */
  private static boolean setsPlainParameter(String name, Object[] arguments) {
    return name.startsWith("set")
        && arguments.length >= 2
        && !(arguments[1] instanceof InputStream
            || arguments[1] instanceof Reader
            || arguments[1] instanceof Blob
            || arguments[1] instanceof Clob);
  }
}
