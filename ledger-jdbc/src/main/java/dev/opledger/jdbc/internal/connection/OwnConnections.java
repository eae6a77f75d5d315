package dev.opledger.jdbc.internal.connection;

import dev.opledger.internal.concurrent.Threads;
import java.sql.Connection;
import java.sql.SQLException;
import java.sql.SQLFeatureNotSupportedException;
import java.time.Duration;
import java.util.Objects;
import java.util.Properties;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import javax.sql.DataSource;
import org.jspecify.annotations.Nullable;
import org.postgresql.PGConnection;
import org.postgresql.jdbc.PgConnection;

/**
 * Opens the ledger's own connections, wherever they come from, and puts its time limits on them.
 * Thread-safe.
 *
 * <p>The pool has one thread for opening connections, and an application's data source or password
 * supplier may never return. So each opening has a thread of its own, which is given up after a
 * while.
 */
public final class OwnConnections extends SimpleSource {
  private static final int MAX_OPENINGS = 64;
  private static final int TIMEOUTS_PER_OPENING = 3;
  private static final Duration MIN_OPENING_TIME = Duration.ofSeconds(3);

  private final DataSource source;
  private final @Nullable Login login;
  private final Duration timeout;
  private final Duration openingTime;
  private final Semaphore openings = new Semaphore(MAX_OPENINGS);

  private OwnConnections(
      DataSource source, @Nullable Login login, Duration timeout, Duration searchTime) {
    this.source = source;
    this.login = login;
    this.timeout = timeout;
    Duration allowed = timeout.multipliedBy(TIMEOUTS_PER_OPENING).plus(searchTime);
    this.openingTime = allowed.compareTo(MIN_OPENING_TIME) < 0 ? MIN_OPENING_TIME : allowed;
  }

  /** Takes them from the application's source of unpooled connections. */
  public static OwnConnections from(DataSource source, @Nullable Login login, Duration timeout) {
    return new OwnConnections(source, login, timeout, Duration.ZERO);
  }

  /**
   * Takes them from the driver.
   *
   * @param credentials driver properties, which the URL overrides
   * @param login overrides the URL
   */
  public static OwnConnections from(
      String url, Properties credentials, @Nullable Login login, Duration timeout) {
    Properties defaults = UrlSource.defaults(timeout, timeout);
    defaults.setProperty("ApplicationName", "opledger");
    defaults.setProperty("logServerErrorDetail", "false");
    defaults.putAll(credentials);
    UrlSource source = new UrlSource(url, defaults, null);
    return new OwnConnections(source, login, timeout, source.longestSearch());
  }

  @Override
  public Connection getConnection() throws SQLException {
    if (!openings.tryAcquire()) {
      throw new SQLException(
          MAX_OPENINGS + " earlier attempts to connect have still not returned",
          Failures.CANNOT_CONNECT);
    }
    CompletableFuture<Connection> opened = new CompletableFuture<>();
    Thread opener = Threads.named("connect").newThread(() -> openInto(opened));
    opener.start();
    try {
      return opened.orTimeout(openingTime.toMillis(), TimeUnit.MILLISECONDS).get();
    } catch (ExecutionException e) {
      opener.interrupt();
      throw explained(Objects.requireNonNull(e.getCause()));
    } catch (InterruptedException e) {
      // The opener may have finished meanwhile.
      if (!opened.cancel(false) && !opened.isCompletedExceptionally()) {
        opened.join().close();
      }
      opener.interrupt();
      Thread.currentThread().interrupt();
      throw new SQLException("interrupted while connecting", Failures.CANNOT_CONNECT, e);
    }
  }

  @Override
  public Connection getConnection(String user, String password) throws SQLException {
    throw new SQLFeatureNotSupportedException();
  }

  private void openInto(CompletableFuture<Connection> opened) {
    try {
      Connection connection = login == null ? source.getConnection() : login.connect(source);
      boolean taken = false;
      try {
        prepare(connection);
        taken = opened.complete(connection);
      } finally {
        if (!taken) {
          connection.close();
        }
      }
    } catch (SQLException | RuntimeException | Error e) {
      opened.completeExceptionally(e);
    } finally {
      openings.release();
    }
  }

  private void prepare(Connection connection) throws SQLException {
    // In whole seconds, as the driver's own setting is. The committer acts sooner.
    int limitMillis = (int) TimeUnit.SECONDS.toMillis(timeout.plusMillis(999).toSeconds());
    int ownMillis = connection.getNetworkTimeout();
    boolean chosenInUrl = source instanceof UrlSource;
    if (ownMillis == 0 || (ownMillis > limitMillis && !chosenInUrl)) {
      connection.setNetworkTimeout(Runnable::run, limitMillis);
    }
    connection.setAutoCommit(true);
    PGConnection driver = connection.unwrap(PGConnection.class);
    if (driver.getPrepareThreshold() < 0) {
      // The driver would describe a whole script first, with the tables that it has yet to create.
      driver.setPrepareThreshold(1);
      connection.unwrap(PgConnection.class).setForceBinary(false);
    }
  }

  private SQLException explained(Throwable failure) {
    if (failure instanceof SQLException sql) {
      return sql;
    }
    return new SQLException(
        failure instanceof TimeoutException
            ? "no connection was opened within " + openingTime.toMillis() + " ms"
            : "the data source threw " + failure.getClass().getName(),
        Failures.CANNOT_CONNECT,
        failure);
  }
}
