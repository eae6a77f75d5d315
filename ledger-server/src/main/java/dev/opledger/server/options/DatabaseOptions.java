package dev.opledger.server.options;

import dev.opledger.LedgerException;
import dev.opledger.jdbc.DatabaseUrl;
import dev.opledger.jdbc.PostgresLedger;
import dev.opledger.postgres.EmbeddedPostgres;
import dev.opledger.server.startup.Resources;
import dev.opledger.server.startup.StartupException;
import java.io.IOException;
import java.net.UnknownHostException;
import java.nio.file.Path;
import java.sql.SQLException;
import java.time.Duration;
import java.util.Properties;
import javax.sql.DataSource;
import org.jspecify.annotations.Nullable;
import org.postgresql.Driver;
import picocli.CommandLine.Help.Visibility;
import picocli.CommandLine.Option;
import picocli.CommandLine.TypeConversionException;

/** Which database an instance uses. */
@SuppressWarnings("NullAway.Init") // picocli sets the fields that have a default.
public final class DatabaseOptions {
  private static final Duration CHECK_TIMEOUT = Duration.ofSeconds(15);

  @Option(
      names = "--db",
      paramLabel = "URL",
      // The default in force may be OPLEDGER_DB, password and all.
      showDefaultValue = Visibility.NEVER,
      description =
          "The database, as postgres://USER:PASSWORD@HOST:PORT/DATABASE or a JDBC URL. Instances"
              + " may share it.%n  Default: an embedded PostgreSQL, for one instance")
  public @Nullable DatabaseUrl url;

  @Option(
      names = "--db-password-file",
      paramLabel = "FILE",
      description =
          "A file that holds the password of the user in --db. It is read again for each new"
              + " connection, so a rotated password needs no restart.%n"
              + "  Default: the password in --db")
  @Nullable Path passwordFile;

  @Option(
      names = "--data-dir",
      paramLabel = "DIR",
      defaultValue = ".opledger",
      description = "Where the embedded PostgreSQL and the demo keep their files.")
  public Path dataDirectory;

  private @Nullable Login login;

  private record Login(String user, PasswordFile password) {}

  public static DatabaseUrl parseUrl(String text) {
    if (text.isBlank()) {
      throw new TypeConversionException(
          "it is empty; give a URL, or leave it unset for the embedded database");
    }
    try {
      return DatabaseUrl.parse(text);
    } catch (IllegalArgumentException e) {
      throw new TypeConversionException(e.getMessage());
    }
  }

  /** Returns the URL of a database that has just answered, starting the embedded one if need be. */
  public String open(Resources resources) {
    if (passwordFile != null) {
      login = new Login(userOfUrl(), new PasswordFile(passwordFile));
    }
    if (url != null) {
      checkConnection(url);
      return url.jdbcUrl();
    }
    try {
      return resources.add(EmbeddedPostgres.start(dataDirectory)).jdbcUrl();
    } catch (IOException e) {
      throw new StartupException("Cannot start the " + describe(), e);
    }
  }

  /** Begins a ledger on the database that {@link #open} returned. */
  public PostgresLedger.Builder ledger(String jdbcUrl) {
    PostgresLedger.Builder builder = PostgresLedger.builder(jdbcUrl);
    return login == null ? builder : builder.credentials(login.user(), login.password());
  }

  /** Returns a source of new connections to that database, for another pool. */
  public DataSource connections(String jdbcUrl, Duration socketTimeout) {
    DatabaseUrl opened = DatabaseUrl.parse(jdbcUrl);
    return login == null
        ? opened.dataSource(socketTimeout)
        : opened.dataSource(socketTimeout, login.user(), login.password());
  }

  public String describe() {
    return url == null
        ? "embedded PostgreSQL in " + dataDirectory.toAbsolutePath()
        : url.toString();
  }

  private String userOfUrl() {
    Properties settings = url == null ? null : Driver.parseURL(url.jdbcUrl(), null);
    String user = settings == null ? null : settings.getProperty("user");
    if (user == null) {
      throw new StartupException(
          "--db-password-file needs --db with a user, as in postgres://USER@HOST/DATABASE");
    }
    return user;
  }

  private void checkConnection(DatabaseUrl url) {
    String problem = "Cannot connect to the database " + url;
    try {
      connections(url.jdbcUrl(), CHECK_TIMEOUT).getConnection().close();
    } catch (LedgerException e) {
      throw new StartupException(problem, e);
    } catch (SQLException e) {
      if (login != null && login.password().get().matches("\\s.*|.*\\s")) {
        problem += " (the password in its file begins or ends with a space)";
      }
      // The driver says only "the connection attempt failed" about a network error.
      if (e.getCause() instanceof UnknownHostException) {
        throw new StartupException(problem + ": unknown host");
      }
      throw new StartupException(
          problem, e.getCause() instanceof IOException network ? network : e);
    }
  }
}
