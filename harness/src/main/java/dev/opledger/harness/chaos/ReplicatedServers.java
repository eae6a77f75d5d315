package dev.opledger.harness.chaos;

import static org.awaitility.Awaitility.await;

import dev.opledger.fixtures.TestCluster;
import dev.opledger.fixtures.TestDatabase;
import java.time.Duration;
import java.util.List;

/**
 * A primary and its synchronous standby. One thread injects faults; any may ask for the primary.
 */
final class ReplicatedServers implements Databases {
  private final TestDatabase database;
  private volatile TestCluster primary;
  private TestCluster standby;
  private boolean swapped;
  private long cancelledWaits;

  ReplicatedServers() {
    primary = TestCluster.create();
    // Keeps crash recovery, and the copy that makes a standby, short.
    primary.set("max_wal_size", "128MB");
    primary.cheapenLogins();
    database = primary.createDatabase();
    standby = primary.standby();
    waitForStandbyFromNowOn();
  }

  /** A promoted standby keeps its place. */
  @Override
  public List<Integer> ports() {
    return swapped
        ? List.of(standby.port(), primary.port())
        : List.of(primary.port(), standby.port());
  }

  int standbyPort() {
    return standby.port();
  }

  @Override
  public TestDatabase primary() {
    return database.atPort(primary.port());
  }

  @Override
  public void shutDown(boolean immediately, long downMillis) throws InterruptedException {
    if (immediately) {
      primary.stopImmediately();
    } else {
      primary.stop();
    }
    Thread.sleep(downMillis);
    primary.start();
    awaitStandby();
  }

  /**
   * Promotes the standby.
   *
   * @param overlapMillis how long the old primary goes on taking writes that it can never
   *     replicate, while their waits for the standby are cancelled; with 0 it crashes first
   */
  void promote(long overlapMillis) throws InterruptedException {
    if (overlapMillis == 0) {
      primary.stopImmediately();
    }
    standby.promote();
    for (long end = System.currentTimeMillis() + overlapMillis;
        System.currentTimeMillis() < end; ) {
      Thread.sleep(100);
      cancelWaitsForStandby();
    }
    TestCluster old = primary;
    primary = standby;
    standby = old;
    swapped = !swapped;
    old.close();
  }

  /** Each of these commits succeeds with a warning, and is lost with the old primary. */
  private void cancelWaitsForStandby() {
    cancelledWaits +=
        primary
            .admin()
            .queryLong(
                "SELECT count(*) FILTER (WHERE pg_cancel_backend(pid)) FROM pg_stat_activity"
                    + " WHERE wait_event = 'SyncRep'");
  }

  long cancelledWaits() {
    return cancelledWaits;
  }

  /** Puts a new standby in the old primary's place. The primary is stopped while it is copied. */
  void replaceStandby() {
    standby = primary.standby();
    waitForStandbyFromNowOn();
  }

  private void waitForStandbyFromNowOn() {
    primary.set("synchronous_standby_names", TestCluster.STANDBY_NAME);
    awaitStandby();
  }

  /** A standby may be promoted only once it has whatever was acknowledged without it. */
  private void awaitStandby() {
    awaitStandbyAt("0/0");
    awaitStandbyAt(primary.admin().queryString("SELECT pg_current_wal_flush_lsn()::text"));
  }

  private void awaitStandbyAt(String position) {
    String sql =
        "SELECT count(*) FROM pg_stat_replication"
            + " WHERE sync_state = 'sync' AND flush_lsn >= ?::pg_lsn";
    await()
        .pollInSameThread()
        .atMost(Duration.ofMinutes(2))
        .until(() -> primary.admin().queryLong(sql, position) > 0);
  }

  @Override
  public List<TestDatabase> workers() {
    return List.of();
  }

  @Override
  public void close() {
    standby.close();
    primary.close();
  }
}
