package dev.opledger.harness.bench;

import dev.opledger.fixtures.TestCluster;
import dev.opledger.fixtures.TestDatabase;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.URI;
import java.nio.file.Files;
import java.nio.file.Path;
import java.text.ParseException;
import java.time.Duration;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.stream.Collectors;
import jdk.jfr.Configuration;
import jdk.jfr.Recording;

/** Shows where each lane's time goes, in the JVM and in PostgreSQL. */
final class Profiler {
  static final Duration LENGTH = Duration.ofSeconds(6);

  private static final String STATEMENTS =
      """
      SELECT round(s.calls / n, 3) AS runs, round((total_exec_time * 1000 / n)::numeric) AS exec_us,
        round((total_plan_time * 1000 / n)::numeric) AS plan_us,
        round((shared_blks_hit + shared_blks_read) / n, 1) AS pages,
        round(shared_blks_read / n, 2) AS reads, round(wal_bytes / n) AS wal_bytes,
        CASE WHEN toplevel THEN '' ELSE '(nested) ' END
          || left(regexp_replace(query, '\\s+', ' ', 'g'), 90) AS statement
      FROM pg_stat_statements s, (SELECT ?::numeric AS n) call_count
      WHERE s.calls > 2 ORDER BY total_exec_time + total_plan_time DESC LIMIT 12
      """;

  private static final String TABLES =
      """
      SELECT n_tup_ins AS inserts, n_tup_upd AS updates,
        coalesce(100 * n_tup_hot_upd / nullif(n_tup_upd, 0), 0) AS hot_percent,
        n_dead_tup AS dead, seq_scan AS seq_scans, autovacuum_count AS vacuums,
        pg_table_size(relid) / 1024 AS kib, relid::regclass AS table
      FROM pg_stat_user_tables WHERE n_tup_ins > 100 ORDER BY schemaname, relname
      """;

  private static final String INDEXES =
      """
      SELECT i.idx_scan AS scans, i.idx_tup_read AS entries_read,
        pg_relation_size(indexrelid) / 1024 AS kib,
        pg_relation_size(indexrelid) / nullif(n_live_tup, 0) AS bytes_per_row,
        indexrelid::regclass AS index
      FROM pg_stat_user_indexes i JOIN pg_stat_user_tables USING (relid)
      WHERE n_tup_ins > 100 ORDER BY i.schemaname, indexrelname
      """;

  private final TestCluster cluster;
  private final TestDatabase database;
  private final boolean hasStatements;

  Profiler(TestCluster cluster, TestDatabase database) {
    this.cluster = cluster;
    this.database = database;
    this.hasStatements = hasStatements(cluster);
  }

  /** Has the next start load {@code pg_stat_statements}, switched off until it is wanted. */
  static void preload(TestCluster cluster) {
    if (hasStatements(cluster)) {
      cluster.set("shared_preload_libraries", "pg_stat_statements");
      cluster.restart();
      cluster.set("pg_stat_statements.track", "none");
    }
  }

  void profile(Race race) {
    if (hasStatements) {
      database.execute("CREATE EXTENSION pg_stat_statements");
      cluster.set("pg_stat_statements.track", "all");
      cluster.set("pg_stat_statements.track_planning", "on");
    } else {
      System.out.println("This PostgreSQL has no pg_stat_statements, so statements are left out.");
    }
    race.profile(this);
    System.out.printf("%n-- Tables and indexes, over the whole run%n");
    print(database.queryRows(TABLES));
    print(database.queryRows(INDEXES));
  }

  /** Returns a meter that also records the load, and prints the lane's profile. */
  Meter around(Meter meter, String lane) {
    return load -> {
      if (hasStatements) {
        database.execute("SELECT pg_stat_statements_reset()");
      }
      try (Recording recording = new Recording(Configuration.getConfiguration("profile"))) {
        recording.enable("jdk.ExecutionSample").withPeriod(Duration.ofMillis(5));
        recording.start();
        Round round = meter.measure(load);
        recording.stop();
        Path file = directory().resolve(lane + ".jfr");
        recording.dump(file);
        System.out.printf(
            Locale.ROOT,
            "%n-- %s: %.0f calls/s under the profiler, recorded in %s%n",
            lane,
            round.callsPerSecond(),
            file);
        if (hasStatements) {
          System.out.println("Statements, per call (their times include waiting for a CPU):");
          print(database.queryRows(STATEMENTS, round.calls()));
        }
        FlightDigest.print(file, round.calls());
        return round;
      } catch (IOException e) {
        throw new UncheckedIOException(e);
      } catch (ParseException e) {
        throw new IllegalStateException(e);
      }
    };
  }

  /** Returns {@code target/bench}, beside the compiled classes. */
  private static Path directory() throws IOException {
    String classes = Profiler.class.getProtectionDomain().getCodeSource().getLocation().toString();
    return Files.createDirectories(Path.of(URI.create(classes)).resolveSibling("bench"));
  }

  private static boolean hasStatements(TestCluster cluster) {
    String sql = "SELECT count(*) FROM pg_available_extensions WHERE name = 'pg_stat_statements'";
    return cluster.admin().queryLong(sql) > 0;
  }

  private static void print(List<Map<String, String>> rows) {
    if (!rows.isEmpty()) {
      System.out.println(line(List.copyOf(rows.get(0).keySet())));
      rows.forEach(row -> System.out.println(line(row.values().stream().toList())));
    }
  }

  /** Numbers to the right of their columns, then the name. */
  private static String line(List<String> cells) {
    int last = cells.size() - 1;
    return cells.subList(0, last).stream().map("%13s"::formatted).collect(Collectors.joining(" "))
        + "  "
        + cells.get(last);
  }
}
