package dev.opledger.harness.shop;

import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.fixtures.Waiting;
import dev.opledger.harness.shop.Audit.Order;
import dev.opledger.harness.shop.Purchase.Answer;
import dev.opledger.harness.shop.Purchase.Receipt;
import java.util.ArrayList;
import java.util.List;
import java.util.Queue;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.stream.Stream;

/** Sends SIGTERM to a busy shop, some of whose calls are waiting for the provider. */
final class Sigterm {
  private static final int CLIENTS = 8;
  private static final int SLOW_CALLS = 4;
  private static final int CALLS_BEFORE = 50;

  private final SpringShop shop;
  private final Queue<Purchase> purchases = new ConcurrentLinkedQueue<>();

  Sigterm(SpringShop shop) {
    this.shop = shop;
  }

  /** Returns how many calls were made. */
  int run() {
    List<Provider.Hold> holds = new ArrayList<>();
    List<CompletableFuture<Answer>> slow = new ArrayList<>();
    for (int i = 0; i < SLOW_CALLS; i++) {
      Provider.Hold hold = shop.provider.holdNext("slow-" + i);
      holds.add(hold);
      slow.add(call("slow-" + i));
      hold.await();
    }
    List<CompletableFuture<Answer>> clients =
        Stream.generate(this::callUntilFailure).limit(CLIENTS).toList();
    Waiting.until(
        () ->
            purchases.size() > CALLS_BEFORE
                || clients.stream().anyMatch(CompletableFuture::isDone));
    assertThat(clients).as("clients before the signal").noneMatch(CompletableFuture::isDone);

    shop.server.terminate();
    Waiting.until(() -> clients.stream().allMatch(CompletableFuture::isDone));
    holds.forEach(hold -> hold.end(true));
    shop.server.awaitExit();

    assertThat(shop.site.database.queryStrings("SELECT DISTINCT state FROM opledger.operation"))
        .as("states after SIGTERM")
        .doesNotContain("COMPLETION_UNKNOWN", "IN_PROGRESS");
    assertThat(slow).as("slow calls").allMatch(call -> call.join().verdict().equals("OK"));
    purchases.forEach(this::checkAllOrNothing);
    return purchases.size();
  }

  private CompletableFuture<Answer> call(String key) {
    Purchase purchase = GrpcProtocol.purchaseByCard(key, false);
    purchases.add(purchase);
    return shop.placeOrder(purchase);
  }

  private CompletableFuture<Answer> callUntilFailure() {
    CompletableFuture<Answer> call = call("load-" + UUID.randomUUID());
    return call.thenCompose(answer -> answer.verdict().equals("OK") ? callUntilFailure() : call);
  }

  /** Stricter than the {@link Audit}: a call that got no answer must have had no effect. */
  private void checkAllOrNothing(Purchase purchase) {
    String key = purchase.key();
    Answer answer = purchase.answers().get(0);
    List<Receipt> told = Stream.ofNullable(answer.receipt()).toList();
    assertThat(answer.verdict()).as(key).isIn("OK", Answer.NONE, "LEDGER_UNAVAILABLE");
    assertThat(shop.orders(purchase).stream().map(Order::receipt).toList())
        .as("orders of %s", key)
        .isEqualTo(told);
    assertThat(shop.provider.charges(key)).as("charges of %s", key).hasSameSizeAs(told);
  }
}
