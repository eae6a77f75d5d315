package dev.opledger.harness.bench;

import dev.opledger.fixtures.TestCitus;
import dev.opledger.fixtures.TestCluster;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.jdbc.PostgresLedger;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.function.Supplier;

/**
 * Measures how the work of the transfer divides among the servers of Citus. They share this
 * machine's processors, so it shows what each would have to carry, and no speed-up.
 */
final class Division {
  private static final List<Integer> WORKERS = List.of(1, 2, 4);
  private static final int SHARDS = 32;
  private static final Duration WARM_UP = Duration.ofSeconds(10);
  private static final Duration LENGTH = Duration.ofSeconds(15);

  private Division() {}

  static void run(Path programs, Options options) {
    System.setProperty(TestCitus.PROPERTY, programs.toString());
    System.out.printf(
        Locale.ROOT,
        "%n== citus%n%-8s %-12s %8s %8s | per call: %7s %7s%n",
        "workers",
        "server",
        "calls/s",
        "rows %",
        "PG us",
        "WAL B");
    try (TestCluster plain = TestCluster.create()) {
      measure(options, List.of(plain), plain.createDatabase());
    }
    for (int workers : WORKERS) {
      try (TestCitus citus = TestCitus.create(workers)) {
        citus.coordinator().set("citus.shard_count", Integer.toString(SHARDS));
        TestDatabase database = citus.createDatabase();
        database.execute(PostgresLedger.citusDdl("opledger"));
        measure(options, citus.nodes(), database);
      }
    }
  }

  private static void measure(Options options, List<TestCluster> servers, TestDatabase database) {
    Teller teller = new Teller(database);
    database.distribute("bank.account", "name");
    database.distribute("bank.transfer", "id");
    try (database;
        Contender ledger =
            Contender.opledger(
                new Contender.Site(database, teller, options.connections), "opledger")) {
      Load load = ledger.load();
      teller.audit(load.runFor(WARM_UP, Load.CLIENTS, Call::transfer).answered());
      List<Round> rounds = new ArrayList<>();
      // Each server's meter stands round those of the servers before it.
      Supplier<Load.Sample> run = () -> load.runFor(LENGTH, Load.CLIENTS, Call::transfer);
      for (TestCluster server : servers) {
        Meter meter = Meter.of(server, ProcessHandle.current());
        Supplier<Load.Sample> inner = run;
        run =
            () -> {
              Round round = meter.measure(inner);
              rounds.add(round);
              return round.sample();
            };
      }
      teller.audit(run.get().answered());
      for (int i = 0; i < servers.size(); i++) {
        Round round = rounds.get(i);
        System.out.printf(
            Locale.ROOT,
            "%-8d %-12s %8.0f %8.1f | %17.0f %7.0f%n",
            servers.size() - 1,
            i > 0 ? "worker " + i : servers.size() > 1 ? "coordinator" : "alone",
            round.callsPerSecond(),
            100.0
                * rowsOn(servers.get(i), database)
                / database.queryLong("SELECT count(*) FROM opledger.operation"),
            round.postgresCpuNanos() / 1000.0 / round.calls(),
            (double) round.walBytes() / round.calls());
      }
    } finally {
      servers.forEach(server -> server.admin().close());
    }
  }

  private static long rowsOn(TestCluster server, TestDatabase database) {
    return database.isOnCitus()
        ? database.queryLong(
            """
            SELECT coalesce(sum(result::bigint), 0) FROM run_command_on_placements(
              'opledger.operation', 'SELECT count(*) FROM %s') WHERE nodeport = ?
            """,
            server.port())
        : database.queryLong("SELECT count(*) FROM opledger.operation");
  }
}
