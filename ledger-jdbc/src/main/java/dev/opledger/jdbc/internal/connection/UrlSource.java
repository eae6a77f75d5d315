package dev.opledger.jdbc.internal.connection;

import java.sql.Connection;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Properties;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;
import org.postgresql.Driver;

/**
 * Opens connections to the primary among a URL's hosts. Thread-safe.
 *
 * <p>The driver spends one {@code connectTimeout} on all the hosts of a URL, so a silent host
 * leaves the next no time. This class gives the driver one host at a time, each with a time limit
 * of its own, and begins with the one that last served, so that a silent host is waited for once.
 */
public final class UrlSource extends SimpleSource {
  /** A login is several round trips and a slow hash, however short the other limits are. */
  private static final int MIN_LOGIN_SECONDS = 5;

  /** For the whole JVM, so that the application's pool and the ledger's tell each other. */
  private static final Map<Set<String>, String> LAST_SERVED = new ConcurrentHashMap<>();

  private final String url;
  private final Properties defaults;
  private final List<String> hosts = new ArrayList<>();
  private final long loginSeconds;
  private final @Nullable Login login;

  /**
   * Does not connect.
   *
   * @param url one that the driver can read
   * @param defaults driver properties, which the URL overrides
   * @param login overrides the URL
   */
  public UrlSource(String url, Properties defaults, @Nullable Login login) {
    this.login = login;
    this.url = url;
    this.defaults = defaults;
    Properties settings = settings();
    String[] names = settings.getProperty("PGHOST").split(",", -1);
    String[] ports = settings.getProperty("PGPORT").split(",", -1);
    for (int i = 0; i < names.length; i++) {
      hosts.add(names[i] + ":" + ports[i]);
    }
    if (Boolean.parseBoolean(settings.getProperty("loadBalanceHosts"))) {
      Collections.shuffle(hosts);
    }
    long chosen = seconds(settings, "loginTimeout");
    this.loginSeconds =
        chosen > 0 ? chosen : Math.max(MIN_LOGIN_SECONDS, seconds(settings, "connectTimeout"));
  }

  /** The driver's settings for any connection. Its own defaults wait for ever, or for a standby. */
  public static Properties defaults(Duration connectTimeout, Duration socketTimeout) {
    Properties properties = new Properties();
    properties.setProperty("connectTimeout", wholeSeconds(connectTimeout));
    properties.setProperty("socketTimeout", wholeSeconds(socketTimeout));
    properties.setProperty("socketFactory", ClosableSockets.class.getName());
    properties.setProperty("tcpKeepAlive", "true");
    properties.setProperty("targetServerType", "primary");
    return properties;
  }

  /** How long it takes to find that no host answers. */
  Duration longestSearch() {
    return Duration.ofSeconds(loginSeconds * hosts.size());
  }

  @Override
  public Connection getConnection() throws SQLException {
    return login == null ? search(settings()) : login.connect(this);
  }

  /** Uses these credentials in place of the URL's. */
  @Override
  public Connection getConnection(String user, String password) throws SQLException {
    Properties given = new Properties();
    given.putAll(defaults);
    // A URL with no database means the one that is named after the user.
    given.setProperty("user", user);
    Properties settings = Objects.requireNonNull(Driver.parseURL(url, given));
    settings.setProperty("user", user);
    settings.setProperty("password", Objects.requireNonNullElse(password, ""));
    return search(settings);
  }

  /** Read for each connection, since the driver may take the password from {@code .pgpass}. */
  private Properties settings() {
    return Objects.requireNonNull(Driver.parseURL(url, defaults), "unreadable database URL");
  }

  private Connection search(Properties settings) throws SQLException {
    settings.setProperty("loginTimeout", Long.toString(loginSeconds));
    // Shown one host, the driver would take a standby even where it is to prefer a primary.
    boolean needsPrimary =
        hosts.size() > 1 || settings.getProperty("targetServerType", "").matches("primary|master");
    if (needsPrimary) {
      settings.setProperty("targetServerType", "any");
    }
    List<SQLException> failures = new ArrayList<>();
    Set<String> group = Set.copyOf(hosts);
    int first = Math.max(0, hosts.indexOf(LAST_SERVED.get(group)));
    for (int i = 0; i < hosts.size(); i++) {
      String host = hosts.get((first + i) % hosts.size());
      try {
        Connection connection =
            Objects.requireNonNull(
                new Driver().connect("jdbc:postgresql://" + host + "/", settings));
        if (needsPrimary) {
          closeUnlessPrimary(connection, host);
        }
        LAST_SERVED.put(group, host);
        return connection;
      } catch (SQLException e) {
        failures.add(e);
      }
    }
    throw mostTelling(failures);
  }

  /**
   * Asks the server itself. The driver goes by what it is told at login, and PgBouncer goes on
   * telling of a standby after its promotion.
   */
  private void closeUnlessPrimary(Connection connection, String host) throws SQLException {
    try (Statement statement = connection.createStatement()) {
      int ownMillis = connection.getNetworkTimeout();
      connection.setNetworkTimeout(
          Runnable::run, Math.toIntExact(TimeUnit.SECONDS.toMillis(loginSeconds)));
      try (ResultSet row = statement.executeQuery("SHOW transaction_read_only")) {
        if (!row.next() || row.getBoolean(1)) {
          throw new SQLException(
              "the server at " + host + " is not a primary: it is read-only",
              Failures.CANNOT_CONNECT);
        }
      }
      connection.setNetworkTimeout(Runnable::run, ownMillis);
    } catch (SQLException e) {
      connection.close();
      throw e;
    }
  }

  /** A server's refusal, as of a password, says more than another host's silence. */
  private static SQLException mostTelling(List<SQLException> failures) {
    SQLException chosen =
        failures.stream()
            .filter(failure -> !Failures.CANNOT_CONNECT.equals(failure.getSQLState()))
            .findFirst()
            .orElse(failures.get(0));
    failures.remove(chosen);
    failures.forEach(chosen::addSuppressed);
    return chosen;
  }

  /** Zero for what is no number, which is left for the driver to report. */
  private static long seconds(Properties settings, String name) {
    String value = settings.getProperty(name, "");
    return value.matches("[0-9]{1,6}(\\.[0-9]*)?")
        ? (long) Math.ceil(Double.parseDouble(value))
        : 0;
  }

  private static String wholeSeconds(Duration time) {
    return Long.toString(time.plusMillis(999).toSeconds());
  }
}
