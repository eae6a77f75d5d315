package dev.opledger.harness.bench;

import ch.qos.logback.classic.Level;
import ch.qos.logback.classic.Logger;
import com.google.common.collect.Sets;
import dev.opledger.fixtures.TestCluster;
import java.time.Duration;
import java.util.List;
import java.util.Locale;
import java.util.Set;
import java.util.concurrent.Callable;
import java.util.function.Consumer;
import org.slf4j.LoggerFactory;
import picocli.CommandLine;
import picocli.CommandLine.Command;
import picocli.CommandLine.ExitCode;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Option;
import picocli.CommandLine.ParameterException;
import picocli.CommandLine.Spec;

/** The main class. It exits with 1 if a call or a check failed, but never for a slow figure. */
@Command(
    name = "it-tests/bench",
    sortOptions = false,
    description = "Measures opledger against its alternatives, on a PostgreSQL of its own.")
public final class Bench implements Callable<Integer> {
  @Mixin Options options = new Options();

  @SuppressWarnings("NullAway.Init") // picocli sets it.
  @Spec
  CommandSpec spec;

  @Option(names = "--help", usageHelp = true, description = "Show this text.")
  boolean help;

  public static void main(String[] arguments) {
    // The contenders run in this JVM, and a release may format its SQL in the default locale.
    Locale.setDefault(Locale.ROOT);
    for (String name : List.of(Logger.ROOT_LOGGER_NAME, "dev.opledger")) {
      ((Logger) LoggerFactory.getLogger(name)).setLevel(Level.WARN);
    }
    System.exit(new CommandLine(new Bench()).setOverwrittenOptionsAllowed(true).execute(arguments));
  }

  @Override
  public Integer call() {
    if (!options.problems().isEmpty()) {
      throw new ParameterException(spec.commandLine(), String.join("\n", options.problems()));
    }
    if (options.citus != null) {
      Division.run(options.citus, options);
      return ExitCode.OK;
    }
    Set<Row> rows = options.rows();
    Set<Row> apart = Set.of(Row.SPRING_TEXTBOOK, Row.HTTP_TEXTBOOK, Row.PROXY_TEXTBOOK);
    List<Row> library =
        rows.stream().filter(row -> row.isComparison() && !apart.contains(row)).toList();
    Summary summary = new Summary();
    try {
      if (!library.isEmpty()) {
        part("library", summary, rig -> new Comparisons(rig).run(library, options.warmUp()));
      }
      for (Row row : Sets.intersection(rows, apart)) {
        Duration warmUp =
            options.warmUp().dividedBy(4).multipliedBy(row == Row.PROXY_TEXTBOOK ? 2 : 3);
        part(row.label, summary, rig -> new Comparisons(rig).run(List.of(row), warmUp));
      }
      if (rows.contains(Row.PROXY)) {
        part("proxy", summary, Executable::measureProxy);
      }
      if (rows.contains(Row.SCALE)) {
        part("scale", summary, rig -> new Scale(rig).run());
      }
      if (rows.contains(Row.SOAK)) {
        part("soak", summary, Executable::soakProxy);
      }
      if (rows.contains(Row.SOAK_DEMO)) {
        part("soak-demo", summary, Executable::soakDemo);
      }
    } finally {
      summary.print();
    }
    return ExitCode.OK;
  }

  /** Each part has a new server, so that none pays for another's vacuum or checkpoint. */
  private void part(String name, Summary summary, Consumer<Rig> part) {
    try (TestCluster cluster = TestCluster.create()) {
      options.settings.forEach(cluster::set);
      if (options.profile) {
        Profiler.preload(cluster);
      }
      cluster.restart();
      System.out.printf(
          Locale.ROOT,
          "%n== %s%n%d CPUs, %s %s, Java %s, PostgreSQL %s%n",
          name,
          Runtime.getRuntime().availableProcessors(),
          System.getProperty("os.name"),
          System.getProperty("os.arch"),
          Runtime.version(),
          cluster
              .admin()
              .queryString(
                  """
                  SELECT current_setting('server_version') || ': '
                    || string_agg(name || '=' || current_setting(name), ' ' ORDER BY name)
                  FROM pg_settings WHERE name = ANY (?)
                    OR name IN ('fsync', 'synchronous_commit', 'shared_buffers', 'max_wal_size')
                  """,
                  (Object) options.settings.keySet().toArray(String[]::new)));
      try {
        part.accept(new Rig(options, cluster, summary));
      } finally {
        cluster.admin().close();
      }
    }
  }
}
