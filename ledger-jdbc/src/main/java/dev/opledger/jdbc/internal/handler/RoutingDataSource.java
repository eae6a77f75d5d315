package dev.opledger.jdbc.internal.handler;

import java.io.PrintWriter;
import java.sql.Connection;
import java.sql.SQLException;
import java.sql.SQLFeatureNotSupportedException;
import java.util.logging.Logger;
import javax.sql.DataSource;
import org.jspecify.annotations.Nullable;

/**
 * Lends the attempt's connection inside a {@code TRANSACTIONAL} attempt, and the pool's outside.
 */
final class RoutingDataSource implements DataSource {
  private final TransactionalDataSource attempts;

  RoutingDataSource(TransactionalDataSource attempts) {
    this.attempts = attempts;
  }

  @Override
  public Connection getConnection() throws SQLException {
    Connection joined = attempts.getConnectionUnlessCommitted();
    return joined == null ? attempts.application.getConnection() : joined;
  }

  @Override
  public Connection getConnection(String user, String password) throws SQLException {
    return (attempts.isInUncommittedAttempt() ? attempts : attempts.application)
        .getConnection(user, password);
  }

  @Override
  public @Nullable PrintWriter getLogWriter() throws SQLException {
    return attempts.application.getLogWriter();
  }

  @Override
  public void setLogWriter(@Nullable PrintWriter out) throws SQLException {
    attempts.application.setLogWriter(out);
  }

  @Override
  public int getLoginTimeout() throws SQLException {
    return attempts.application.getLoginTimeout();
  }

  @Override
  public void setLoginTimeout(int seconds) throws SQLException {
    attempts.application.setLoginTimeout(seconds);
  }

  @Override
  public Logger getParentLogger() throws SQLFeatureNotSupportedException {
    return attempts.application.getParentLogger();
  }

  /** Reaches the pool, as a framework does that reports the pool's state. */
  @Override
  public <T> T unwrap(Class<T> type) throws SQLException {
    return type.isInstance(this) ? type.cast(this) : attempts.application.unwrap(type);
  }

  @Override
  public boolean isWrapperFor(Class<?> type) throws SQLException {
    return type.isInstance(this) || attempts.application.isWrapperFor(type);
  }
}
