package dev.opledger.it.faults;

import dev.opledger.fixtures.TestCluster;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Waiting;
import java.util.concurrent.CompletableFuture;

/** A primary with one database, and its synchronous standby. */
final class ReplicatedPair implements AutoCloseable {
  private static final String WAITING = " FROM pg_stat_activity WHERE wait_event = 'SyncRep'";

  final TestCluster primary = TestCluster.create();
  final TestDatabase database = primary.createDatabase();
  final TestCluster standby = primary.standby();

  ReplicatedPair() {
    primary.set("synchronous_standby_names", TestCluster.STANDBY_NAME);
    awaitStandby();
  }

  /** A URL that names both servers, the standby first. */
  String url() {
    String port = ":" + primary.port() + "/";
    return database.url().replace(port, ":" + standby.port() + "," + database.host() + port);
  }

  /** The database as the standby has it. */
  TestDatabase copy() {
    return database.atPort(standby.port());
  }

  void awaitStandby() {
    String sync = "SELECT count(*) FROM pg_stat_replication WHERE sync_state = 'sync'";
    Waiting.until(() -> database.queryLong(sync) == 1);
  }

  /** How many commits are waiting for the standby. */
  long waitingCommits() {
    return database.queryLong("SELECT count(*)" + WAITING);
  }

  /** Ends those waits, which leaves each commit visible and unreplicated. */
  void cancelWaits() {
    database.execute("SELECT pg_cancel_backend(pid)" + WAITING);
  }

  /** Waits for a call's answer, and cancels every wait for the standby meanwhile. */
  <T> T cancellingWaits(CompletableFuture<T> call) {
    Waiting.until(
        () -> {
          cancelWaits();
          return call.isDone();
        });
    return call.join();
  }

  @Override
  public void close() {
    standby.close();
    primary.close();
  }
}
