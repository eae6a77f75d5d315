package dev.opledger.harness.shop;

import static java.util.stream.Collectors.groupingBy;

import dev.opledger.harness.shop.Audit.Order;
import dev.opledger.harness.shop.Purchase.Receipt;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.sql.SQLException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;

/** One run of {@code it-tests/chaos --upstream}, from the start of its processes to its report. */
public final class ProxiedRun {
  /** The fewest keys with which every kind of fault meets calls. */
  public static final int MIN_KEYS = Outages.MIN_BATCH * (Outages.Kind.values().length + 1);

  private static final int EXAMPLES = 3;

  /** No fault of this run may put an operation in the operators' queue. */
  static final String UNKNOWN = "an operation was unknown";

  record Violation(String breach, String detail) {}

  private ProxiedRun() {}

  /** Prints the figures, and returns whether every promise held. */
  public static boolean passes(Path example, int keys, long seed, Path logs)
      throws IOException, InterruptedException, SQLException {
    List<Violation> violations = run(example, keys, seed, logs);
    Files.write(logs.resolve("violations.txt"), violations.stream().map(Object::toString).toList());
    Tally.line("Violations", violations.size());
    violations.stream()
        .collect(groupingBy(Violation::breach))
        .forEach(
            (breach, all) -> {
              Tally.line("  " + breach, all.size());
              all.stream()
                  .limit(EXAMPLES)
                  .forEach(one -> System.out.println("    " + one.detail()));
            });
    return violations.isEmpty();
  }

  static List<Violation> run(Path example, int keys, long seed, Path logs)
      throws IOException, InterruptedException, SQLException {
    long start = System.nanoTime();
    try (Site site = new Site(logs)) {
      Protocol protocol =
          Files.exists(example.resolve("shop.proto"))
              ? new GrpcProtocol()
              : site.own(new HttpProtocol());
      ProxiedShop shop = ProxiedShop.start(site, protocol, example.toAbsolutePath(), seed);
      Shoppers shoppers = site.own(new Shoppers(protocol, shop.proxies(), seed));
      Outages outages = new Outages(site, shop, shoppers, seed);
      Outages.GaveUp early = null;
      try {
        outages.run(keys);
      } catch (Outages.GaveUp e) {
        System.out.println("Stopped early: " + e.getMessage() + ".");
        early = e;
      }
      // A delivery that is still on its way gets its chance to make a second order.
      shop.mesh().drain();
      List<Purchase> purchases = shoppers.purchases();
      List<Violation> violations = audit(site, protocol, purchases);
      if (early != null && violations.isEmpty()) {
        throw new IllegalStateException(early);
      }

      long refused = purchases.stream().filter(Purchase::mustBeRefused).count();
      Tally.line("Keys that deserve an order", purchases.size() - refused);
      Tally.line("Keys that must be refused", refused);
      Tally.line("Orders", site.orders().values().stream().mapToLong(List::size).sum());
      shoppers.verdicts.print("Answers");
      outages.caused.print("Faults");
      outages.hit.print("What they hit");
      shop.mesh().mishaps.print("Calls that the relay mishandled");
      Tally.line("Operations that were ever unknown", site.everUnknown().size());
      Tally.line("Seconds", Duration.ofNanos(System.nanoTime() - start).toSeconds());
      return violations;
    }
  }

  private static List<Violation> audit(Site site, Protocol protocol, List<Purchase> purchases) {
    Map<String, List<Order>> orders = site.orders();
    Map<String, Receipt> stored = site.storedReceipts(protocol);
    List<Violation> violations = new ArrayList<>();
    for (Purchase purchase : purchases) {
      List<Order> made = orders.getOrDefault(purchase.key(), List.of());
      // These shops charge no card, and so have no step that could be unfinished.
      Audit audit = new Audit(purchase, made, stored.get(purchase.keyHash()), List.of(), false);
      audit
          .brokenAtTheEnd()
          .forEach(rule -> violations.add(new Violation(rule.breach, audit.toString())));
    }
    site.everUnknown().forEach(hash -> violations.add(new Violation(UNKNOWN, "key hash " + hash)));
    return violations;
  }
}
