package dev.opledger.harness.shop;

import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.fixtures.Waiting;
import dev.opledger.harness.shop.Purchase.Answer;

/** Calls the Spring shop one call at a time, and throws as soon as an audit finds a broken rule. */
final class Customer {
  private static final int MAX_RETRIES = 5;

  final Tally audited = new Tally();
  private final SpringShop shop;

  Customer(SpringShop shop) {
    this.shop = shop;
  }

  /** Makes one call, and audits its key. */
  Answer call(Purchase purchase) {
    Answer answer = shop.placeOrder(purchase).join();
    check(purchase, answer);
    return answer;
  }

  /** Audits a key after its latest answer. */
  void check(Purchase purchase, Answer latest) {
    Audit audit = auditAtRest(purchase);
    assertThat(audit.brokenAtRest()).as("the rules broken by %s", audit).isEmpty();
    audited.add(latest.verdict() + (audit.isChargedWithNoOrder() ? ", charged with no order" : ""));
  }

  /**
   * Retries, with true findings, until the answer is final. The first retry comes before any
   * finding, as a client's would. That leaves one charge and one order, or none for a bad card.
   */
  void finish(Purchase purchase) {
    Answer answer = call(purchase);
    for (int i = 0; i < MAX_RETRIES && !purchase.isFinal(answer); i++) {
      shop.operator.settle(purchase.key());
      answer = call(purchase);
    }
    Audit audit = auditAtRest(purchase);
    assertThat(audit.brokenAtTheEnd()).as("the rules broken by %s", audit).isEmpty();
  }

  private Audit auditAtRest(Purchase purchase) {
    Waiting.until(() -> !shop.site.states(purchase, "%").contains("IN_PROGRESS"));
    return new Audit(
        purchase,
        shop.orders(purchase),
        shop.site.storedReceipts(new GrpcProtocol()).get(purchase.keyHash()),
        shop.provider.charges(purchase.key()),
        shop.operator.seesUnfinished(purchase.key()));
  }
}
