package dev.opledger.jdbc.internal.handler;

import java.lang.reflect.InvocationHandler;
import java.lang.reflect.Method;
import java.lang.reflect.Proxy;
import java.sql.Array;
import java.sql.Blob;
import java.sql.CallableStatement;
import java.sql.Clob;
import java.sql.Connection;
import java.sql.DatabaseMetaData;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.ResultSetMetaData;
import java.sql.SQLException;
import java.sql.Statement;
import java.sql.Wrapper;
import java.util.Map;
import java.util.Set;
import org.jspecify.annotations.Nullable;
import org.postgresql.PGConnection;
import org.postgresql.PGResultSetMetaData;
import org.postgresql.PGStatement;
import org.postgresql.copy.CopyOperation;
import org.postgresql.copy.CopyOut;
import org.postgresql.fastpath.Fastpath;
import org.postgresql.largeobject.LargeObjectManager;

/**
 * Stands between a handler and its attempt's connection, and before every object that leads back to
 * that connection. It refuses whatever would end the transaction without the outcome, and
 * everything once the attempt is over.
 */
final class ConnectionGuard implements InvocationHandler {
  private static final Object[] NO_ARGUMENTS = {};
  private static final Set<Class<?>> STATEMENTS =
      Set.of(Statement.class, PreparedStatement.class, CallableStatement.class);

  /** The driver's public interfaces. Its classes and inner interfaces lead round the guard. */
  private static final Set<Class<?>> EXTENSIONS =
      Set.of(PGConnection.class, PGStatement.class, PGResultSetMetaData.class);

  /** What helper libraries ask of a connection before their first statement. */
  private static final Set<String> NEVER_REACH_SERVER =
      Set.of("isClosed", "isReadOnly", "getWarnings", "clearWarnings");

  /** Most of a handler's calls only pass a value to or from the driver, and need no watching. */
  private static final Set<String> PLAIN_VALUES =
      Set.of(
          "setBoolean",
          "setInt",
          "setLong",
          "setString",
          "setBytes",
          "getInt",
          "getLong",
          "wasNull");

  private static final Map<Integer, String> ISOLATION =
      Map.of(
          Connection.TRANSACTION_READ_UNCOMMITTED, "READ UNCOMMITTED",
          Connection.TRANSACTION_READ_COMMITTED, "READ COMMITTED",
          Connection.TRANSACTION_REPEATABLE_READ, "REPEATABLE READ",
          Connection.TRANSACTION_SERIALIZABLE, "SERIALIZABLE");

  private final HandlerTransaction transaction;
  private final BorrowedConnection borrowed;
  private final Object target;

  /** The guarded object that this one came from, if any. */
  private final @Nullable Object parent;

  /** Null unless this guards the connection itself. */
  private final @Nullable Handle handle;

  private ConnectionGuard(
      HandlerTransaction transaction,
      BorrowedConnection borrowed,
      Object target,
      @Nullable Object parent,
      @Nullable Handle handle) {
    this.transaction = transaction;
    this.borrowed = borrowed;
    this.target = target;
    this.parent = parent;
    this.handle = handle;
  }

  /** A new handle on the attempt's connection. Closing it closes only the handle. */
  static Connection handleOn(HandlerTransaction transaction, boolean awaited) throws SQLException {
    BorrowedConnection borrowed = transaction.borrow();
    Handle handle = transaction.openHandle(awaited);
    return (Connection)
        new ConnectionGuard(transaction, borrowed, borrowed.connection, null, handle)
            .as(Connection.class);
  }

  static <T extends CopyOperation> T onCopy(
      Class<T> type, T copy, HandlerTransaction transaction, BorrowedConnection borrowed) {
    return type.cast(new ConnectionGuard(transaction, borrowed, copy, null, null).as(type));
  }

  @Override
  public @Nullable Object invoke(Object proxy, Method method, Object @Nullable [] given)
      throws Throwable {
    Object[] arguments = given == null ? NO_ARGUMENTS : given;
    String name = method.getName();
    if (PLAIN_VALUES.contains(name) && !transaction.hasEnded()) {
      return callTarget(method, arguments);
    }
    if (method.getDeclaringClass() == Object.class) {
      return switch (name) {
        case "equals" -> proxy == arguments[0];
        case "hashCode" -> System.identityHashCode(proxy);
        // An array's text is its value.
        default ->
            target instanceof Array ? target.toString() : "guarded " + target.getClass().getName();
      };
    }
    if (name.equals("close") && handle != null) {
      transaction.closeHandle(handle);
      return null;
    }
    boolean handleClosed = handle != null && handle.closed().isDone();
    if (handle != null && !handleClosed && transaction.isKeptForThisThread()) {
      return Methods.call(method, target, arguments);
    }
    if (name.equals("isClosed") && (handleClosed || transaction.hasEnded())) {
      return true;
    }
    if (handleClosed) {
      throw new SQLException("the connection is closed", HandlerTransaction.INVALID_STATE);
    }
    try {
      transaction.enter();
    } catch (SQLException over) {
      return afterTheEnd(method, over);
    }
    try {
      return dispatch(proxy, method, arguments);
    } catch (SQLException failure) {
      transaction.observe(failure);
      throw failure;
    } finally {
      transaction.exit();
    }
  }

  /** Handlers often answer inside their try block, so tidying up after the end must be harmless. */
  private static @Nullable Object afterTheEnd(Method method, SQLException over)
      throws SQLException {
    return switch (method.getName()) {
      case "close", "free" -> null;
      case "isActive" -> false;
      default -> {
        if (method.getExceptionTypes().length == 0) {
          throw new IllegalStateException(over.getMessage(), over);
        }
        throw over;
      }
    };
  }

  private @Nullable Object dispatch(Object proxy, Method method, Object[] arguments)
      throws Throwable {
    String name = method.getName();
    switch (name) {
      case "commit", "abort" -> throw transaction.refuse(name + "()");
      case "rollback" -> {
        if (arguments.length == 0) {
          throw transaction.refuse("rollback()");
        }
        transaction.beforeStatement(borrowed);
        if (arguments[0] instanceof StartSavepoint) {
          transaction.startOver(borrowed);
          return null;
        }
      }
      case "setSavepoint" -> {
        if (arguments.length == 0 && !borrowed.timeLimit.hasTransactionBegun()) {
          return new StartSavepoint();
        }
      }
      case "releaseSavepoint" -> {
        if (arguments[0] instanceof StartSavepoint) {
          return null;
        }
      }
      // The driver's own answer differs during an OwnBegin.
      case "getAutoCommit" -> {
        return false;
      }
      case "setAutoCommit" -> {
        if ((Boolean) arguments[0]) {
          throw transaction.refuse("setAutoCommit(true)");
        }
        return null;
      }
      case "setTransactionIsolation" -> {
        setIsolation((Integer) arguments[0]);
        return null;
      }
      // A hint, which cannot be taken: the outcome is written in this transaction.
      case "setReadOnly" -> {
        return null;
      }
      case "getConnection" -> {
        return connectionOf(proxy);
      }
      case "getStatement" -> {
        if (parent instanceof Statement) {
          return parent;
        }
      }
      case "isWrapperFor" -> {
        Class<?> type = (Class<?>) arguments[0];
        return type.isInstance(proxy)
            || (EXTENSIONS.contains(type) && wrapper().isWrapperFor(type));
      }
      case "unwrap" -> {
        return unwrap(proxy, (Class<?>) arguments[0]);
      }
      case "getCopyAPI" -> {
        return new GuardedCopyManager(transaction, borrowed);
      }
      case "cancelCopy" -> {
        if (target instanceof CopyOut copy && copy.isActive()) {
          borrowed.copy.leftUnread();
        }
      }
      case "prepareStatement" -> {
        inspectSql(arguments);
        if (borrowed.timeLimit.canShareStatement() && OpeningStatement.suits(arguments)) {
          String sql = (String) arguments[0];
          Object opening = new OpeningStatement(borrowed.connection, borrowed.timeLimit, sql);
          return child(proxy, opening).as(PreparedStatement.class);
        }
      }
      case "prepareCall", "addBatch" -> inspectSql(arguments);
      case "execute",
          "executeQuery",
          "executeUpdate",
          "executeLargeUpdate",
          "executeBatch",
          "executeLargeBatch" -> {
        inspectSql(arguments);
        transaction.beforeStatement(borrowed);
      }
      case "getLargeObjectAPI", "getFastpathAPI" -> transaction.beforeStatement(borrowed);
      default -> {}
    }
    return forward(proxy, method, arguments);
  }

  private void inspectSql(Object[] arguments) throws SQLException {
    if (arguments.length > 0 && arguments[0] instanceof String sql) {
      transaction.inspect(sql, borrowed);
    }
  }

  /** Nothing that could take a lock gets past the connection without the time limit. */
  private @Nullable Object forward(Object proxy, Method method, Object[] arguments)
      throws Throwable {
    if (handle != null && !NEVER_REACH_SERVER.contains(method.getName())) {
      borrowed.timeLimit.ensureSet(borrowed.connection);
    }
    // The driver binds an array of its own without going through text.
    if (arguments.length > 1
        && arguments[1] instanceof Proxy array
        && array instanceof Array
        && Proxy.getInvocationHandler(array) instanceof ConnectionGuard guard) {
      arguments[1] = guard.target;
    }
    Object result = callTarget(method, arguments);
    Class<?> declared = method.getReturnType();
    return result == null || declared.isPrimitive() || declared == String.class
        ? result
        : guard(proxy, result, declared);
  }

  private @Nullable Object callTarget(Method method, Object[] arguments) throws Throwable {
    return target instanceof OpeningStatement opening
        ? opening.call(method, arguments)
        : Methods.call(method, target, arguments);
  }

  /** Goes by what the result is, since {@code getObject} can give a cursor or an array. */
  private Object guard(Object proxy, Object result, Class<?> declared) {
    if (STATEMENTS.contains(declared) || declared == DatabaseMetaData.class) {
      return child(proxy, result).as(declared);
    }
    if (result instanceof ResultSet) {
      return child(proxy, result).as(ResultSet.class);
    }
    if (result instanceof Array) {
      return child(proxy, result).as(Array.class);
    }
    if (result instanceof PGResultSetMetaData) {
      return child(proxy, result).as(ResultSetMetaData.class, PGResultSetMetaData.class);
    }
    if (result instanceof Blob
        || result instanceof Clob
        || result instanceof LargeObjectManager
        || result instanceof Fastpath) {
      borrowed.mark.allowUnseenFailures();
    }
    return result;
  }

  private Object unwrap(Object proxy, Class<?> type) throws SQLException {
    if (type.isInstance(proxy)) {
      return proxy;
    }
    if (!EXTENSIONS.contains(type)) {
      throw new SQLException(
          "unwrap(%s) is refused: it could end the ledger's transaction.".formatted(type.getName())
              + " Use PGConnection, whose getCopyAPI() runs COPY");
    }
    borrowed.timeLimit.ensureSet(borrowed.connection);
    return child(proxy, wrapper().unwrap(type)).as(type);
  }

  private Wrapper wrapper() {
    return target instanceof OpeningStatement opening ? opening.plain : (Wrapper) target;
  }

  private Object connectionOf(Object proxy) {
    return parent == null
        ? proxy
        : ((ConnectionGuard) Proxy.getInvocationHandler(parent)).connectionOf(parent);
  }

  /** The driver would refuse, since the transaction has begun, and would change the session. */
  private void setIsolation(int level) throws SQLException {
    String isolation = ISOLATION.get(level);
    if (isolation == null) {
      throw new SQLException("unknown isolation level " + level);
    }
    borrowed.timeLimit.ensureSetAfter(
        "SET TRANSACTION ISOLATION LEVEL " + isolation, borrowed.connection);
  }

  private ConnectionGuard child(Object proxy, Object result) {
    return new ConnectionGuard(transaction, borrowed, result, proxy, null);
  }

  private Object as(Class<?>... types) {
    return Proxy.newProxyInstance(ConnectionGuard.class.getClassLoader(), types, this);
  }
}
