package dev.opledger.spring.autoconfigure;

import com.zaxxer.hikari.HikariCredentialsProvider;
import com.zaxxer.hikari.HikariDataSource;
import com.zaxxer.hikari.pool.HikariPool;
import com.zaxxer.hikari.util.Credentials;
import dev.opledger.spring.internal.transaction.Routes;
import java.sql.Connection;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.Objects;
import javax.sql.DataSource;
import org.jspecify.annotations.Nullable;
import org.springframework.boot.jdbc.DataSourceBuilder;
import org.springframework.boot.jdbc.DataSourceUnwrapper;
import org.springframework.boot.jdbc.UnsupportedDataSourcePropertyException;
import org.springframework.jdbc.datasource.AbstractDataSource;
import org.springframework.jdbc.datasource.SimpleDriverDataSource;
import org.springframework.jdbc.support.JdbcUtils;

/**
 * Opens connections as the application's pool does, but outside it. It asks the pool for its
 * credentials each time, so whatever rotates the pool's password rotates the ledger's.
 */
final class UnpooledConnections extends AbstractDataSource {
  private final DataSource pool;

  /** Of a routing data source it takes the present route, which at the start is the default one. */
  UnpooledConnections(DataSource application) {
    this.pool = Objects.requireNonNull(Routes.current(application));
  }

  @Override
  public Connection getConnection() throws SQLException {
    return open(null);
  }

  @Override
  public Connection getConnection(String user, String password) throws SQLException {
    return open(Credentials.of(user, password));
  }

  private Connection open(@Nullable Credentials given) throws SQLException {
    HikariDataSource hikari = DataSourceUnwrapper.unwrap(pool, HikariDataSource.class);
    if (hikari == null) {
      return open(plain(pool), given);
    }
    if (hikari.getHikariPoolMXBean() == null) {
      hikari.getConnection().close();
    }
    HikariCredentialsProvider provider = hikari.getCredentialsProvider();
    Credentials login =
        given != null
            ? given
            : provider != null ? provider.getCredentials() : hikari.getCredentials();
    Connection connection =
        open(((HikariPool) hikari.getHikariPoolMXBean()).getUnwrappedDataSource(), login);
    // It may be a SET ROLE, on which the rights to the ledger's tables depend.
    String initSql = hikari.getConnectionInitSql();
    if (initSql != null) {
      try (Statement statement = connection.createStatement()) {
        statement.execute(initSql);
      } catch (SQLException e) {
        JdbcUtils.closeConnection(connection);
        throw e;
      }
    }
    return connection;
  }

  private static DataSource plain(DataSource pool) throws SQLException {
    try {
      return DataSourceBuilder.derivedFrom(pool).type(SimpleDriverDataSource.class).build();
    } catch (UnsupportedDataSourcePropertyException e) {
      throw new SQLException(
          "opledger cannot tell how the application's DataSource connects. Set opledger.db to the URL of the database that it writes to.",
          e);
    }
  }

  private static Connection open(DataSource source, @Nullable Credentials login)
      throws SQLException {
    return login == null || login.getUsername() == null
        ? source.getConnection()
        : source.getConnection(login.getUsername(), login.getPassword());
  }
}
