package dev.opledger.jdbc.internal.connection;

import java.io.PrintWriter;
import java.sql.SQLException;
import java.sql.SQLFeatureNotSupportedException;
import java.util.logging.Logger;
import javax.sql.DataSource;
import org.jspecify.annotations.Nullable;

/**
 * A data source that only hands out connections. It keeps time limits of its own, so the login
 * timeout that a pool sets goes nowhere. Given a URL instead, HikariCP would set {@code
 * DriverManager}'s, for the whole JVM.
 */
public abstract class SimpleSource implements DataSource {
  /** How long a closing pool waits for a connection that is still being opened. */
  private volatile int loginTimeoutSeconds;

  @Override
  public void setLoginTimeout(int seconds) {
    loginTimeoutSeconds = seconds;
  }

  @Override
  public int getLoginTimeout() {
    return loginTimeoutSeconds;
  }

  @Override
  public boolean isWrapperFor(Class<?> type) {
    return type.isInstance(this);
  }

  @Override
  public <T> T unwrap(Class<T> type) throws SQLException {
    if (isWrapperFor(type)) {
      return type.cast(this);
    }
    throw new SQLException("this data source wraps no " + type.getName());
  }

  @Override
  public Logger getParentLogger() throws SQLFeatureNotSupportedException {
    throw new SQLFeatureNotSupportedException();
  }

  @Override
  public void setLogWriter(@Nullable PrintWriter unused) {}

  @Override
  public @Nullable PrintWriter getLogWriter() {
    return null;
  }
}
