package dev.opledger.harness.shop;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeFalse;

import dev.opledger.fixtures.Manual;
import dev.opledger.fixtures.Slow;
import dev.opledger.harness.shop.Audit.Order;
import dev.opledger.harness.shop.Audit.Rule;
import dev.opledger.harness.shop.ProxiedRun.Violation;
import dev.opledger.harness.shop.Purchase.Answer;
import dev.opledger.harness.shop.Purchase.Receipt;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.util.List;
import java.util.Set;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** A check that cannot fail proves nothing, so each rule is shown a history that breaks it. */
class AuditTest {
  private static final Receipt RECEIPT = new Receipt(1, "900");
  private static final Receipt OTHER = new Receipt(2, "900");
  private static final Order ORDER = new Order("key", "2 tea", 15, RECEIPT, null);
  private static final Order PAID = new Order("key", "tea", 15, RECEIPT, "a");
  private static final Answer OK = new Answer(10, "OK", RECEIPT, false, false);
  private static final Answer REFUSED = new Answer(10, "NOT_FOUND", null, true, false);
  private static final Answer BROKEN = new Answer(5, Answer.NONE, null, false, false);
  private static final Answer RETRY = new Answer(5, "NOT_APPLIED", null, true, false);

  @Test
  void oneOrderWithItsReceiptPassesAndSoDoesARefusalWithNone() {
    assertThat(broken("tea", List.of(ORDER), RECEIPT, RETRY, OK, OK)).isEmpty();
    assertThat(broken(Purchase.NO_SUCH_ITEM, List.of(), null, RETRY, REFUSED)).isEmpty();
  }

  @Test
  void aSecondOrderOrAMissingOneIsFound() {
    Order second = new Order("key", "2 tea", 15, OTHER, null);

    assertThat(broken("tea", List.of(ORDER, second), RECEIPT, OK)).containsExactly(Rule.ONE_ORDER);
    assertThat(broken("tea", List.of(), RECEIPT, OK))
        .containsExactly(Rule.ONE_ORDER, Rule.RIGHT_ANSWER, Rule.STORED_RECEIPT);
    assertThat(broken(Purchase.NO_SUCH_ITEM, List.of(ORDER), RECEIPT, REFUSED))
        .contains(Rule.REFUSAL);
    assertThat(broken("coffee", List.of(ORDER), RECEIPT, OK)).containsExactly(Rule.RIGHT_ORDER);
  }

  @Test
  void aWrongAnswerOrAMissingOneIsFound() {
    List<Order> one = List.of(ORDER);

    assertThat(broken("tea", one, RECEIPT, OK, new Answer(10, "OK", OTHER, false, false)))
        .containsExactly(Rule.RIGHT_ANSWER);
    assertThat(broken("tea", one, RECEIPT, OK, REFUSED)).containsExactly(Rule.RIGHT_ANSWER);
    assertThat(broken("tea", one, OTHER, OK)).containsExactly(Rule.STORED_RECEIPT);
    assertThat(broken("tea", one, RECEIPT, BROKEN)).containsExactly(Rule.ANSWERED);
    assertThat(broken("tea", one, RECEIPT, OK, BROKEN)).containsExactly(Rule.ANSWERED);
  }

  @Test
  void aRetryDoesNotCoverUpAWrongFailure() {
    Answer replay = new Answer(20, "OK", RECEIPT, false, false);

    assertThat(broken("tea", List.of(ORDER), RECEIPT, BROKEN, replay)).isEmpty();
    assertThat(broken("tea", List.of(ORDER), RECEIPT, RETRY, replay))
        .containsExactly(Rule.TRUE_FAILURE);
  }

  @Test
  void aSecondChargeOrAnOrderWithoutItsChargeIsFound() {
    List<Order> one = List.of(PAID);

    assertThat(byCard(one, List.of("a"), false, OK).brokenAtTheEnd()).isEmpty();
    for (List<String> charges : List.of(List.of("a", "b"), List.of("b"), List.<String>of())) {
      assertThat(byCard(one, charges, false, OK).brokenAtRest()).containsExactly(Rule.ONE_CHARGE);
    }
    assertThat(byCard(List.of(), List.of("a", "b"), true, BROKEN).brokenAtRest())
        .containsExactly(Rule.ONE_CHARGE);
  }

  @Test
  void aChargeWithNoOrderMustBeListedAndItsCallerNotDenied() {
    List<String> charges = List.of("a");

    assertThat(byCard(List.of(), charges, true, RETRY, BROKEN).brokenAtRest()).isEmpty();
    assertThat(byCard(List.of(), charges, false, BROKEN).brokenAtRest())
        .containsExactly(Rule.CHARGE_ALONE_IS_UNFINISHED);
    assertThat(byCard(List.of(), charges, true, BROKEN, RETRY).brokenAtRest())
        .containsExactly(Rule.CHARGED_IS_NOT_DENIED);
  }

  @Test
  void aKeyThatIsLeftUnfinishedIsFoundAtTheEnd() {
    assertThat(byCard(List.of(), List.of("a"), true, BROKEN).brokenAtTheEnd())
        .containsExactly(Rule.ONE_ORDER, Rule.ANSWERED, Rule.FINISHED);
    assertThat(byCard(List.of(PAID), List.of("a"), true, OK).brokenAtTheEnd())
        .containsExactly(Rule.FINISHED);
  }

  @Test
  @Tag(Slow.TAG)
  void aRealShopThatNeverCompletesFailsTheRun(@TempDir Path folder) throws Exception {
    assumeFalse(System.getProperty("opledger.node", "").isEmpty(), "needs -Dopledger.node=PATH");
    Path example = Manual.ROOT.resolve("examples/node-shop").toRealPath();
    for (String file : List.of("install", "policy.yaml", "schema.sql", "shop.proto")) {
      Files.copy(example.resolve(file), folder.resolve(file), StandardCopyOption.COPY_ATTRIBUTES);
    }
    Files.writeString(folder.resolve("install"), "#!/bin/sh\nexec '" + example + "/install'\n");
    Files.copy(
        folder.resolve("install"), folder.resolve("start"), StandardCopyOption.COPY_ATTRIBUTES);
    Files.writeString(
        folder.resolve("start"),
        "#!/bin/sh\nNODE_PATH='%s/node_modules' exec '%s' '%s/shop.js'\n"
            .formatted(example, System.getProperty("opledger.node"), folder));
    String source = Files.readString(example.resolve("shop.js"));
    Files.writeString(folder.resolve("shop.js"), source.replaceAll(".*opledger.complete.*", ""));

    List<Violation> violations = ProxiedRun.run(folder, ProxiedRun.MIN_KEYS, 1, folder);

    assertThat(violations)
        .extracting(Violation::breach)
        .contains(ProxiedRun.UNKNOWN, Rule.STORED_RECEIPT.breach, Rule.ANSWERED.breach);
  }

  private static Set<Rule> broken(
      String item, List<Order> orders, Receipt stored, Answer... answers) {
    Purchase purchase = new GrpcProtocol().purchase("key", item, 2);
    purchase.answers().addAll(List.of(answers));
    return new Audit(purchase, orders, stored, List.of(), false).brokenAtTheEnd();
  }

  private static Audit byCard(
      List<Order> orders, List<String> charges, boolean unfinished, Answer... answers) {
    Purchase purchase = GrpcProtocol.purchaseByCard("key", false);
    purchase.answers().addAll(List.of(answers));
    return new Audit(purchase, orders, orders.isEmpty() ? null : RECEIPT, charges, unfinished);
  }
}
