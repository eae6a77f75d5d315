package dev.opledger.jdbc.internal.connection;

import com.zaxxer.hikari.HikariConfig;
import com.zaxxer.hikari.HikariDataSource;
import com.zaxxer.hikari.HikariPoolMXBean;
import dev.opledger.LedgerException;
import dev.opledger.internal.report.Metrics;
import dev.opledger.internal.store.TransactionResult;
import dev.opledger.jdbc.internal.connection.CommitFailureClassifier.Phase;
import dev.opledger.jdbc.internal.connection.Committer.RowReader;
import dev.opledger.jdbc.internal.schema.Schema;
import java.sql.Connection;
import java.sql.SQLException;
import java.sql.Statement;
import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.IntFunction;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * The ledger's own pool. Each use is a whole transaction in one round trip, which brings its own
 * settings and leaves none behind, so it works through a transaction-mode pooler and whatever the
 * database's defaults are.
 */
public final class Database implements AutoCloseable {
  /** The first version with {@code transaction_timeout}. */
  public static final int TRANSACTION_TIMEOUT_SINCE = 17;

  private static final Logger log = LoggerFactory.getLogger(Database.class);
  private static final byte[][] NO_KEYS = {};
  private static final int CALL_CONNECTIONS = 5;
  private static final int BACKGROUND_CONNECTIONS = 2;
  private static final int LEASE_CONNECTIONS = 1;
  private static final long MIN_POOL_WAIT_MILLIS = 250;
  private static final long LOG_PERIOD_NANOS = TimeUnit.SECONDS.toNanos(5);

  /**
   * One of the store's transactions.
   *
   * @param kind its name in metrics and logs
   * @param flush whether its commit waits for the disk and the synchronous standbys
   * @param planned whether the planner has a choice to make for it
   * @param sql statements, whose rows are all read in the same way
   */
  public record Query(String kind, boolean flush, boolean planned, String sql) {
    public Query(String kind, boolean flush, String sql) {
      this(kind, flush, true, sql);
    }
  }

  private final HikariDataSource pool;
  private final Schema schema;
  private final Duration timeout;
  private final Committer committer;
  private final Preamble preamble;
  private final Supplier<Metrics> metrics;
  private final Semaphore background = new Semaphore(BACKGROUND_CONNECTIONS, true);
  private final Semaphore searches = new Semaphore(BACKGROUND_CONNECTIONS - 1, true);
  private final AtomicLong nextLogNanos = new AtomicLong(System.nanoTime());
  private volatile Dialect dialect;

  public Database(
      OwnConnections connections,
      Schema schema,
      int serverVersion,
      Duration timeout,
      Committer committer,
      Supplier<Metrics> metrics) {
    this.schema = schema;
    this.timeout = timeout;
    this.committer = committer;
    this.preamble = new Preamble(schema, serverVersion, timeout);
    this.dialect = new OneServer(preamble);
    this.metrics = metrics;
    HikariConfig config = new HikariConfig();
    config.setPoolName("opledger");
    config.setDataSource(connections);
    // One for each thread that can ask, so that none of them waits for another.
    config.setMaximumPoolSize(CALL_CONNECTIONS + BACKGROUND_CONNECTIONS + LEASE_CONNECTIONS);
    config.setMinimumIdle(2);
    config.setConnectionTimeout(Math.max(MIN_POOL_WAIT_MILLIS, timeout.toMillis() / 2));
    config.setValidationTimeout(Math.max(MIN_POOL_WAIT_MILLIS, timeout.toMillis() / 10));
    config.setInitializationFailTimeout(-1);
    this.pool = new HikariDataSource(config);
  }

  /** As far as this instance has learnt. It changes at most once. */
  public Dialect dialect() {
    return dialect;
  }

  public void markDistributed() {
    if (dialect instanceof OneServer) {
      dialect = new Citus(preamble);
      log.info("Citus distributes the tables of schema {}", schema.name());
    }
  }

  /** Runs a transaction for calls or for the lease, whose threads each have a connection. */
  public <T> TransactionResult<List<T>> run(
      Query query, RowReader<T> reader, Object... parameters) {
    return run(Lane.CALLS, alone(query, parameters), reader);
  }

  /**
   * The same for statements that share one round trip and one commit, and the settings of the
   * first. There is more than one only where the dialect has divided them.
   */
  public <T> TransactionResult<List<T>> run(
      Lane lane, List<KeyedStatement> statements, RowReader<T> reader) {
    return send(statements, lane, reader);
  }

  /**
   * Runs a transaction for upkeep or an operator, on the few connections set aside for that.
   *
   * @throws LedgerException unless it is known to have committed
   */
  public <T> List<T> runInBackground(Query query, RowReader<T> reader, Object... parameters) {
    return runInBackground(alone(query, parameters), reader);
  }

  /** The same for any number of statements. */
  public <T> List<T> runInBackground(List<KeyedStatement> statements, RowReader<T> reader) {
    if (statements.isEmpty()) {
      return List.of();
    }
    return holding(background, () -> Failures.valueOf(send(statements, Lane.BACKGROUND, reader)));
  }

  /**
   * Runs an operator's walk over many rows, whose transactions are background ones. Such walks take
   * turns, so that they always leave upkeep a connection.
   */
  public <T> T search(Supplier<T> walk) {
    return holding(searches, walk);
  }

  private <T> T holding(Semaphore places, Supplier<T> work) {
    try {
      if (!places.tryAcquire(timeout.toNanos(), TimeUnit.NANOSECONDS)) {
        throw new LedgerException("the ledger's database connections are busy", null);
      }
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      throw new LedgerException("interrupted while waiting for a database connection", e);
    }
    try {
      return work.get();
    } finally {
      places.release();
    }
  }

  /**
   * Runs a statement that locks what it selects, once for each shard that holds one of {@code
   * keys}, in one background transaction.
   *
   * @param keys asked only if there are shards
   * @param parameters is told how many statements there are
   */
  public <T> List<T> runOnShards(
      Query query,
      Supplier<List<byte[]>> keys,
      IntFunction<List<Object>> parameters,
      RowReader<T> reader) {
    List<byte[][]> shards = dialect.shards(keys, this);
    return runInBackground(
        shards.stream()
            .map(shard -> new KeyedStatement(query, shard, parameters.apply(shards.size())))
            .toList(),
        reader);
  }

  private static List<KeyedStatement> alone(Query query, Object[] parameters) {
    return List.of(new KeyedStatement(query, NO_KEYS, Arrays.asList(parameters)));
  }

  private <T> TransactionResult<List<T>> send(
      List<KeyedStatement> statements, Lane lane, RowReader<T> reader) {
    Query query = statements.get(0).query();
    Dialect.Request request = dialect.request(statements, lane);
    long startNanos = System.nanoTime();
    TransactionResult<List<T>> result;
    try {
      Connection connection = pool.getConnection();
      try {
        // Past the pool, which takes Citus's word that a worker is down for a broken connection.
        Connection physical = connection.unwrap(Connection.class);
        result =
            committer.send(
                physical,
                request.sql(),
                request.skippedResults(),
                reader,
                request.parameters().toArray());
      } catch (SQLException | RuntimeException | Error e) {
        // The driver may have stopped in the middle of a message.
        pool.evictConnection(connection);
        throw e;
      }
      giveBack(connection, result.cause());
    } catch (SQLException e) {
      result = CommitFailureClassifier.classify(Phase.BORROWING, e);
    }
    metrics.get().roundTrip(query.kind(), System.nanoTime() - startNanos);
    logFailure(query, result.cause());
    return result;
  }

  private void giveBack(Connection connection, @Nullable Exception failure) {
    try (connection) {
      if (failure != null) {
        rollBackOrEvict(connection, failure);
      }
    } catch (SQLException e) {
      log.debug("Could not return a connection: {}", Failures.describe(e));
    }
  }

  private void rollBackOrEvict(Connection connection, Exception failure) {
    if (Failures.READ_ONLY.equals(Failures.stateOf(failure))) {
      // The server is no longer the primary. The pool does not notice that by itself.
      pool.getHikariPoolMXBean().softEvictConnections();
    }
    try (Statement statement = connection.createStatement()) {
      statement.execute("ROLLBACK");
    } catch (SQLException e) {
      pool.evictConnection(connection);
    }
  }

  private void logFailure(Query query, @Nullable Exception failure) {
    if (failure == null
        || Failures.LOCK_TIMEOUT.equals(Failures.stateOf(failure))
        || pool.isClosed()) {
      return;
    }
    long now = System.nanoTime();
    long due = nextLogNanos.get();
    if (now - due >= 0 && nextLogNanos.compareAndSet(due, now + LOG_PERIOD_NANOS)) {
      log.warn("The ledger's {} failed: {}", query.kind(), Failures.describe(failure));
    }
  }

  public HikariPoolMXBean poolState() {
    return pool.getHikariPoolMXBean();
  }

  @Override
  public void close() {
    pool.close();
  }
}
