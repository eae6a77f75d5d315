package dev.opledger.harness.shop;

import dev.opledger.harness.shop.Purchase.Answer;
import dev.opledger.harness.shop.Purchase.Receipt;
import java.util.EnumSet;
import java.util.List;
import java.util.Objects;
import java.util.Set;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Holds the answers to one purchase against what really happened.
 *
 * @param orders its rows in the shop's table
 * @param stored the receipt that the ledger would replay, if any
 * @param charges the ids of its charges in the provider's log; none in a shop that takes no cards
 * @param unfinished whether operators see it listed as unfinished
 */
record Audit(
    Purchase purchase,
    List<Order> orders,
    @Nullable Receipt stored,
    List<String> charges,
    boolean unfinished) {
  /** The answers that do not say that the operation had no effect. */
  private static final Set<String> TRUE_AFTER_A_CHARGE =
      Set.of(
          "OK",
          "IN_PROGRESS",
          "COMPLETION_UNKNOWN",
          "LEDGER_UNAVAILABLE",
          "OVERLOADED",
          Answer.NONE);

  enum Rule {
    ONE_ORDER("a key does not have exactly one order"),
    REFUSAL("a key that must be refused has an order"),
    RIGHT_ORDER("an order is not what was asked for"),
    RIGHT_ANSWER("a final answer is not the key's receipt or refusal"),
    TRUE_FAILURE("an order was made by a call that was reported failed"),
    STORED_RECEIPT("the ledger does not hold an order's receipt"),
    ONE_CHARGE("a key was charged twice, or its order does not name its charge"),
    CHARGED_IS_NOT_DENIED("somebody who was charged was refused, or told that nothing happened"),
    CHARGE_ALONE_IS_UNFINISHED("a charge with no order is not listed as unfinished"),
    ANSWERED("a key never got a final answer"),
    FINISHED("a key is still listed as unfinished");

    final String breach;

    Rule(String breach) {
      this.breach = breach;
    }
  }

  /**
   * One row of a shop's table.
   *
   * @param charge the id of the charge that paid for it; null in a shop that takes no cards
   */
  record Order(
      String key, String goods, long writtenMillis, Receipt receipt, @Nullable String charge) {}

  /** The broken rules, of those that hold after any answer once no attempt is running. */
  Set<Rule> brokenAtRest() {
    return broken(false);
  }

  /** The broken rules, once the clients have stopped retrying. */
  Set<Rule> brokenAtTheEnd() {
    return broken(true);
  }

  boolean isChargedWithNoOrder() {
    return !charges.isEmpty() && orders.isEmpty();
  }

  private Set<Rule> broken(boolean atTheEnd) {
    Set<Rule> broken = EnumSet.allOf(Rule.class);
    broken.removeIf(rule -> holds(rule, atTheEnd));
    return broken;
  }

  private boolean holds(Rule rule, boolean atTheEnd) {
    List<Answer> answers = purchase.answers();
    Answer latest = answers.isEmpty() ? null : answers.get(answers.size() - 1);
    Receipt receipt = orders.isEmpty() ? null : orders.get(0).receipt();
    return switch (rule) {
      case ONE_ORDER ->
          purchase.mustBeRefused() || orders.size() == 1 || (orders.isEmpty() && !atTheEnd);
      case REFUSAL -> !purchase.mustBeRefused() || orders.isEmpty();
      case RIGHT_ORDER -> orders.stream().allMatch(order -> order.goods().equals(purchase.goods()));
      case RIGHT_ANSWER ->
          answers.stream()
              .filter(purchase::isFinal)
              .allMatch(
                  answer ->
                      purchase.mustBeRefused()
                          ? answer.receipt() == null
                          : receipt != null && receipt.equals(answer.receipt()));
      case TRUE_FAILURE -> orders.stream().allMatch(this::hasACallThatMayHaveMadeIt);
      case STORED_RECEIPT -> Objects.equals(receipt, stored);
      case ONE_CHARGE ->
          charges.size() < 2
              && orders.stream()
                  .allMatch(order -> Stream.ofNullable(order.charge()).toList().equals(charges));
      case CHARGED_IS_NOT_DENIED ->
          charges.isEmpty() || (latest != null && TRUE_AFTER_A_CHARGE.contains(latest.verdict()));
      case CHARGE_ALONE_IS_UNFINISHED -> !isChargedWithNoOrder() || unfinished;
      case ANSWERED -> !atTheEnd || (latest != null && purchase.isFinal(latest));
      case FINISHED -> !atTheEnd || !unfinished;
    };
  }

  /** A retry would cover up a wrong "it failed", but the order would be older than that retry. */
  private boolean hasACallThatMayHaveMadeIt(Order order) {
    return purchase.answers().stream()
        .anyMatch(answer -> !answer.disowned() && answer.sentMillis() <= order.writtenMillis());
  }
}
