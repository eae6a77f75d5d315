package dev.opledger.jdbc.internal;

import com.zaxxer.hikari.HikariPoolMXBean;
import dev.opledger.internal.Claim;
import dev.opledger.internal.Engine;
import dev.opledger.internal.Identity;
import dev.opledger.internal.Metrics;
import dev.opledger.internal.Outcome;
import dev.opledger.internal.Row;
import dev.opledger.internal.Settings;
import dev.opledger.internal.Store;
import dev.opledger.internal.Threads;
import dev.opledger.internal.Transaction;
import dev.opledger.internal.TransactionResult;
import dev.opledger.internal.TransactionResult.Committed;
import dev.opledger.internal.Transition;
import dev.opledger.jdbc.internal.ReadStatement.Found;
import java.security.SecureRandom;
import java.time.Duration;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.Properties;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.function.Function;
import javax.sql.DataSource;
import org.jspecify.annotations.Nullable;

/** One instance's store: routes each kind of request to the batcher of its statement. */
public final class PostgresStore implements Store, AutoCloseable {
  private final long instance = new SecureRandom().nextLong();
  private final Database database;
  private final Settings settings;
  private final Watchdog watchdog;
  private final @Nullable TransactionalDataSource transactions;
  private final TransitionStatements transitionStatements;
  private final ExecutorService side;
  private final Batcher<Claim, Boolean> inserts;
  private final Batcher<Claim, Boolean> replacements;
  private final Batcher<Identity, Found> reads;
  private final Batcher<Transition, Match> transitions;
  private volatile Metrics metrics = Metrics.NONE;

  /**
   * Connects, and checks or migrates the schema.
   *
   * @param credentials driver properties, which the URL overrides
   * @throws dev.opledger.LedgerException if that fails
   */
  public PostgresStore(
      String url,
      Properties credentials,
      Schema schema,
      boolean migrate,
      @Nullable DataSource application,
      Settings settings) {
    Properties properties = Database.driverDefaults(settings.databaseTimeout());
    properties.putAll(credentials);
    Startup.Server server = Startup.check(url, properties, schema, migrate, application);
    Duration timeout = settings.databaseTimeout();
    this.settings = settings;
    this.watchdog = new Watchdog(timeout);
    this.database =
        new Database(
            url, properties, schema, server.majorVersion(), timeout, watchdog, this::metrics);
    this.transactions =
        application == null
            ? null
            : new TransactionalDataSource(
                application,
                schema,
                Objects.requireNonNull(server.sessionLimits()),
                watchdog,
                timeout,
                this::metrics);
    this.side =
        new ThreadPoolExecutor(
            1,
            1,
            0,
            TimeUnit.SECONDS,
            new LinkedBlockingQueue<>(),
            Threads.named("side"),
            new ThreadPoolExecutor.DiscardPolicy());
    ClaimStatements claims = new ClaimStatements(database, settings);
    this.transitionStatements = new TransitionStatements(database, instance);
    this.inserts = new Batcher<>("claim", Claim::identity, claim -> 0, claims::insert, side);
    this.replacements =
        new Batcher<>("reclaim", Claim::identity, claim -> 0, claims::replace, side);
    this.reads =
        new Batcher<>(
            "read", Function.identity(), key -> 0, new ReadStatement(database)::read, side);
    this.transitions =
        new Batcher<>(
            "outcome",
            Transition::identity,
            PostgresStore::bytesOf,
            transitionStatements::apply,
            side);
  }

  public long instance() {
    return instance;
  }

  public Engine.Storage storage() {
    return new Engine.Storage(
        this,
        new PostgresHousekeeping(database, instance, settings.lease()),
        new PostgresInspection(database));
  }

  @Override
  public CompletableFuture<TransactionResult<Boolean>> claim(Claim claim) {
    return (claim.replaces() == null ? inserts : replacements).submit(claim);
  }

  @Override
  public CompletableFuture<TransactionResult<Optional<Row>>> read(Identity identity) {
    return reads
        .submit(identity)
        .thenCompose(
            result ->
                result instanceof Committed<Found> read && read.value().deferred()
                    ? read(identity)
                    : CompletableFuture.completedFuture(
                        result.map(found -> Optional.ofNullable(found.row()))));
  }

  @Override
  public CompletableFuture<TransactionResult<Match>> apply(Transition transition) {
    return transitions.submit(transition);
  }

  @Override
  public CompletableFuture<TransactionResult<Boolean>> recordContradiction(
      Identity identity, String detail) {
    return CompletableFuture.supplyAsync(
        () -> transitionStatements.recordContradiction(identity, detail), side);
  }

  @Override
  public boolean hasTransactions() {
    return transactions != null;
  }

  @Override
  public Transaction newTransaction(long deadlineNanos) {
    return new HandlerTransaction(Objects.requireNonNull(transactions), deadlineNanos);
  }

  /** The data source that handlers use. */
  public DataSource transactionalDataSource() {
    return Objects.requireNonNull(transactions);
  }

  public HikariPoolMXBean poolState() {
    return database.poolState();
  }

  public Metrics metrics() {
    return metrics;
  }

  public void setMetrics(Metrics metrics) {
    this.metrics = metrics;
  }

  @Override
  public void close() {
    List.of(inserts, replacements, reads, transitions).forEach(Batcher::close);
    side.shutdownNow();
    database.close();
    watchdog.close();
  }

  private static int bytesOf(Transition transition) {
    Outcome outcome = transition.outcome();
    return outcome == null ? 0 : outcome.bodyBytes();
  }
}
