package dev.opledger.harness.bench;

import static java.util.Objects.requireNonNull;

import dev.opledger.fixtures.TestDatabase;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Supplier;

/** Races opledger against its rivals, on one database. */
final class Comparisons {
  private static final String OPLEDGER = "opledger";
  private static final String TEXTBOOK = "textbook";
  private static final String LONE_PROXY = "proxy-alone";
  private static final int REPLAYED_KEYS = 4_000;

  private final Rig rig;
  private final Teller teller;
  private final Contender.Site site;
  private final Map<String, Contender> contenders = new HashMap<>();

  Comparisons(Rig rig) {
    TestDatabase database = rig.cluster().createDatabase();
    this.rig = rig;
    this.teller = new Teller(database);
    this.site = new Contender.Site(database, teller, rig.options().connections);
  }

  void run(List<Row> rows, Duration warmUp) {
    try {
      Race race = new Race(rig);
      rows.forEach(row -> enter(race, row.workload(), row.rival()));
      if (rows.contains(Row.PROXY_TEXTBOOK)) {
        enter(race, LONE_PROXY, TEXTBOOK);
        // The race cannot see when another process's compiler is done.
        Load proxy = load("proxy", OPLEDGER);
        teller.audit(proxy.runFor(warmUp.dividedBy(2), Load.CLIENTS, Call::transfer).answered());
      }
      race.warmUp(warmUp);
      site.database().execute("ANALYZE");
      Race.Results results = race.run(rig.options().rounds(), rig.options().roundLength());
      rows.forEach(row -> report(row, results));
      if (rig.options().profile) {
        new Profiler(rig.cluster(), site.database()).profile(race);
      }
    } finally {
      contenders.values().forEach(Contender::close);
      site.database().close();
    }
  }

  private void enter(Race race, String workload, String rival) {
    for (String contender : List.of(rival, OPLEDGER)) {
      race.enter(laneName(workload, contender), () -> lane(workload, contender));
    }
  }

  private void report(Row row, Race.Results results) {
    Series ours = results.of(laneName(row.workload(), OPLEDGER));
    Series theirs = results.of(laneName(row.workload(), row.rival()));
    rig.summary().ratio(row.label, ours.over(theirs));
    rig.summary().figure("p99", row.label, ours.latencyMillis(99) / theirs.latencyMillis(99));
    if (row == Row.PROXY_TEXTBOOK) {
      double added =
          results.of(laneName(LONE_PROXY, OPLEDGER)).latencyMillis(50)
              - results.of(laneName(LONE_PROXY, TEXTBOOK)).latencyMillis(50);
      rig.summary().figure("added-ms", row.label, added);
    }
  }

  private static String laneName(String workload, String contender) {
    return workload + "-" + contender;
  }

  private Lane lane(String workload, String contender) {
    String setting =
        switch (workload) {
          case "remote", "spring", "http", "proxy" -> workload;
          case LONE_PROXY -> "proxy";
          default -> "library";
        };
    Load load = load(setting, contender);
    Supplier<Call<?, ?>> calls = workload.equals("external") ? Call::payout : Call::transfer;
    if (!List.of("bare", "floor").contains(contender)) {
      Lane.requireProtection(load, teller, calls);
    }
    return switch (workload) {
      case "replay" -> Lane.replays(load, teller, REPLAYED_KEYS, calls);
      case "single-client", "remote", LONE_PROXY -> Lane.fresh(load, teller, 1, calls);
      default -> Lane.fresh(load, teller, Load.CLIENTS, calls);
    };
  }

  /** Starts the contender unless it is running. */
  private Load load(String setting, String contender) {
    return contenders.computeIfAbsent(laneName(setting, contender), this::start).load();
  }

  private Contender start(String name) {
    return switch (name) {
      case "library-bare" -> Contender.bare(site);
      case "library-floor" -> Contender.floor(site);
      case "library-textbook", "proxy-textbook" -> Contender.textbook(site);
      case "library-dbos" -> Contender.dbos(site);
      case "library-release" -> Contender.release(site, requireNonNull(rig.options().release));
      case "library-opledger" -> Contender.opledger(site, OPLEDGER);
      case "remote-textbook" -> Contender.textbook(site.remote());
      case "remote-opledger" -> Contender.opledger(site.remote(), OPLEDGER);
      case "spring-textbook" -> SpringContenders.textbook(site);
      case "spring-opledger" -> SpringContenders.starter(site);
      case "http-textbook" -> HttpContenders.textbook(site);
      case "http-opledger" -> HttpContenders.filter(site);
      case "proxy-opledger" -> Executable.proxy(site);
      default -> throw new IllegalArgumentException(name);
    };
  }
}
