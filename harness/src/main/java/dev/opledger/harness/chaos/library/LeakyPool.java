package dev.opledger.harness.chaos.library;

import static java.util.Objects.requireNonNull;

import com.zaxxer.hikari.HikariDataSource;
import java.sql.Connection;
import java.sql.SQLException;
import javax.sql.DataSource;
import org.postgresql.core.BaseConnection;

/** A pool that lets a thread have the driver's connection behind the one that it last borrowed. */
final class LeakyPool extends HikariDataSource {
  private static final ThreadLocal<Connection> LAST = new ThreadLocal<>();

  LeakyPool(DataSource connections) {
    setDataSource(connections);
    setMaximumPoolSize(12);
    setMinimumIdle(1);
    setConnectionTimeout(5_000);
    setValidationTimeout(500);
  }

  @Override
  public Connection getConnection() throws SQLException {
    Connection connection = super.getConnection();
    LAST.set(connection.unwrap(BaseConnection.class));
    return connection;
  }

  Connection leak() {
    return requireNonNull(LAST.get(), "this thread has borrowed no connection");
  }
}
