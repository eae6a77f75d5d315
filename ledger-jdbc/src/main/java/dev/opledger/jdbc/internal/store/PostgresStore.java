package dev.opledger.jdbc.internal.store;

import com.zaxxer.hikari.HikariPoolMXBean;
import dev.opledger.internal.concurrent.Workers;
import dev.opledger.internal.model.Claim;
import dev.opledger.internal.model.Identity;
import dev.opledger.internal.model.Outcome;
import dev.opledger.internal.model.Row;
import dev.opledger.internal.model.Settings;
import dev.opledger.internal.model.Transition;
import dev.opledger.internal.report.Metrics;
import dev.opledger.internal.store.Storage;
import dev.opledger.internal.store.Store;
import dev.opledger.internal.store.Transaction;
import dev.opledger.internal.store.TransactionResult;
import dev.opledger.internal.store.TransactionResult.Committed;
import dev.opledger.jdbc.internal.connection.Committer;
import dev.opledger.jdbc.internal.connection.Database;
import dev.opledger.jdbc.internal.connection.OwnConnections;
import dev.opledger.jdbc.internal.handler.TransactionalDataSource;
import dev.opledger.jdbc.internal.schema.Schema;
import dev.opledger.jdbc.internal.store.ReadStatement.Found;
import java.security.SecureRandom;
import java.time.Duration;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.function.Function;
import java.util.function.LongSupplier;
import javax.sql.DataSource;
import org.jspecify.annotations.Nullable;

/** One instance's store: routes each kind of request to the batcher of its statement. */
public final class PostgresStore implements Store, AutoCloseable {
  private final long instance = new SecureRandom().nextLong();
  private final Database database;
  private final Settings settings;
  private final Committer committer;
  private final @Nullable TransactionalDataSource transactions;
  private final TransitionStatements transitionStatements;
  private final SideThread side = new SideThread();
  private final Batcher<Claim, Boolean> inserts;
  private final Batcher<Claim, Boolean> replacements;
  private final Batcher<Identity, Found> reads;
  private final Batcher<Transition, Match> transitions;
  private volatile Metrics metrics = Metrics.NONE;

  /**
   * Connects, and checks or migrates the schema.
   *
   * @throws dev.opledger.LedgerException if that fails
   */
  public PostgresStore(
      OwnConnections connections,
      Schema schema,
      boolean migrate,
      @Nullable DataSource application,
      Settings settings,
      Workers workers) {
    Startup.Server server = Startup.check(connections, schema, migrate, application);
    Duration timeout = settings.databaseTimeout();
    this.settings = settings;
    this.committer = new Committer(timeout);
    this.database =
        new Database(connections, schema, server.majorVersion(), timeout, committer, this::metrics);
    this.transactions =
        application == null
            ? null
            : new TransactionalDataSource(
                application,
                schema,
                Objects.requireNonNull(server.sessionLimits()),
                database::dialect,
                committer,
                timeout,
                this::metrics);
    Batcher.Shared shared = new Batcher.Shared(workers, side, timeout);
    ClaimStatements claims = new ClaimStatements(database, settings);
    this.transitionStatements = new TransitionStatements(database, instance);
    this.inserts = new Batcher<>(Claim::identity, claim -> 0, claims::insert, shared);
    this.replacements = new Batcher<>(Claim::identity, claim -> 0, claims::replace, shared);
    this.reads =
        new Batcher<>(Function.identity(), key -> 0, new ReadStatement(database)::read, shared);
    this.transitions =
        new Batcher<>(
            Transition::identity, PostgresStore::bytesOf, transitionStatements::apply, shared);
  }

  public Storage storage() {
    return new Storage(
        instance,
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
  public Transaction newTransaction(LongSupplier remainingNanos) {
    return Objects.requireNonNull(transactions).newTransaction(remainingNanos);
  }

  /** The data source that handlers use. */
  public TransactionalDataSource transactionalDataSource() {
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
    side.close();
    database.close();
    committer.close();
  }

  private static int bytesOf(Transition transition) {
    Outcome outcome = transition.outcome();
    return outcome == null ? 0 : outcome.bodyBytes();
  }
}
