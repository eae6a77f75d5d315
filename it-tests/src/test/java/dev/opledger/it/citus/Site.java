package dev.opledger.it.citus;

import dev.opledger.fixtures.TestCitus;
import dev.opledger.fixtures.TestCluster;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Waiting;
import dev.opledger.grpc.TestBank;
import dev.opledger.jdbc.PostgresLedger;
import java.sql.Connection;
import java.sql.SQLException;
import java.sql.Statement;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Consumer;

/**
 * A distributed ledger on a coordinator and two workers of a test's own. Prepared transactions are
 * recovered only when the test says so, and no instance ever sweeps.
 */
final class Site implements AutoCloseable {
  final TestCitus citus = TestCitus.create(2);
  final TestDatabase database = citus.createDatabase();
  private final List<TestBank> banks = new ArrayList<>();

  Site() {
    citus.coordinator().set("citus.recover_2pc_interval", "1h");
    TestCitus.psql(database, PostgresLedger.citusDdl("opledger"));
  }

  TestBank bank() {
    return bank(database.url(), ledger -> {});
  }

  TestBank bank(String url, Consumer<PostgresLedger.Builder> settings) {
    Consumer<PostgresLedger.Builder> usual =
        ledger -> ledger.lease(Duration.ofHours(1)).databaseTimeout(Duration.ofMinutes(1));
    TestBank bank = TestBank.on(database).ledgerUrl(url).ledger(usual.andThen(settings)).start();
    banks.add(bank);
    return bank;
  }

  TestCluster worker(int index) {
    return citus.workers().get(index);
  }

  /** Keys whose operations are on this worker. */
  List<String> keysOn(int worker, int count) {
    return database.queryStrings(
        """
        SELECT 'key-' || n FROM generate_series(1, 1000) n JOIN pg_dist_shard_placement
          ON shardid = get_shard_id_for_distribution_column(
            'opledger.operation', sha256(('key-' || n)::bytea))
        WHERE nodeport = ? ORDER BY n LIMIT ?
        """,
        worker(worker).port(),
        count);
  }

  /** From now on, a worker that commits or prepares such a row waits until the gate is closed. */
  Gate gate(int worker, String condition) throws SQLException {
    TestDatabase there = database.atPort(worker(worker).port());
    there.execute(
        """
        SET citus.enable_ddl_propagation = off;
        SET citus.override_table_visibility = off;
        CREATE FUNCTION pass_gate() RETURNS trigger LANGUAGE plpgsql SET lock_timeout = 0 AS
          'BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN NULL; END'
        """);
    for (String shard : shardsOn(worker)) {
      there.execute(
          """
          SET citus.enable_manual_changes_to_shards = on;
          CREATE CONSTRAINT TRIGGER gate AFTER INSERT OR UPDATE ON %s DEFERRABLE INITIALLY DEFERRED
          FOR EACH ROW WHEN (%s) EXECUTE FUNCTION pass_gate()
          """
              .formatted(shard, condition));
    }
    Connection holder = there.connect();
    try (Statement statement = holder.createStatement()) {
      statement.execute("SELECT pg_advisory_lock(1)");
    }
    return new Gate(there, holder);
  }

  record Gate(TestDatabase worker, Connection holder) implements AutoCloseable {
    void awaitCommit() {
      Waiting.until(() -> worker.queryLong("SELECT count(*) FROM pg_locks WHERE NOT granted") > 0);
    }

    @Override
    public void close() throws SQLException {
      holder.close();
    }
  }

  List<String> shardsOn(int worker) {
    return database.queryStrings(
        "SELECT shard_name FROM citus_shards WHERE table_name = 'opledger.operation'::regclass AND nodeport = ?",
        worker(worker).port());
  }

  long prepared(int worker) {
    return worker(worker).admin().queryLong("SELECT count(*) FROM pg_prepared_xacts");
  }

  /** From now on the coordinator writes each commit, and waits before it tells the workers. */
  void holdDecisions() {
    citus.coordinator().set("synchronous_standby_names", "absent");
  }

  void awaitDecision() {
    String waiting = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'SyncRep'";
    Waiting.until(() -> database.queryLong(waiting) > 0);
  }

  void passDecisions() {
    citus.coordinator().set("synchronous_standby_names", "");
  }

  void recover() {
    Waiting.until(
        () -> {
          database.execute("SELECT recover_prepared_transactions()");
          return prepared(0) + prepared(1) == 0;
        });
  }

  @Override
  public void close() {
    for (TestBank bank : banks) {
      // After a failure a claim may be left prepared, and the ledger would wait for it.
      Thread.currentThread().interrupt();
      bank.ledger().close();
      Thread.interrupted();
      bank.close();
    }
    database.close();
    citus.close();
  }
}
