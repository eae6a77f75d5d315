package dev.opledger.jdbc.internal.handler;

import java.sql.Connection;
import java.sql.SQLException;
import java.time.Duration;
import java.util.function.BiFunction;
import javax.sql.DataSource;
import org.postgresql.core.BaseConnection;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** A connection of the application's pool, which gets it back as it was, or not at all. */
final class BorrowedConnection {
  private static final Logger log = LoggerFactory.getLogger(BorrowedConnection.class);
  private static final String TOMCAT_ENTRY = "org.apache.tomcat.jdbc.pool.PooledConnection";

  final Connection connection;

  /** The driver's connection behind the pool's. None of the handler's SQL goes to it directly. */
  final BaseConnection driver;

  final TransactionMark mark;
  final TimeLimit timeLimit;
  final OpenCopy copy = new OpenCopy();

  private final boolean wasAutoCommit;
  private final int networkTimeoutMillis;

  private BorrowedConnection(
      Connection connection, BiFunction<OwnBegin, TransactionMark, TimeLimit> limit)
      throws SQLException {
    this.connection = connection;
    this.driver = connection.unwrap(BaseConnection.class);
    this.mark = new TransactionMark(driver);
    this.timeLimit = limit.apply(new OwnBegin(connection, driver), mark);
    this.wasAutoCommit = connection.getAutoCommit();
    this.networkTimeoutMillis = connection.getNetworkTimeout();
    connection.setAutoCommit(false);
  }

  static BorrowedConnection from(
      DataSource pool, BiFunction<OwnBegin, TransactionMark, TimeLimit> limit) throws SQLException {
    Connection connection = pool.getConnection();
    try {
      return new BorrowedConnection(connection, limit);
    } catch (SQLException | RuntimeException e) {
      discard(connection);
      throw e;
    }
  }

  void limitNetworkWait(Duration timeout) throws SQLException {
    connection.setNetworkTimeout(Runnable::run, (int) timeout.toMillis());
  }

  /** Rolls back first: restoring autocommit would commit an open transaction. */
  void restore(Duration timeout) throws SQLException {
    limitNetworkWait(timeout);
    connection.rollback();
    connection.setAutoCommit(wasAutoCommit);
    connection.setNetworkTimeout(Runnable::run, networkTimeoutMillis);
  }

  /** Gives it back to the pool, once it is restored. */
  void close() {
    try {
      connection.close();
    } catch (SQLException | RuntimeException e) {
      discard();
    }
  }

  /** Cuts the connection, and has the pool replace it. */
  void discard() {
    discard(connection);
    copy.abandon();
  }

  /** The rollback fails, which is how most pools learn to evict a connection. */
  private static void discard(Connection connection) {
    try (connection) {
      try {
        connection.abort(Runnable::run);
      } finally {
        evictFromTomcat(connection);
      }
      connection.rollback();
    } catch (SQLException | RuntimeException expected) {
      log.trace("Discarded a connection");
    }
  }

  /** All but recent versions of Tomcat's pool would lend the dead connection again and again. */
  private static void evictFromTomcat(Connection connection) {
    try {
      Class<?> entry = Class.forName(TOMCAT_ENTRY, false, connection.getClass().getClassLoader());
      entry.getMethod("setDiscarded", boolean.class).invoke(connection.unwrap(entry), true);
    } catch (ReflectiveOperationException | SQLException anotherPool) {
      log.trace("The connection is not in Tomcat's pool");
    }
  }
}
