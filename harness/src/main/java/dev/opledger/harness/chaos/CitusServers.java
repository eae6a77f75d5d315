package dev.opledger.harness.chaos;

import dev.opledger.fixtures.TestCitus;
import dev.opledger.fixtures.TestCluster;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Waiting;
import dev.opledger.jdbc.PostgresLedger;
import java.util.List;

/** A coordinator and two workers, with a distributed ledger. */
final class CitusServers implements Databases {
  private final TestCitus citus = TestCitus.create(2);
  private final TestCluster coordinator = citus.coordinator();
  private final TestDatabase database = citus.createDatabase();

  CitusServers() {
    // Keeps crash recovery short.
    citus.nodes().forEach(node -> node.set("max_wal_size", "128MB"));
    citus.nodes().forEach(TestCluster::cheapenLogins);
    TestCitus.psql(database, PostgresLedger.citusDdl("opledger"));
  }

  @Override
  public TestDatabase primary() {
    return database;
  }

  @Override
  public List<TestDatabase> workers() {
    return citus.workers().stream().map(worker -> database.atPort(worker.port())).toList();
  }

  @Override
  public List<Integer> ports() {
    return List.of(coordinator.port(), coordinator.port());
  }

  @Override
  public void shutDown(boolean immediately, long downMillis) throws InterruptedException {
    if (immediately) {
      coordinator.stopImmediately();
    } else {
      coordinator.stop();
    }
    Thread.sleep(downMillis);
    coordinator.start();
  }

  void killWorker(int index, long downMillis) throws InterruptedException {
    TestCluster worker = citus.workers().get(index % citus.workers().size());
    worker.stopImmediately();
    Thread.sleep(downMillis);
    worker.start();
  }

  /**
   * Crashes the coordinator, and returns how many prepared transactions that left on the workers.
   *
   * @param afterDecision whether it first holds some transactions that it has committed itself,
   *     before it has told the workers
   */
  long killCoordinator(boolean afterDecision, long downMillis) throws InterruptedException {
    if (afterDecision) {
      coordinator.set("synchronous_standby_names", "absent");
      // This takes effect at the next start.
      coordinator.admin().execute("ALTER SYSTEM RESET synchronous_standby_names");
      String held = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'SyncRep'";
      Waiting.until(() -> database.queryLong(held) > 0 && prepared() > 0);
    }
    coordinator.stopImmediately();
    Thread.sleep(downMillis);
    long left = prepared();
    coordinator.start();
    return left;
  }

  long prepared() {
    return workers().stream()
        .mapToLong(worker -> worker.queryLong("SELECT count(*) FROM pg_prepared_xacts"))
        .sum();
  }

  @Override
  public void close() {
    citus.close();
  }
}
