package dev.opledger.harness.shop;

import java.util.Locale;
import java.util.Map;
import java.util.concurrent.ConcurrentSkipListMap;

/** Counts things by name, for the report. Thread-safe. */
final class Tally {
  private final Map<String, Long> counts = new ConcurrentSkipListMap<>();

  void add(String name) {
    add(name, 1);
  }

  void add(String name, long count) {
    counts.merge(name, count, Long::sum);
  }

  long of(String name) {
    return counts.getOrDefault(name, 0L);
  }

  void print(String title) {
    line(title, counts.values().stream().mapToLong(Long::longValue).sum());
    counts.forEach((name, count) -> line("  " + name, count));
  }

  static void line(String title, long count) {
    System.out.printf(Locale.ROOT, "%-50s %,9d%n", title, count);
  }
}
