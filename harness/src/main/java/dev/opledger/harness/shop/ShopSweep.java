package dev.opledger.harness.shop;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.google.common.base.Throwables;
import dev.opledger.harness.shop.Audit.Rule;
import dev.opledger.harness.shop.Purchase.Answer;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.regex.Pattern;

/**
 * Checks the Spring example's jar under cut connections, SIGKILL and SIGTERM. It exits with 1 if a
 * promise is broken. The shop's output goes to the folder {@code sweep} beside the jar.
 */
public final class ShopSweep {
  private static final long START_NANOS = System.nanoTime();
  private static final Pattern SENT_RECEIPT =
      Pattern.compile("Sent the receipt for order (\\d+)\\.");

  private ShopSweep() {}

  public static void main(String[] args) {
    if (args.length != 1 || !Files.isRegularFile(Path.of(args[0]))) {
      System.err.println("usage: ShopSweep JAR, where JAR is the jar of examples/spring-shop");
      System.exit(2);
    }
    int status = 0;
    try {
      Path jar = Path.of(args[0]).toAbsolutePath();
      Path logs = Files.createDirectories(jar.resolveSibling("sweep"));
      try (Site site = new Site(logs)) {
        sweep(new SpringShop(site, jar, logs));
      }
    } catch (Exception | AssertionError e) {
      status = 1;
      System.err.print(Throwables.getStackTraceAsString(e));
    }
    System.exit(status);
  }

  private static void sweep(SpringShop shop) throws IOException {
    report("the shop has started");
    Customer customer = new Customer(shop);
    for (Course course : Course.values()) {
      report(new Cuts(shop, customer).sweep(course));
    }
    showThatTheAuditCanFail(shop);
    report("the audit caught a false finding, a false answer and a lost order");

    Kills kills = new Kills(shop, customer);
    kills.kill(false);
    shop.server.start();
    kills.kill(true);
    shop.server.start();
    report("SIGKILL: " + kills.recover() + " interrupted calls were finished");
    report("SIGTERM: " + new Sigterm(shop).run() + " calls left no unknown");
    checkSentReceipts(shop);
    customer.audited.print("Answers that were audited");
    report("passed");
  }

  private static void showThatTheAuditCanFail(SpringShop shop) {
    Customer customer = new Customer(shop);
    Purchase misjudged = Course.UNCLEAR_CHARGE.prepare(shop, customer);
    customer.call(misjudged);
    shop.operator.guessNotApplied(misjudged.key());
    assertThatThrownBy(() -> customer.finish(misjudged))
        .hasMessageContaining(Rule.ONE_CHARGE.name());

    Purchase charged = Course.RESUMED.prepare(shop, customer);
    for (String verdict : List.of("NOT_APPLIED", charged.refusal())) {
      Answer lie = new Answer(0, verdict, null, true, false);
      charged.answers().add(lie);
      assertThatThrownBy(() -> customer.check(charged, lie))
          .hasMessageContaining(Rule.CHARGED_IS_NOT_DENIED.name());
      charged.answers().remove(lie);
    }
    customer.finish(charged);

    shop.site.database.execute(
        "UPDATE public.purchase SET card = 'mislaid' WHERE card = ?", charged.key());
    assertThatThrownBy(() -> customer.call(charged))
        .hasMessageContaining(Rule.CHARGE_ALONE_IS_UNFINISHED.name());
  }

  /** A crash may lose a receipt. None may be sent twice, or for an order that was rolled back. */
  private static void checkSentReceipts(SpringShop shop) {
    assertThat(
            SENT_RECEIPT
                .matcher(shop.server.output())
                .results()
                .map(line -> line.group(1))
                .toList())
        .as("the orders whose receipts were sent")
        .isNotEmpty()
        .doesNotHaveDuplicates()
        .isSubsetOf(shop.site.database.queryStrings("SELECT id FROM public.purchase"));
  }

  private static void report(String line) {
    System.out.printf("%4s s  %s%n", (System.nanoTime() - START_NANOS) / 1_000_000_000, line);
  }
}
