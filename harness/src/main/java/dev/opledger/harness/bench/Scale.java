package dev.opledger.harness.bench;

import dev.opledger.fixtures.TestDatabase;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;

/**
 * Races the transfer on a large table, whose purge has a backlog, against a table of a tenth the
 * size with nothing to purge. A ledger is open only for its own round: left open, the large one's
 * purge would slow the small one's rounds too, and flatter the ratio.
 */
final class Scale {
  /** Long enough for a new ledger to fill its pools, prepare its statements and start to purge. */
  private static final Duration LEAD_IN = Duration.ofMillis(1500);

  /** Longer than the comparisons' rounds, since each pays for a lead-in. */
  private static final Duration ROUND = Duration.ofSeconds(2);

  private static final int ROUNDS = 15;
  private static final int BACKLOG_PER_SECOND = 15_000;
  private static final int GROWN_ROWS = 30_000;

  private final Rig rig;
  private final Options options;
  private final TestDatabase database;
  private final Teller teller;
  private final List<Long> purgedByRound = new ArrayList<>();

  Scale(Rig rig) {
    this.rig = rig;
    this.options = rig.options();
    this.database = rig.cluster().createDatabase();
    this.teller = new Teller(database);
  }

  void run() {
    warmUpAndWeigh();
    // Round 0 is not measured: it brings each table's hot pages back after the loading.
    long purgeMillis =
        ROUND.plus(LEAD_IN).toMillis() * (ROUNDS + 1)
            + (options.profile ? Profiler.LENGTH.plus(LEAD_IN).toMillis() : 0);
    fill("small", options.storedRows / 10, 0);
    fill("large", options.storedRows, purgeMillis * BACKLOG_PER_SECOND / 1000);
    rig.summary().figure("bytes-per-operation", "loaded", weigh("large"));
    database.execute("CHECKPOINT");

    Race race = new Race(rig);
    for (String schema : List.of("small", "large")) {
      Lane lane = schema.equals("large") ? purging(lane(schema)) : lane(schema);
      lane.run(Meter.of(rig.cluster(), ProcessHandle.current()), ROUND);
      race.enter("scale-" + schema, () -> lane);
    }
    purgedByRound.clear();
    Race.Results results = race.run(ROUNDS, ROUND);
    System.out.printf(
        Locale.ROOT,
        "Purged in each round and its lead-in: %s; %d expired rows are left%n",
        purgedByRound,
        expiredRows());
    rig.summary().figure("purged", "rows", (double) purgedByRound.stream().mapToLong(n -> n).sum());
    rig.summary().ratio("large/small", results.of("scale-large").over(results.of("scale-small")));
    if (options.profile) {
      new Profiler(rig.cluster(), database).profile(race);
    }
  }

  /** Warms the JIT up on a table that only real calls have written, and reports its size. */
  private void warmUpAndWeigh() {
    try (Contender ledger = open("grown")) {
      Race race = new Race(rig);
      race.enter("scale", () -> Lane.fresh(ledger.load(), teller, Load.CLIENTS, Call::transfer));
      race.warmUp(options.warmUp());
      long missing =
          Math.min(GROWN_ROWS, options.storedRows / 10)
              - database.queryLong("SELECT count(*) FROM grown.operation");
      teller.audit(ledger.load().runCount(missing, Call::transfer).answered());
    }
    rig.summary().figure("bytes-per-operation", "written", weigh("grown"));
  }

  private void fill(String schema, long kept, long expired) {
    long startNanos = System.nanoTime();
    try (Contender ledger = open(schema)) {
      teller.audit(ledger.load().runCount(1, Call::transfer).answered());
    }
    StoredRows.multiply(database, schema, kept, expired);
    System.out.printf(
        Locale.ROOT,
        "Loaded %s with %d rows and %d expired ones in %.0f s%n",
        schema,
        kept,
        expired,
        (System.nanoTime() - startNanos) / 1e9);
  }

  private double weigh(String schema) {
    String table = schema + ".operation";
    long rows = database.queryLong("SELECT count(*) FROM " + table);
    long heapBytes = database.queryLong("SELECT pg_table_size(?::regclass)", table) / rows;
    long indexBytes = database.queryLong("SELECT pg_indexes_size(?::regclass)", table) / rows;
    System.out.printf(
        "%s holds %s operations, each %s bytes of table and %s of indexes%n",
        schema, rows, heapBytes, indexBytes);
    return (double) (heapBytes + indexBytes);
  }

  private Lane lane(String schema) {
    return (meter, length) -> {
      try (Contender ledger = open(schema)) {
        teller.audit(ledger.load().runFor(LEAD_IN, Load.CLIENTS, Call::transfer).answered());
        return Lane.fresh(ledger.load(), teller, Load.CLIENTS, Call::transfer).run(meter, length);
      }
    };
  }

  /** Adds the check that the purge was at work to the end of each round. */
  private Lane purging(Lane lane) {
    return (meter, length) -> {
      long before = expiredRows();
      Round round = lane.run(meter, length);
      long after = expiredRows();
      if (after == before || after == 0) {
        throw new IllegalStateException(
            String.format(
                Locale.ROOT,
                "the purge did not run for the whole round: %d expired rows became %d",
                before,
                after));
      }
      purgedByRound.add(before - after);
      return round;
    };
  }

  private long expiredRows() {
    return database.queryLong("SELECT count(*) FROM large.operation WHERE expire_time < now()");
  }

  private Contender open(String schema) {
    return Contender.opledger(new Contender.Site(database, teller, options.connections), schema);
  }
}
