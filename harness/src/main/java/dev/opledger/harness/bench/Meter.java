package dev.opledger.harness.bench;

import dev.opledger.fixtures.TestCluster;
import java.lang.management.ManagementFactory;
import java.time.Duration;
import java.util.HashMap;
import java.util.Map;
import java.util.function.Supplier;
import org.springframework.jdbc.core.simple.JdbcClient;

/** Runs a load and says what it cost. */
interface Meter {
  Round measure(Supplier<Load.Sample> load);

  /** Reads counters before and after the load, never during it. They cover the whole cluster. */
  static Meter of(TestCluster cluster, ProcessHandle jvm) {
    JdbcClient server = JdbcClient.create(cluster.admin().pool(1));
    return load -> {
      Positions before = positions(server);
      Map<Long, Long> postgresBefore = postgresCpuNanos(cluster);
      long jvmBefore = cpuNanos(jvm);
      long jitBefore = jitNanos();
      Load.Sample sample = load.get();
      long jit = jitNanos() - jitBefore;
      long jvmCpu = cpuNanos(jvm) - jvmBefore;
      long postgresCpu =
          postgresCpuNanos(cluster).entrySet().stream()
              .mapToLong(e -> e.getValue() - postgresBefore.getOrDefault(e.getKey(), 0L))
              .filter(nanos -> nanos > 0)
              .sum();
      Positions after = positions(server);
      return new Round(
          sample, jvmCpu, postgresCpu, jit, after.wal() - before.wal(), after.xid() - before.xid());
    };
  }

  /** Only a transaction that writes takes an id, so the ids used count write transactions. */
  record Positions(long wal, long xid) {}

  private static Positions positions(JdbcClient server) {
    return server
        .sql(
            """
            SELECT pg_current_wal_insert_lsn() - '0/0' AS wal,
              pg_snapshot_xmax(pg_current_snapshot()) AS xid
            """)
        .query((row, number) -> new Positions(row.getLong("wal"), row.getLong("xid")))
        .single();
  }

  private static Map<Long, Long> postgresCpuNanos(TestCluster cluster) {
    Map<Long, Long> byPid = new HashMap<>();
    cluster.process().children().forEach(child -> byPid.put(child.pid(), cpuNanos(child)));
    return byPid;
  }

  private static long cpuNanos(ProcessHandle process) {
    return process.info().totalCpuDuration().orElse(Duration.ZERO).toNanos();
  }

  private static long jitNanos() {
    return ManagementFactory.getCompilationMXBean().getTotalCompilationTime() * 1_000_000;
  }
}
