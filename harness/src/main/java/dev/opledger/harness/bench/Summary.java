package dev.opledger.harness.bench;

import java.util.ArrayList;
import java.util.List;
import java.util.Locale;

/** The closing lines, each {@code KIND NAME VALUE}, with the ratios last. */
final class Summary {
  private final List<String> figures = new ArrayList<>();
  private final List<String> ratios = new ArrayList<>();

  void figure(String kind, String name, double value) {
    figures.add(String.format(Locale.ROOT, "%s %s %.2f", kind, name, value));
  }

  void ratio(String name, Series.Spread ratio) {
    System.out.printf(
        Locale.ROOT,
        "%-24s %.2f, 95%% interval %.2f to %.2f%n",
        name,
        ratio.median(),
        ratio.low(),
        ratio.high());
    figures.add(
        String.format(Locale.ROOT, "interval %s %.3f %.3f", name, ratio.low(), ratio.high()));
    ratios.add(String.format(Locale.ROOT, "ratio %s %.3f", name, ratio.median()));
  }

  void print() {
    System.out.println();
    figures.forEach(System.out::println);
    ratios.forEach(System.out::println);
  }
}
