package dev.opledger.jdbc;

import dev.opledger.Attempt;
import dev.opledger.AttemptWrapper;
import dev.opledger.Effect;
import dev.opledger.Ledger;
import dev.opledger.LedgerException;
import dev.opledger.Reconciler;
import dev.opledger.internal.AbstractLedger;
import dev.opledger.internal.Engine;
import dev.opledger.internal.call.Hooks;
import dev.opledger.internal.concurrent.Threads;
import dev.opledger.internal.concurrent.Workers;
import dev.opledger.internal.model.Identity;
import dev.opledger.internal.model.Settings;
import dev.opledger.jdbc.internal.connection.Login;
import dev.opledger.jdbc.internal.connection.OwnConnections;
import dev.opledger.jdbc.internal.schema.Schema;
import dev.opledger.jdbc.internal.store.PostgresStore;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Properties;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.BiConsumer;
import java.util.function.Supplier;
import javax.sql.DataSource;
import org.jspecify.annotations.Nullable;

/**
 * A {@link Ledger} that keeps its operations in PostgreSQL. Thread-safe. Any number of instances
 * may share a database, and each opens up to 8 connections of its own.
 */
public final class PostgresLedger extends AbstractLedger implements AutoCloseable {
  private final PostgresStore store;
  private final AtomicBoolean closed = new AtomicBoolean();

  private PostgresLedger(Engine engine, PostgresStore store) {
    super(engine);
    this.store = store;
  }

  /**
   * Begins to describe a ledger.
   *
   * @param jdbcUrl such as {@code jdbc:postgresql://host/db?user=app}; with several hosts, the
   *     ledger follows whichever is the primary
   */
  public static Builder builder(String jdbcUrl) {
    return new Builder(Objects.requireNonNull(jdbcUrl, "jdbcUrl"), null);
  }

  /**
   * Begins to describe a ledger whose own connections come from a data source.
   *
   * @param connections opens a new physical connection each time, as {@code PGSimpleDataSource}
   *     does. Do not pass a pool: the ledger pools up to 8 of them itself, so that it never waits
   *     for one that a handler holds. It puts its time limits on them, and neither changes nor
   *     closes the data source
   */
  public static Builder builder(DataSource connections) {
    return new Builder(null, Objects.requireNonNull(connections, "connections"));
  }

  /**
   * Returns the SQL that creates the ledger's tables, for teams that run their own migrations.
   *
   * @throws IllegalArgumentException if {@code schema} is not a plain identifier
   */
  public static String ddl(String schema) {
    return new Schema(schema).ddl();
  }

  /**
   * Returns the SQL that upgrades the tables of any earlier release, for teams that run their own
   * migrations. It is one statement, which is safe to run while instances serve, and to repeat.
   *
   * @throws IllegalArgumentException if {@code schema} is not a plain identifier
   */
  public static String upgradeDdl(String schema) {
    return new Schema(schema).upgradeDdl();
  }

  /**
   * Returns the SQL that distributes the ledger's tables on Citus, after creating or upgrading them
   * if need be. It is safe to run while instances serve, and to repeat. For a ledger that holds
   * operations, its statements must be sent one by one and outside a transaction, as psql does.
   *
   * @throws IllegalArgumentException if {@code schema} is not a plain identifier
   */
  public static String citusDdl(String schema) {
    return new Schema(schema).citusDdl();
  }

  /**
   * Returns one data source for the whole application. Inside a {@code TRANSACTIONAL} attempt it is
   * {@link #transactionalDataSource}. Anywhere else, a step included, it is the pool given to
   * {@link Builder#transactions}. Work that a handler moves to another thread needs gRPC's {@code
   * Context} or {@link Attempt#wrap}, or it gets the pool and commits by itself. Work that has the
   * attempt gets the pool after its commit, and an {@code SQLException} after its rollback.
   *
   * @throws IllegalStateException if {@link Builder#transactions} was not called
   */
  public DataSource dataSource() {
    Engine.of(this).requireSupport(Effect.TRANSACTIONAL);
    return store.transactionalDataSource().orApplication();
  }

  /**
   * Returns the data source for {@code TRANSACTIONAL} handlers. Keep it, or ask for it each time.
   *
   * <p>It hands out the one connection of the attempt bound to the calling thread, and throws
   * {@code SQLException} if there is none. What is written there commits together with the outcome,
   * when the handler has answered and returned. The connection dies with the attempt. It refuses
   * {@code commit()}, {@code rollback()}, {@code setAutoCommit(true)} and their SQL forms, and
   * {@code RESET ALL}. A refusal rolls the attempt back whatever the handler then says. Savepoints
   * work, and so does setting the isolation level before the first query. {@code unwrap} gives
   * {@code PGConnection}, with its COPY API, but none of the driver's classes.
   *
   * @throws IllegalStateException if {@link Builder#transactions} was not called
   */
  public DataSource transactionalDataSource() {
    Engine.of(this).requireSupport(Effect.TRANSACTIONAL);
    return store.transactionalDataSource();
  }

  /**
   * Whether the ledger is open, its latest contact with the database succeeded, and its table takes
   * new rows, as a locked or full one does not. It is kept up to date with no calls. Never blocks.
   */
  public boolean isHealthy() {
    return Engine.of(this).isHealthy();
  }

  /**
   * Stops claiming, waits for running attempts to store their outcomes, and disconnects. It waits
   * at most the longest timeout plus three database timeouts. Later calls get {@code
   * LEDGER_UNAVAILABLE}. Close the ledger before the data source for transactions, and never from a
   * handler, for which it would wait. An interrupt ends the wait, and a second call returns at
   * once.
   */
  @Override
  public void close() {
    if (closed.compareAndSet(false, true)) {
      Engine.of(this).close();
      store.close();
    }
  }

  PostgresStore store() {
    return store;
  }

  /**
   * A ledger's settings. Not thread-safe. Each method throws {@link IllegalArgumentException} for a
   * value out of range.
   */
  public static final class Builder {
    private static final int MAX_STORED_BYTES = 256 << 20;

    private final @Nullable String url;
    private final @Nullable DataSource connections;
    private final Properties credentials = new Properties();
    private final Map<String, Reconciler> reconcilers = new HashMap<>();
    private @Nullable Login login;
    private final List<AttemptWrapper> wrappers = new ArrayList<>();
    private BiConsumer<Attempt, Throwable> exceptionListener = Hooks.NONE.exceptionListener();
    private @Nullable DataSource transactions;
    private Schema schema = new Schema("opledger");
    private boolean migrate = true;
    private Duration lease = Duration.ofSeconds(10);
    private Duration timeout = Duration.ofSeconds(60);
    private Duration duplicateWait = Duration.ofSeconds(5);
    private Duration retention = Duration.ofHours(24);
    private Duration databaseTimeout = Duration.ofSeconds(5);
    private int maxStoredResponseBytes = 4 << 20;
    private int maxStoredMetadataBytes = 8 << 10;
    private int maxCalls = 1024;
    private long maxBufferedBytes = 32 << 20;
    private int pauseAfter = 10;

    private Builder(@Nullable String url, @Nullable DataSource connections) {
      this.url = url;
      this.connections = connections;
    }

    /** Sets the user and password, where the URL gives none. */
    public Builder credentials(String user, String password) {
      credentials.setProperty("user", user);
      credentials.setProperty("password", password);
      login = connections == null ? null : new Login(user, () -> password);
      return this;
    }

    /**
     * Sets the user, and a supplier that is asked for the password for each new connection, so that
     * a rotated password or a short-lived token needs no restart. They replace the URL's or the
     * data source's own. The supplier is called on the ledger's threads and may block. If it
     * throws, the ledger keeps the connections that it has and asks again. If the server refuses a
     * new password, the one that last worked is tried.
     */
    public Builder credentials(String user, Supplier<String> password) {
      login = new Login(user, password);
      return this;
    }

    /**
     * Sets the application's pool, from which {@code TRANSACTIONAL} attempts borrow. It must reach
     * the ledger's database. The ledger never closes it.
     */
    public Builder transactions(DataSource dataSource) {
      this.transactions = Objects.requireNonNull(dataSource, "dataSource");
      return this;
    }

    /** Sets the schema of the ledger's tables. The default is {@code opledger}. */
    public Builder schema(String name) {
      this.schema = new Schema(name);
      return this;
    }

    /**
     * Sets whether {@link #start} creates and upgrades the tables, as it does by default, or only
     * checks them, which needs no DDL rights.
     */
    public Builder migrate(boolean migrate) {
      this.migrate = migrate;
      return this;
    }

    /** Sets how long a silent instance keeps its attempts. The default is 10 seconds. */
    public Builder lease(Duration lease) {
      this.lease = Settings.checkTime("lease", lease);
      return this;
    }

    /** Sets how long an attempt may run, counted from its claim. The default is 60 seconds. */
    public Builder timeout(Duration timeout) {
      this.timeout = Settings.checkTime("timeout", timeout);
      return this;
    }

    /** Sets how long a duplicate waits for a running call's outcome. The default is 5 seconds. */
    public Builder duplicateWait(Duration wait) {
      this.duplicateWait = Settings.checkRange("wait", wait, Duration.ZERO, Settings.MAX_TIME);
      return this;
    }

    /**
     * Sets how long a finished operation is kept. A retry after that runs again, so it must outlast
     * every client's retries. The default is 24 hours.
     */
    public Builder retention(Duration retention) {
      this.retention = Settings.checkRetention(retention);
      return this;
    }

    /**
     * Sets how long a call waits for each of the ledger's own steps: its claim, its commit, and its
     * outcome or fence. The default is 5 seconds.
     */
    public Builder databaseTimeout(Duration timeout) {
      this.databaseTimeout = Settings.checkTime("database timeout", timeout);
      return this;
    }

    /**
     * Sets the largest response that is stored. A larger one rolls a {@code TRANSACTIONAL} attempt
     * back; an {@code EXTERNAL} one is sent once and recorded without it. The default is 4 MiB.
     */
    public Builder maxStoredResponseBytes(int bytes) {
      this.maxStoredResponseBytes =
          Settings.checkRange("stored response limit", bytes, 0, MAX_STORED_BYTES);
      return this;
    }

    /**
     * Sets how much of an answer's headers, trailers and status message is stored. An answer with
     * more is treated like one whose response is too large. The default is 8 KiB.
     */
    public Builder maxStoredMetadataBytes(int bytes) {
      this.maxStoredMetadataBytes =
          Settings.checkRange("stored metadata limit", bytes, 0, MAX_STORED_BYTES);
      return this;
    }

    /**
     * Sets how many keyed calls may be running or waiting; more get {@code OVERLOADED}. Duplicates
     * of one call may take a quarter of them. Callers that hold few may go up to a quarter over the
     * limit, so that a flood shuts nobody out. The default is 1,024.
     */
    public Builder maxCalls(int calls) {
      this.maxCalls = Settings.checkRange("limit on calls", calls, 1, 1_000_000);
      return this;
    }

    /**
     * Sets how many bytes of requests those calls may hold together; more get {@code OVERLOADED}.
     * Unstored responses may hold as much again, and so may unread replays. The default is 32 MiB.
     */
    public Builder maxBufferedBytes(long bytes) {
      this.maxBufferedBytes =
          Settings.checkRange("limit on buffered bytes", bytes, 1L, Long.MAX_VALUE / 2);
      return this;
    }

    /**
     * Sets how many attempts of a method may end unknown in a row before it is paused: for one
     * caller if they were all that caller's, and otherwise for all. New calls then get {@code
     * NOT_APPLIED}, and replays go on. A trial call passes now and then, at most 30 seconds apart,
     * and a definite result ends the pause. The default is 10, and 0 turns pauses off.
     */
    public Builder pauseAfter(int unknowns) {
      this.pauseAfter =
          Settings.checkRange("number of unknowns before a pause", unknowns, 0, 1_000_000);
      return this;
    }

    /**
     * Has {@code reconciler} settle a method's unknowns, in place of any given before.
     *
     * @param method such as {@code pkg.Service/Method}
     */
    public Builder reconciler(String method, Reconciler reconciler) {
      reconcilers.put(Identity.methodName(method), Objects.requireNonNull(reconciler));
      return this;
    }

    /** Has {@code wrapper} run around every attempt, inside those that were added before it. */
    public Builder wrapAttempts(AttemptWrapper wrapper) {
      wrappers.add(Objects.requireNonNull(wrapper, "wrapper"));
      return this;
    }

    /**
     * Gives {@code listener} each exception of a handler, a wrapper or an {@code afterCommit}
     * callback, on the thread that threw it, unless it is a refusal. The ledger's own log leaves
     * out their messages, which can quote a payload.
     */
    public Builder exceptionListener(BiConsumer<Attempt, Throwable> listener) {
      this.exceptionListener = Objects.requireNonNull(listener, "listener");
      return this;
    }

    /**
     * Connects, prepares the schema and starts the ledger's threads. It blocks meanwhile, does not
     * retry, and leaves nothing open if it fails.
     *
     * @throws LedgerException if the database cannot be used, its schema does not suit this
     *     version, or the data source for transactions reaches another database
     */
    public PostgresLedger start() {
      Settings settings =
          new Settings(
              lease,
              timeout,
              duplicateWait,
              retention,
              databaseTimeout,
              maxStoredResponseBytes,
              maxStoredMetadataBytes,
              maxCalls,
              maxBufferedBytes,
              pauseAfter);
      Workers workers = new Workers();
      PostgresStore store =
          new PostgresStore(ownConnections(), schema, migrate, transactions, settings, workers);
      try {
        return new PostgresLedger(
            new Engine(
                settings,
                store.storage(),
                Threads.around(workers),
                reconcilers,
                new Hooks(List.copyOf(wrappers), exceptionListener),
                store::metrics),
            store);
      } catch (RuntimeException e) {
        store.close();
        throw e;
      }
    }

    private OwnConnections ownConnections() {
      if (connections != null) {
        return OwnConnections.from(connections, login, databaseTimeout);
      }
      String checked = DatabaseUrl.forDriver(Objects.requireNonNull(url));
      return OwnConnections.from(checked, credentials, login, databaseTimeout);
    }
  }
}
