package dev.opledger.harness.shop;

import static java.util.stream.Collectors.groupingBy;

import dev.opledger.harness.shop.Audit.Violation;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.sql.SQLException;
import java.time.Duration;
import java.util.List;

/** One run of {@code it-tests/chaos --upstream}, from the start of its processes to its report. */
public final class ShopRun {
  /** The fewest keys with which every kind of fault meets calls. */
  public static final int MIN_KEYS = Outages.MIN_BATCH * (Outages.Kind.values().length + 1);

  private static final int EXAMPLES = 3;

  private ShopRun() {}

  /** Prints the figures, and returns whether every promise held. */
  public static boolean passes(Path example, int keys, long seed, Path logs)
      throws IOException, InterruptedException, SQLException {
    List<Violation> violations = run(example, keys, seed, logs);
    Files.write(logs.resolve("violations.txt"), violations.stream().map(Object::toString).toList());
    Tally.line("Violations", violations.size());
    violations.stream()
        .collect(groupingBy(Violation::rule))
        .forEach(
            (rule, all) -> {
              Tally.line("  " + rule.breach, all.size());
              all.stream()
                  .limit(EXAMPLES)
                  .forEach(one -> System.out.println("    " + one.detail()));
            });
    return violations.isEmpty();
  }

  static List<Violation> run(Path example, int keys, long seed, Path logs)
      throws IOException, InterruptedException, SQLException {
    long start = System.nanoTime();
    try (Site site = new Site(example.toAbsolutePath(), logs, seed);
        Shoppers shoppers = new Shoppers(site.proxies, seed)) {
      site.start();
      Outages outages = new Outages(site, shoppers, seed);
      Outages.GaveUp early = null;
      try {
        outages.run(keys);
      } catch (Outages.GaveUp e) {
        System.out.println("Stopped early: " + e.getMessage() + ".");
        early = e;
      }
      // A delivery that is still on its way gets its chance to make a second order.
      site.mesh.drain();
      Audit audit = Audit.read(site);
      List<Purchase> purchases = shoppers.purchases();
      List<Violation> violations = audit.check(purchases);
      if (early != null && violations.isEmpty()) {
        throw new IllegalStateException(early);
      }

      long refused = purchases.stream().filter(Purchase::mustBeRefused).count();
      Tally.line("Keys that deserve an order", purchases.size() - refused);
      Tally.line("Keys that must be refused", refused);
      Tally.line("Orders", audit.orders().values().stream().mapToLong(List::size).sum());
      shoppers.verdicts.print("Answers");
      outages.caused.print("Faults");
      outages.hit.print("What they hit");
      site.mesh.mishaps.print("Calls that the relay mishandled");
      Tally.line("Operations that were ever unknown", audit.everUnknown().size());
      Tally.line("Seconds", Duration.ofNanos(System.nanoTime() - start).toSeconds());
      return violations;
    }
  }
}
