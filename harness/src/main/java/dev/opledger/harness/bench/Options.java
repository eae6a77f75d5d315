package dev.opledger.harness.bench;

import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.EnumSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Option;

/** The command line. */
final class Options {
  @Option(names = "--quick", description = "The comparisons only, in fewer and shorter rounds.")
  boolean quick;

  @Option(
      names = "--only",
      split = ",",
      paramLabel = "ROW",
      description =
          "A comparison such as transactional/textbook, or all of a workload: transactional,"
              + " external, replay, single-client, remote, spring, http, proxy, scale, soak, soak-demo.")
  List<String> only = new ArrayList<>();

  @Option(names = "--rounds", paramLabel = "N", description = "Default: 50, or 22 if quick.")
  @Nullable Integer rounds;

  @Option(
      names = "--seconds",
      paramLabel = "N",
      description = "The length of a round. Default: 0.5, or 0.4 if quick.")
  @Nullable Double seconds;

  @Option(
      names = "--warmup",
      paramLabel = "SECONDS",
      description =
          "The longest warm-up of each part. Default: 240, or 100 if quick. Spring and HTTP get three quarters, and the proxy half.")
  @Nullable Integer warmUpSeconds;

  @Option(
      names = "--connections",
      paramLabel = "N",
      description = "Each contender's database connections in all. Default: ${DEFAULT-VALUE}.")
  int connections = 24;

  @Option(
      names = "--stored-rows",
      paramLabel = "N",
      description = "scale: the large table; the small one has a tenth. Default: ${DEFAULT-VALUE}.")
  int storedRows = 5_000_000;

  @Option(
      names = "--minutes",
      paramLabel = "N",
      description = "The length of a soak. Default: ${DEFAULT-VALUE}.")
  double minutes = 10;

  @Option(
      names = "--set",
      paramLabel = "NAME=VALUE",
      description = "A PostgreSQL setting, such as shared_buffers=1GB. May be repeated.")
  Map<String, String> settings = new LinkedHashMap<>();

  @Option(
      names = "--profile",
      description = "Profile each lane of the comparisons and of scale in a further round.")
  boolean profile;

  @Option(
      names = "--release",
      paramLabel = "DIR",
      description =
          "The release to compare with, as it-tests/build-release makes it. Default: the last.")
  @Nullable Path release;

  @Option(
      names = "--citus",
      paramLabel = "DIR",
      description =
          "Measures only how the work divides among 1, 2 and 4 workers, with the programs of a"
              + " PostgreSQL that has Citus.")
  @Nullable Path citus;

  int rounds() {
    return Objects.requireNonNullElse(rounds, quick ? 22 : 50);
  }

  Duration roundLength() {
    return Duration.ofMillis(
        (long) (1000 * Objects.requireNonNullElse(seconds, quick ? 0.4 : 0.5)));
  }

  Duration warmUp() {
    return Duration.ofSeconds(Objects.requireNonNullElse(warmUpSeconds, quick ? 100 : 240));
  }

  Set<Row> rows() {
    Set<Row> rows = EnumSet.noneOf(Row.class);
    for (Row row : Row.values()) {
      boolean byDefault = quick ? row.isComparison() : row != Row.SOAK_DEMO;
      boolean wanted =
          only.isEmpty() ? byDefault : only.stream().anyMatch(name -> names(name, row));
      if (wanted && (release != null || !row.rival().equals("release"))) {
        rows.add(row);
      }
    }
    return rows;
  }

  /** Returns what is wrong with the options, each as a sentence. */
  List<String> problems() {
    List<String> problems = new ArrayList<>();
    for (String name : only) {
      if (Arrays.stream(Row.values()).noneMatch(row -> names(name, row))) {
        problems.add("--only: there is no row '" + name + "'.");
      }
    }
    if (rounds() < 1 || roundLength().toMillis() < 100 || warmUp().isNegative()) {
      problems.add("--rounds must be at least 1, --seconds at least 0.1 and --warmup at least 0.");
    }
    if (connections <= Contender.LEDGER_CONNECTIONS || connections > 90) {
      problems.add("--connections must be from " + (Contender.LEDGER_CONNECTIONS + 1) + " to 90.");
    }
    if (storedRows < 1000 || minutes < 0.1) {
      problems.add("--stored-rows must be at least 1000, and --minutes at least 0.1.");
    }
    return problems;
  }

  private static boolean names(String name, Row row) {
    return row.label.equalsIgnoreCase(name.strip())
        || row.workload().equalsIgnoreCase(name.strip());
  }
}
