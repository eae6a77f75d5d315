package dev.opledger.harness.bench;

import static java.nio.charset.StandardCharsets.UTF_8;

import dev.opledger.fixtures.ServerProcess;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Unchecked;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.lang.management.ManagementFactory;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Locale;
import java.util.function.BiConsumer;
import java.util.function.Supplier;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/** The parts that load the executable, in a process of its own with a 256 MB heap. */
final class Executable {
  private static final Duration LONGEST_PROXY_WARM_UP = Duration.ofSeconds(45);
  private static final Duration LONGEST_SOAK_SLICE = Duration.ofSeconds(30);
  private static final int FEWEST_SOAK_SLICES = 4;
  private static final double MIB = 1 << 20;
  private static final String POLICY = "methods: [{match: '*/Transfer', effect: transactional}]";

  private Executable() {}

  /** Counts every write transaction on the server, the leases' and autovacuum's included. */
  static void measureProxy(Rig rig) {
    withProxy(
        rig,
        (proxy, lane) -> {
          Options options = rig.options();
          Meter meter = meter(rig, proxy);
          lane.run(meter, Collections.min(List.of(options.warmUp(), LONGEST_PROXY_WARM_UP)));
          Series series = new Series();
          for (int i = 1; i <= options.rounds(); i++) {
            series.add(lane.run(meter, options.roundLength()));
          }
          System.out.printf(
              Locale.ROOT,
              "%.0f calls/s, p50 %.2f ms, p99 %.2f ms; CPU per call: proxy %.0f us, PG %.0f us%n",
              series.callsPerSecond().median(),
              series.latencyMillis(50),
              series.latencyMillis(99),
              series.perCall(Round::jvmCpuNanos) / 1000,
              series.perCall(Round::postgresCpuNanos) / 1000);
          rig.summary()
              .figure("writes-per-call", "proxy", series.perCall(Round::writeTransactions));
        });
  }

  static void soakProxy(Rig rig) {
    withProxy(rig, (proxy, lane) -> soak(rig, Row.SOAK, proxy, lane));
  }

  static void soakDemo(Rig rig) {
    TestDatabase database = rig.cluster().createDatabase();
    try (ServerProcess demo = start("demo", "--db", database.url())) {
      drive(
          demo,
          new Teller(database),
          Call::transfer,
          (process, lane) -> soak(rig, Row.SOAK_DEMO, process, lane));
    }
  }

  private static void withProxy(Rig rig, BiConsumer<ServerProcess, Lane> use) {
    TestDatabase database = rig.cluster().createDatabase();
    Teller teller = new Teller(database);
    Contender.Site site = new Contender.Site(database, teller, rig.options().connections);
    try (Contender upstream = Contender.upstream(site);
        ServerProcess proxy = startProxy(site, upstream)) {
      drive(proxy, teller, Call::payout, use);
    }
  }

  /** The proxy and its upstream, as one contender. */
  static Contender proxy(Contender.Site site) {
    Contender upstream = Contender.upstream(site);
    ServerProcess proxy = startProxy(site, upstream);
    return new Contender(proxy.port(), proxy, upstream);
  }

  private static ServerProcess startProxy(Contender.Site site, Contender upstream) {
    Path policy =
        Unchecked.get(() -> Files.writeString(Files.createTempFile("policy", ".yaml"), POLICY));
    policy.toFile().deleteOnExit();
    return start(
        "serve",
        "--db=" + site.url(),
        "--upstream=127.0.0.1:" + upstream.port(),
        "--caller=single",
        "--policy=" + policy);
  }

  private static void drive(
      ServerProcess process,
      Teller teller,
      Supplier<Call<?, ?>> calls,
      BiConsumer<ServerProcess, Lane> use) {
    try (Load load = new Load(new GrpcTransport(process.port()))) {
      Lane.requireProtection(load, teller, calls);
      use.accept(process, Lane.fresh(load, teller, Load.CLIENTS, calls));
    } catch (RuntimeException e) {
      throw new IllegalStateException("The executable's output was:\n" + process.output(), e);
    }
  }

  private static void soak(Rig rig, Row row, ServerProcess process, Lane lane) {
    Duration length = Duration.ofMillis((long) (rig.options().minutes * 60_000));
    int slices = (int) Math.max(FEWEST_SOAK_SLICES, length.dividedBy(LONGEST_SOAK_SLICE));
    Meter meter = meter(rig, process);
    List<Double> heap = new ArrayList<>();
    List<Double> resident = new ArrayList<>();
    long calls = 0;
    System.out.println(" seconds      calls  calls/s   p99 ms  heap after GC MiB  RSS MiB");
    for (int i = 1; i <= slices; i++) {
      Round round = lane.run(meter, length.dividedBy(slices));
      calls += round.calls();
      // Read first, because the collection that follows may give memory back.
      resident.add(residentBytes(process) / MIB);
      heap.add(liveHeapBytes(process) / MIB);
      System.out.printf(
          Locale.ROOT,
          "%8d %10d %8.0f %8.1f %18.1f %8.0f%n",
          length.multipliedBy(i).dividedBy(slices).toSeconds(),
          calls,
          round.callsPerSecond(),
          round.sample().latencyMicros().getValueAtPercentile(99) / 1000.0,
          heap.get(i - 1),
          resident.get(i - 1));
    }
    rig.summary().figure("heap-mib", row.label, Collections.max(heap));
    rig.summary().figure("heap-growth-mib", row.label, growth(heap));
    rig.summary().figure("rss-mib", row.label, Collections.max(resident));
    rig.summary().figure("rss-growth-mib", row.label, growth(resident));
  }

  /** The last quarter's median less the second's. The first quarter is the warm-up. */
  private static double growth(List<Double> samples) {
    int quarter = samples.size() / 4;
    return Series.Spread.of(samples.subList(samples.size() - quarter, samples.size())).median()
        - Series.Spread.of(samples.subList(quarter, 2 * quarter)).median();
  }

  /** A class histogram is taken after a full collection, and ends with its total. */
  private static long liveHeapBytes(ServerProcess process) {
    String jcmd = Path.of(System.getProperty("java.home"), "bin", "jcmd").toString();
    return number("Total +\\d+ +(\\d+)", jcmd, Long.toString(process.pid()), "GC.class_histogram");
  }

  private static long residentBytes(ServerProcess process) {
    return 1024 * number("(\\d+)", "ps", "-o", "rss=", "-p", Long.toString(process.pid()));
  }

  private static long number(String pattern, String... command) {
    try {
      Process tool = new ProcessBuilder(command).redirectErrorStream(true).start();
      String output = new String(tool.getInputStream().readAllBytes(), UTF_8);
      Matcher number = Pattern.compile(pattern).matcher(output);
      if (!number.find()) {
        throw new IllegalStateException(command[0] + " said: " + output);
      }
      return Long.parseLong(number.group(1));
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  private static Meter meter(Rig rig, ServerProcess process) {
    return Meter.of(rig.cluster(), ProcessHandle.of(process.pid()).orElseThrow());
  }

  /** It gets the compiler flags of this JVM, to warm up as fast. */
  private static ServerProcess start(String... arguments) {
    return ServerProcess.builder(arguments)
        .heap("256m")
        .jvmFlags(
            Stream.concat(
                    Stream.of("-XX:+ExitOnOutOfMemoryError"),
                    ManagementFactory.getRuntimeMXBean().getInputArguments().stream()
                        .filter(flag -> flag.contains("Compile")))
                .toArray(String[]::new))
        .start();
  }
}
