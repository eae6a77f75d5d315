package dev.opledger.harness.bench;

import static java.util.Objects.requireNonNull;

import dev.opledger.fixtures.Unchecked;
import java.lang.management.ManagementFactory;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.function.Supplier;
import javax.management.ObjectName;

/** Warms lanes up, interleaves their rounds and prints what each did. */
final class Race {
  private static final Duration WARM_UP_SLICE = Duration.ofSeconds(1);
  private static final double QUIET_JIT_SHARE = 0.1;
  private static final int QUIET_SLICES = 2;
  private static final int QUIET_QUEUE = 3;

  /** The measured rounds, by lane. */
  record Results(Map<String, Series> byLane) {
    Series of(String lane) {
      return requireNonNull(byLane.get(lane), lane);
    }
  }

  private final Meter meter;
  private final Map<String, Lane> lanes = new LinkedHashMap<>();

  Race(Rig rig) {
    this.meter = Meter.of(rig.cluster(), ProcessHandle.current());
  }

  /** Adds a lane unless it is there. Lanes that are added together run next to each other. */
  void enter(String name, Supplier<Lane> lane) {
    lanes.computeIfAbsent(name, unused -> lane.get());
  }

  /** Runs each lane in turn until the JIT has gone quiet under it, or the time is up. */
  void warmUp(Duration limit) {
    System.out.printf(Locale.ROOT, "Warming up for at most %d s%n", limit.toSeconds());
    long startNanos = System.nanoTime();
    Map<String, Integer> quietSlices = new HashMap<>();
    List<String> cold = new ArrayList<>(lanes.keySet());
    while (!cold.isEmpty() && System.nanoTime() - startNanos < limit.toNanos()) {
      String name = cold.remove(0);
      Round slice = lane(name).run(meter, WARM_UP_SLICE);
      boolean quiet = slice.jitNanos() < QUIET_JIT_SHARE * slice.sample().nanos() && !isCompiling();
      int quietInARow = quiet ? quietSlices.getOrDefault(name, 0) + 1 : 0;
      quietSlices.put(name, quietInARow);
      if (quietInARow < QUIET_SLICES) {
        cold.add(name);
      }
    }
    System.out.printf(
        Locale.ROOT,
        "Warmed up for %.0f s%s%n",
        (System.nanoTime() - startNanos) / 1e9,
        cold.isEmpty() ? "" : "; the JIT had not gone quiet under " + String.join(", ", cold));
  }

  /** A compilation's time is counted only when it ends, and a long one can span several slices. */
  private static boolean isCompiling() {
    Object queue =
        Unchecked.get(
            () ->
                ManagementFactory.getPlatformMBeanServer()
                    .invoke(
                        new ObjectName("com.sun.management:type=DiagnosticCommand"),
                        "compilerQueue",
                        null,
                        null));
    return queue.toString().lines().filter(line -> line.contains("::")).count() > QUIET_QUEUE;
  }

  /** Runs the rounds, every other one in reverse order. */
  Results run(int count, Duration length) {
    Results results = new Results(new LinkedHashMap<>());
    List<String> order = new ArrayList<>(lanes.keySet());
    order.forEach(name -> results.byLane().put(name, new Series()));
    for (int i = 1; i <= count; i++) {
      for (String name : order) {
        results.of(name).add(lane(name).run(meter, length));
      }
      Collections.reverse(order);
      System.out.printf(Locale.ROOT, i == count ? "%d rounds%n" : "%d ", i);
    }
    print(results.byLane());
    return results;
  }

  /** Gives each lane a further round under the profiler, which counts towards no figure. */
  void profile(Profiler profiler) {
    lanes.forEach((name, lane) -> lane.run(profiler.around(meter, name), Profiler.LENGTH));
  }

  private Lane lane(String name) {
    return requireNonNull(lanes.get(name), name);
  }

  private static void print(Map<String, Series> results) {
    System.out.printf(
        Locale.ROOT,
        "%n%-24s %8s %15s %8s %8s | per call: %7s %7s %7s %7s | %4s%n",
        "lane",
        "calls/s",
        "95% interval",
        "p50 ms",
        "p99 ms",
        "JVM us",
        "PG us",
        "WAL B",
        "writes",
        "JIT");
    results.forEach(
        (name, series) -> {
          Series.Spread rate = series.callsPerSecond();
          System.out.printf(
              Locale.ROOT,
              "%-24s %8.0f %15s %8.2f %8.2f | %17.0f %7.0f %7.0f %7.2f | %3.0f%%%n",
              name,
              rate.median(),
              String.format(Locale.ROOT, "%.0f-%.0f", rate.low(), rate.high()),
              series.latencyMillis(50),
              series.latencyMillis(99),
              series.perCall(Round::jvmCpuNanos) / 1000,
              series.perCall(Round::postgresCpuNanos) / 1000,
              series.perCall(Round::walBytes),
              series.perCall(Round::writeTransactions),
              100.0 * series.total(Round::jitNanos) / series.total(r -> r.sample().nanos()));
        });
    System.out.println();
  }
}
