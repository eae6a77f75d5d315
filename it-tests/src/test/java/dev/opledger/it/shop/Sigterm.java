package dev.opledger.it.shop;

import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.fixtures.Waiting;
import dev.opledger.it.shop.ShopProcess.Told;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.stream.Stream;

/** Sends SIGTERM to a busy shop, some of whose calls are waiting for the provider. */
final class Sigterm {
  private static final int CLIENTS = 8;
  private static final int SLOW_CALLS = 4;
  private static final int CALLS_BEFORE = 50;

  private final Site site;
  private final Map<String, CompletableFuture<Told>> calls = new ConcurrentHashMap<>();

  Sigterm(Site site) {
    this.site = site;
  }

  /** Returns how many calls were made. */
  int run() {
    Map<String, Provider.Hold> slow = new HashMap<>();
    for (int i = 0; i < SLOW_CALLS; i++) {
      String key = "slow-" + i;
      slow.put(key, site.provider.holdNext(key));
      calls.put(key, site.shop().placeOrder(key));
      slow.get(key).await();
    }
    List<CompletableFuture<Told>> clients =
        Stream.generate(this::callUntilFailure).limit(CLIENTS).toList();
    Waiting.until(
        () -> calls.size() > CALLS_BEFORE || clients.stream().anyMatch(CompletableFuture::isDone));
    assertThat(clients).as("clients before the signal").noneMatch(CompletableFuture::isDone);

    site.shop().terminate();
    Waiting.until(() -> clients.stream().allMatch(CompletableFuture::isDone));
    slow.values().forEach(hold -> hold.end(true));
    site.shop().awaitExit();

    assertThat(site.query("SELECT DISTINCT state FROM opledger.operation"))
        .as("states after SIGTERM")
        .doesNotContain("COMPLETION_UNKNOWN", "IN_PROGRESS");
    assertThat(slow.keySet()).allMatch(key -> calls.get(key).join().verdict().equals("OK"));
    calls.forEach((key, call) -> checkAllOrNothing(key, call.join()));
    return calls.size();
  }

  private CompletableFuture<Told> callUntilFailure() {
    String key = "load-" + UUID.randomUUID();
    CompletableFuture<Told> call = site.shop().placeOrder(key);
    calls.put(key, call);
    return call.thenCompose(told -> told.verdict().equals("OK") ? callUntilFailure() : call);
  }

  private void checkAllOrNothing(String key, Told told) {
    List<String> order = Stream.ofNullable(told.order()).toList();
    assertThat(told.verdict()).as(key).isIn("OK", ShopProcess.NO_ANSWER, "LEDGER_UNAVAILABLE");
    assertThat(site.orders(key)).as("orders of %s", key).isEqualTo(order);
    assertThat(site.provider.charges(key)).as("charges of %s", key).hasSameSizeAs(order);
  }
}
