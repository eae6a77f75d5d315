package dev.opledger.harness.shop;

import static java.util.stream.Collectors.groupingBy;

import com.google.protobuf.ByteString;
import dev.opledger.internal.model.Identity;
import dev.opledger.harness.shop.Purchase.Answer;
import dev.opledger.harness.shop.Purchase.Receipt;
import java.util.ArrayList;
import java.util.EnumSet;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;

/**
 * Holds every answer against what really happened.
 *
 * @param orders the shop's, by key
 * @param stored the receipts that the ledger would replay, by key hash
 * @param everUnknown the key hashes of the operations that were in the operators' queue at any time
 */
record Audit(
    Map<String, List<Order>> orders, Map<String, Receipt> stored, List<String> everUnknown) {
  enum Rule {
    ONE_ORDER("a key does not have exactly one order"),
    REFUSAL("a key that must be refused has an order"),
    RIGHT_ORDER("an order is not what was asked for"),
    RIGHT_ANSWER("a final answer is not the key's receipt or refusal"),
    TRUE_FAILURE("an order was made by a call that was reported failed"),
    STORED_RECEIPT("the ledger does not hold an order's receipt"),
    ANSWERED("a key never got a final answer"),
    EMPTY_QUEUE("an operation was unknown");

    final String breach;

    Rule(String breach) {
      this.breach = breach;
    }
  }

  record Violation(Rule rule, String detail) {}

  record Order(String key, String item, int quantity, long writtenMillis, Receipt receipt) {}

  static Audit read(Site site) {
    Map<String, List<Order>> orders =
        site.database.queryRows("SELECT * FROM orders").stream()
            .map(
                row ->
                    new Order(
                        row.get("customer"),
                        row.get("item"),
                        Integer.parseInt(row.get("quantity")),
                        Long.parseLong(row.get("written_millis")),
                        new Receipt(
                            Long.parseLong(row.get("id")), Long.parseLong(row.get("total_cents")))))
            .collect(groupingBy(Order::key));
    // A success with no metadata has 18 bytes before its body; see docs/formats.md.
    String successes =
        "SELECT encode(key_hash, 'hex') AS hash, encode(substr(outcome, 19), 'hex') AS body"
            + " FROM opledger.operation WHERE state = 'COMMITTED'";
    Map<String, Receipt> stored = new HashMap<>();
    for (Map<String, String> row : site.database.queryRows(successes)) {
      stored.put(row.get("hash"), Receipt.parse(ByteString.fromHex(row.get("body"))));
    }
    return new Audit(orders, stored, site.everUnknown());
  }

  static String hashOf(String key) {
    return HexFormat.of().formatHex(Identity.hashKey(key).bytes());
  }

  List<Violation> check(List<Purchase> purchases) {
    List<Violation> violations = new ArrayList<>();
    for (Purchase purchase : purchases) {
      List<Order> made = orders.getOrDefault(purchase.key(), List.of());
      for (Rule rule : broken(purchase, made)) {
        violations.add(new Violation(rule, purchase + " has " + made));
      }
    }
    everUnknown.forEach(
        hash -> violations.add(new Violation(Rule.EMPTY_QUEUE, "key hash " + hash)));
    return violations;
  }

  private Set<Rule> broken(Purchase purchase, List<Order> made) {
    Set<Rule> broken = EnumSet.noneOf(Rule.class);
    if (made.size() != (purchase.mustBeRefused() ? 0 : 1)) {
      broken.add(purchase.mustBeRefused() ? Rule.REFUSAL : Rule.ONE_ORDER);
    }
    Order order = made.isEmpty() ? null : made.get(0);
    Receipt receipt = order == null ? null : order.receipt();
    if (order != null
        && !(order.item().equals(purchase.item()) && order.quantity() == purchase.quantity())) {
      broken.add(Rule.RIGHT_ORDER);
    }
    if (!Objects.equals(receipt, stored.get(hashOf(purchase.key())))) {
      broken.add(Rule.STORED_RECEIPT);
    }
    // A retry would cover up a wrong "it failed", but the order would be older than that retry.
    if (order != null
        && purchase.answers().stream()
            .allMatch(answer -> answer.disowned() || answer.sentMillis() > order.writtenMillis())) {
      broken.add(Rule.TRUE_FAILURE);
    }
    List<Answer> finals = purchase.answers().stream().filter(Answer::isFinal).toList();
    if (finals.isEmpty()) {
      broken.add(Rule.ANSWERED);
    } else if (!finals.stream()
        .allMatch(
            answer ->
                purchase.mustBeRefused()
                    ? answer.receipt() == null
                    : receipt != null && receipt.equals(answer.receipt()))) {
      broken.add(Rule.RIGHT_ANSWER);
    }
    return broken;
  }
}
