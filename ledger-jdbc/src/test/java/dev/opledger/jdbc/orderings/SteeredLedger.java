package dev.opledger.jdbc.orderings;

import com.zaxxer.hikari.HikariDataSource;
import dev.opledger.AttemptWrapper;
import dev.opledger.Command;
import dev.opledger.Effect;
import dev.opledger.Finding;
import dev.opledger.Ledger;
import dev.opledger.Result;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Waiting;
import dev.opledger.internal.AbstractLedger;
import dev.opledger.internal.Engine;
import dev.opledger.internal.call.Hooks;
import dev.opledger.internal.concurrent.Threads;
import dev.opledger.internal.concurrent.Timers;
import dev.opledger.internal.concurrent.Workers;
import dev.opledger.internal.model.Identity;
import dev.opledger.internal.model.Operation;
import dev.opledger.internal.model.Settings;
import dev.opledger.internal.model.State;
import dev.opledger.internal.recovery.Findings;
import dev.opledger.internal.report.Metrics;
import dev.opledger.internal.store.Storage;
import dev.opledger.jdbc.internal.connection.OwnConnections;
import dev.opledger.jdbc.internal.schema.Schema;
import dev.opledger.jdbc.internal.store.PostgresStore;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.SQLException;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.atomic.AtomicInteger;

/**
 * An engine on real PostgreSQL whose clock and store a test steers. Its time limits are so long
 * that none passes by itself, and it does no background work.
 */
final class SteeredLedger implements AutoCloseable {
  static final Duration TIMEOUT = Duration.ofHours(1);
  static final Duration DATABASE_TIMEOUT = Duration.ofMinutes(5);

  final SkippingClock clock = new SkippingClock();
  final SteeredStore store;
  final Engine engine;
  final Ledger ledger;
  final AtomicInteger contradictions = new AtomicInteger();

  private final Workers workers = new Workers();
  private final TestDatabase database;
  private final PostgresStore postgres;
  private final HikariDataSource pool;
  private final List<Run> runs = new CopyOnWriteArrayList<>();

  /** One call, whose handler makes its effect and then waits to be told how to end. */
  final class Run {
    private final CompletableFuture<Ledger.Block> ending = new CompletableFuture<>();
    private final CompletableFuture<Result> result;
    volatile boolean started;

    private Run(Effect effect, String key) {
      Ledger.Block block =
          attempt -> {
            if (effect == Effect.TRANSACTIONAL) {
              debit(key);
            }
            started = true;
            return ending.join().run(attempt);
          };
      result =
          CompletableFuture.supplyAsync(
              () -> ledger.runOnce(command(effect, key), block), task -> new Thread(task).start());
    }

    Run awaitStart() {
      Waiting.until(() -> started);
      return this;
    }

    Run end(Ledger.Block how) {
      ending.complete(how);
      return this;
    }

    Run succeed() {
      return end(attempt -> new byte[] {1});
    }

    Result result() {
      Waiting.until(result::isDone);
      return result.join();
    }
  }

  SteeredLedger(TestDatabase database, AttemptWrapper... wrappers) {
    this.database = database;
    database.execute("CREATE TABLE IF NOT EXISTS debit (memo text)");
    pool = database.pool(2);
    Settings settings =
        new Settings(
            Duration.ofDays(1),
            TIMEOUT,
            Duration.ZERO,
            Duration.ofDays(1),
            DATABASE_TIMEOUT,
            1024,
            1024,
            16,
            1 << 20,
            0);
    postgres =
        new PostgresStore(
            OwnConnections.from(database.url(), new Properties(), null, DATABASE_TIMEOUT),
            new Schema("opledger"),
            true,
            pool,
            settings,
            workers);
    Storage real = postgres.storage();
    store = new SteeredStore(real.calls());
    var noUpkeep = new ScheduledThreadPoolExecutor(1, new ThreadPoolExecutor.DiscardPolicy());
    noUpkeep.shutdown();
    Metrics metrics =
        new Metrics() {
          @Override
          public void contradiction() {
            contradictions.incrementAndGet();
          }
        };
    engine =
        new Engine(
            settings,
            new Storage(real.instance(), store.store(), real.housekeeping(), real.inspection()),
            new Threads(new Timers(clock::nanoTime, clock, workers), workers, noUpkeep),
            Map.of(),
            new Hooks(List.of(wrappers), (attempt, thrown) -> {}),
            () -> metrics);
    ledger = new AbstractLedger(engine) {};
  }

  static Command command(Effect effect, String key) {
    return Command.of(effect, "tester", "test.Bank/Pay", key, new byte[0]);
  }

  Run call(Effect effect, String key) {
    Run run = new Run(effect, key);
    runs.add(run);
    return run;
  }

  /** For handlers: the transactional effect. */
  void debit(String key) throws SQLException {
    execute("INSERT INTO debit VALUES ('" + key + "')");
  }

  /** For handlers: runs SQL in the attempt's transaction. */
  void execute(String sql) throws SQLException {
    try (Connection connection = postgres.transactionalDataSource().getConnection();
        PreparedStatement statement = connection.prepareStatement(sql)) {
      statement.execute();
    }
  }

  long debits(String key) {
    return database.queryLong("SELECT count(*) FROM debit WHERE memo = ?", key);
  }

  Operation operation(String key) {
    return operation(key, "test.Bank/Pay");
  }

  Operation operation(String key, String method) {
    return engine
        .inspection()
        .find(Identity.of(key, "tester", method).id())
        .orElseThrow()
        .operation();
  }

  void awaitState(String key, State state) {
    Waiting.until(() -> operation(key).state() == state);
  }

  /** Lets the timeout and a lease pass on the database's clock, which a test cannot skip. */
  void age(String key) {
    database.execute(
        "UPDATE opledger.operation SET deadline = now() - interval '2 days' WHERE key_hash = sha256(convert_to(?, 'UTF8'))",
        key);
  }

  void resolve(String key, Finding finding) throws Findings.Refusal {
    resolve(operation(key), finding);
  }

  void resolve(Operation operation, Finding finding) throws Findings.Refusal {
    engine.findings().resolve(operation.identity().id(), operation.token().etag(), finding, "olga");
  }

  void awaitIdle() {
    Waiting.until(() -> engine.callsInFlight() == 0);
  }

  /** Closes the ledger without waiting for its calls. */
  void closeInterrupted() {
    Thread.currentThread().interrupt();
    engine.close();
    Thread.interrupted();
    postgres.close();
  }

  @Override
  public void close() {
    runs.forEach(Run::succeed);
    // A test that failed may have left a request held.
    closeInterrupted();
    pool.close();
  }
}
