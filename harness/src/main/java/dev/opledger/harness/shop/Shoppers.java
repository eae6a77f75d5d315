package dev.opledger.harness.shop;

import static java.util.concurrent.TimeUnit.MILLISECONDS;

import dev.opledger.harness.shop.Purchase.Answer;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledExecutorService;

/**
 * Sends keys, a few dozen at a time, and records every answer. Each shopper retries, at each proxy
 * in turn, until its answer is final. Some keys have a second shopper, who races the first or comes
 * later. Thread-safe.
 */
final class Shoppers implements AutoCloseable {
  private static final int AT_ONCE = 32;
  private static final long MAX_BACKOFF_MILLIS = 1_000;

  final Tally verdicts = new Tally();
  private final Protocol protocol;
  private final List<ServerSlot> proxies;
  private final List<Purchase> purchases = new ArrayList<>();
  private final Random random;
  private final ScheduledExecutorService timer = Executors.newSingleThreadScheduledExecutor();
  private int allowed;
  private int begun;
  private int waiting;

  Shoppers(Protocol protocol, List<ServerSlot> proxies, long seed) {
    this.protocol = protocol;
    this.proxies = proxies;
    this.random = new Random(seed);
  }

  /** Sends this many more keys that deserve an order, and beside them a few that do not. */
  synchronized void allow(int keys) {
    allowed += keys;
    while (begun < allowed && waiting < AT_ONCE) {
      begun++;
      bring("key-" + begun, random.nextBoolean() ? "tea" : "coffee");
      if (random.nextInt(50) == 0) {
        bring("refused-" + begun, Purchase.NO_SUCH_ITEM);
      }
    }
  }

  synchronized boolean haveBegunAll() {
    return begun == allowed;
  }

  synchronized boolean areDone() {
    return haveBegunAll() && waiting == 0;
  }

  synchronized List<Purchase> purchases() {
    return List.copyOf(purchases);
  }

  private void bring(String key, String item) {
    Purchase purchase = protocol.purchase(key, item, random.nextInt(1, 100));
    purchases.add(purchase);
    int turn = random.nextInt(proxies.size());
    waiting++;
    callAfter(0, purchase, turn, 0);
    if (random.nextInt(10) == 0) {
      waiting++;
      callAfter(random.nextBoolean() ? 0 : random.nextInt(300), purchase, turn + 1, 0);
    }
  }

  private void callAfter(long millis, Purchase purchase, int turn, int failures) {
    var unused = timer.schedule(() -> call(purchase, turn, failures), millis, MILLISECONDS);
  }

  private void call(Purchase purchase, int turn, int failures) {
    ServerSlot proxy = proxies.get(turn % proxies.size());
    var unused =
        protocol
            .send(proxy, purchase)
            .thenAcceptAsync(answer -> hear(answer, purchase, turn, failures), timer);
  }

  private synchronized void hear(Answer answer, Purchase purchase, int turn, int failures) {
    verdicts.add(answer.verdict() + (answer.replayed() ? ", replayed" : ""));
    if (purchase.isFinal(answer)) {
      waiting--;
      allow(0);
    } else {
      long backoff = Math.min(MAX_BACKOFF_MILLIS, 20L << Math.min(failures, 10));
      callAfter(backoff, purchase, turn + 1, failures + 1);
    }
  }

  @Override
  public void close() {
    timer.shutdownNow();
  }
}
