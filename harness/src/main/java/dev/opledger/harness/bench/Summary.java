package dev.opledger.harness.bench;

import java.util.ArrayList;
import java.util.List;

/** The closing lines, each {@code KIND NAME VALUE}, with the ratios last. */
final class Summary {
  private final List<String> figures = new ArrayList<>();
  private final List<String> ratios = new ArrayList<>();

  void figure(String kind, String name, double value) {
    figures.add("%s %s %.2f".formatted(kind, name, value));
  }

  void ratio(String name, Series.Spread ratio) {
    System.out.printf(
        "%-24s %.2f, 95%% interval %.2f to %.2f%n",
        name, ratio.median(), ratio.low(), ratio.high());
    figures.add("interval %s %.3f %.3f".formatted(name, ratio.low(), ratio.high()));
    ratios.add("ratio %s %.3f".formatted(name, ratio.median()));
  }

  void print() {
    System.out.println();
    figures.forEach(System.out::println);
    ratios.forEach(System.out::println);
  }
}
