package dev.opledger.harness.chaos;

import static org.awaitility.Awaitility.await;

import com.google.common.math.IntMath;
import dev.opledger.fixtures.TestCitus;
import dev.opledger.harness.chaos.Checker.Violation;
import dev.opledger.harness.chaos.library.Journal;
import dev.opledger.harness.shop.ProxiedRun;
import java.io.IOException;
import java.math.RoundingMode;
import java.nio.file.Files;
import java.nio.file.Path;
import java.sql.SQLException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Random;
import java.util.SplittableRandom;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.function.BooleanSupplier;
import java.util.stream.Stream;
import org.awaitility.core.ConditionTimeoutException;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine;
import picocli.CommandLine.Command;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Option;
import picocli.CommandLine.ParameterException;
import picocli.CommandLine.Spec;

/** The command behind {@code it-tests/chaos}. */
@Command(
    name = "it-tests/chaos",
    description =
        "Runs real server processes under faults, and checks every answer against what really"
            + " happened. Exits with 1 on a violation, and with 2 if the run could not be made.",
    showDefaultValues = true,
    exitCodeOnExecutionException = 2)
public final class Chaos implements Callable<Integer> {
  private static final int FAULTS_FOR_EACH_THREAD = 100;
  private static final Duration TIME_TO_SETTLE = Duration.ofSeconds(90);

  enum Upstream {
    PYTHON,
    NODE,
    DJANGO
  }

  @SuppressWarnings("NullAway.Init") // picocli sets it.
  @Spec
  CommandSpec command;

  @Option(
      names = "--seed",
      paramLabel = "N",
      description = "Chooses the requests and the order of the outages. Timing still varies.")
  long seed = 1;

  @Option(
      names = "--minutes",
      paramLabel = "M",
      description = "How long faults go on. A run lasts until it has had every kind of outage.")
  double minutes = 1;

  @Option(names = "--rate", paramLabel = "N", description = "New keys a second. Fewer on Citus.")
  int rate = Clients.USUAL_RATE;

  @Option(names = "--faults", paramLabel = "N", description = "Broken sessions a minute.")
  int faultsPerMinute = 80;

  @Option(
      names = "--pause",
      paramLabel = "SECONDS",
      description = "The average time between outages.")
  double pauseSeconds = 4.5;

  @Option(
      names = "--citus",
      paramLabel = "DIR",
      description =
          "Runs on a coordinator and two workers, from the programs of a PostgreSQL that has Citus.")
  @Nullable Path citus;

  @Option(
      names = "--upstream",
      paramLabel = "python|node|django",
      description =
          "Runs that shop of examples/ behind two proxies, with effect: transactional, in place"
              + " of the demo. It takes only --seed and --keys.")
  @Nullable Upstream upstream;

  @Option(
      names = "--keys",
      paramLabel = "N",
      description = "The run lasts at least until it has had this many keys.")
  int keyCount = ProxiedRun.MIN_KEYS;

  @Option(
      names = {"-h", "--help"},
      usageHelp = true,
      description = "Shows this help.")
  boolean help;

  public static void main(String[] arguments) {
    System.exit(
        new CommandLine(new Chaos()).setCaseInsensitiveEnumValuesAllowed(true).execute(arguments));
  }

  @Override
  public Integer call() throws IOException, InterruptedException, ExecutionException, SQLException {
    checkOptions();
    Path directory = Files.createTempDirectory("opledger-chaos-" + seed + "-");
    System.out.println("Seed " + seed + ". Logs, answers and faults go to " + directory);
    if (upstream != null) {
      Path example = Path.of("examples", upstream.name().toLowerCase(Locale.ROOT) + "-shop");
      return ProxiedRun.passes(example, keyCount, seed, directory) ? 0 : 1;
    }
    if (citus != null) {
      System.setProperty(TestCitus.PROPERTY, citus.toString());
    }
    try (Databases databases = citus == null ? new ReplicatedServers() : new CitusServers();
        Deployment deployment = new Deployment(databases, directory);
        Clients clients = new Clients(deployment)) {
      Faults faults = new Faults(deployment);
      clients.warmUp();
      run(clients, faults);
      awaitRest(deployment, clients, faults, directory);
      List<Key> stillWaiting = clients.waiting();
      for (Node node : deployment.nodes()) {
        node.kill();
      }

      List<Key> keys = clients.keys();
      Evidence evidence = Evidence.read(deployment, directory);
      Checker checker = new Checker(evidence, faults.injected());
      List<Violation> violations = checker.check(keys, stillWaiting);
      write(directory.resolve("faults.txt"), faults.injected().stream());
      write(directory.resolve("answers.txt"), keys.stream());
      write(directory.resolve("violations.txt"), violations.stream());

      Summary summary = new Summary();
      summary.addKeys(keys);
      summary.addFaults(faults.injected(), deployment);
      summary.addHttp(keys, faults.injected(), deployment);
      summary.addScripts(new Journal(directory).read());
      summary.addLedger(keys, evidence, checker);
      summary.addViolations(violations);
      System.out.print(summary);
      return violations.isEmpty() ? 0 : 1;
    }
  }

  private void checkOptions() {
    CommandLine line = command.commandLine();
    if (!(minutes > 0) || rate < 1 || faultsPerMinute < 1 || !(pauseSeconds >= 0.1)) {
      throw new ParameterException(line, "--minutes, --rate, --faults and --pause must be above 0");
    }
    if (keyCount < ProxiedRun.MIN_KEYS) {
      throw new ParameterException(line, "--keys must be at least " + ProxiedRun.MIN_KEYS);
    }
    if (citus != null && !line.getParseResult().hasMatchedOption("--rate")) {
      rate = Clients.CITUS_RATE;
    }
    for (String option : List.of("--minutes", "--rate", "--faults", "--pause", "--citus")) {
      if (upstream != null && line.getParseResult().hasMatchedOption(option)) {
        throw new ParameterException(line, option + " does not go with --upstream");
      }
    }
  }

  /** Keys and broken sessions go on for as long as the outages do. */
  private void run(Clients clients, Faults faults) throws InterruptedException, ExecutionException {
    SplittableRandom random = new SplittableRandom(seed);
    Random forOutages = new Random(random.nextLong());
    long endMillis = System.currentTimeMillis() + (long) (minutes * 60_000);
    ExecutorService threads = Executors.newCachedThreadPool();
    try {
      Future<?> outages =
          start(
              threads,
              () ->
                  faults.causeOutages(
                      forOutages,
                      (long) (pauseSeconds * 1000),
                      () -> System.currentTimeMillis() < endMillis || clients.count() < keyCount));
      BooleanSupplier running = () -> !outages.isDone();
      List<Future<?>> all = new ArrayList<>(List.of(outages));
      int breakers = IntMath.divide(faultsPerMinute, FAULTS_FOR_EACH_THREAD, RoundingMode.UP);
      long periodMillis = 60_000L * breakers / faultsPerMinute;
      for (int i = 0; i < breakers; i++) {
        Random forSessions = new Random(random.nextLong());
        all.add(start(threads, () -> faults.breakSessions(forSessions, periodMillis, running)));
      }
      all.add(start(threads, () -> clients.bringKeys(random, rate, running)));
      while (!outages.isDone()) {
        try {
          outages.get(1, TimeUnit.MINUTES);
        } catch (TimeoutException e) {
          System.out.printf(
              Locale.ROOT, "%,d keys, %,d faults%n", clients.count(), faults.injected().size());
        }
      }
      for (Future<?> work : all) {
        work.get();
      }
    } finally {
      threads.shutdownNow();
    }
  }

  /** Waits until no client or attempt is left, and no owner is about to settle an unknown. */
  private static void awaitRest(
      Deployment deployment, Clients clients, Faults faults, Path directory) {
    String running = "SELECT count(*) FROM opledger.operation WHERE state = 'IN_PROGRESS'";
    try {
      await()
          .pollInterval(Duration.ofMillis(500))
          .during(Node.LEASE.multipliedBy(2))
          .atMost(TIME_TO_SETTLE)
          .until(
              () ->
                  clients.waiting().isEmpty()
                      && deployment.databases().primary().queryLong(running) == 0);
      await()
          .pollInSameThread()
          .pollInterval(Duration.ofSeconds(1))
          .atMost(TIME_TO_SETTLE)
          .until(
              () ->
                  new Checker(Evidence.read(deployment, directory), faults.injected())
                      .check(clients.keys(), List.of()).stream()
                          .noneMatch(violation -> violation.rule().mayMend()));
    } catch (ConditionTimeoutException e) {
      System.out.println("Not at rest after " + TIME_TO_SETTLE.toSeconds() + " s without faults.");
    }
  }

  private interface Work {
    void run() throws IOException, InterruptedException;
  }

  private static Future<?> start(ExecutorService threads, Work work) {
    return threads.submit(
        () -> {
          work.run();
          return null;
        });
  }

  private static void write(Path file, Stream<?> lines) throws IOException {
    Files.write(file, lines.map(Object::toString).toList());
  }
}
