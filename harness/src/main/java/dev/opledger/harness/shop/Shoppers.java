package dev.opledger.harness.shop;

import static java.util.concurrent.TimeUnit.MILLISECONDS;

import com.google.protobuf.ByteString;
import dev.opledger.fixtures.Exchange;
import dev.opledger.harness.shop.Purchase.Answer;
import dev.opledger.harness.shop.Purchase.Receipt;
import io.grpc.Channel;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.Set;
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
  private static final Set<String> MAY_HAVE_ACTED =
      Set.of("OK", "IN_PROGRESS", "COMPLETION_UNKNOWN");

  final Tally verdicts = new Tally();
  private final List<ProxyProcess> proxies;
  private final List<Purchase> purchases = new ArrayList<>();
  private final Random random;
  private final ScheduledExecutorService timer = Executors.newSingleThreadScheduledExecutor();
  private int allowed;
  private int begun;
  private int waiting;

  Shoppers(List<ProxyProcess> proxies, long seed) {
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
    Purchase purchase = new Purchase(key, item, random.nextInt(1, 100));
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
    Channel channel = proxies.get(turn % proxies.size()).channel();
    long sentMillis = System.currentTimeMillis();
    var unused =
        Exchange.send(
                channel, Purchase.PLACE_ORDER, Exchange.keyed(purchase.key()), purchase.request())
            .thenAcceptAsync(seen -> hear(sentMillis, seen, purchase, turn, failures), timer);
  }

  private synchronized void hear(
      long sentMillis, Exchange<ByteString> seen, Purchase purchase, int turn, int failures) {
    Receipt receipt = seen.status().isOk() ? Receipt.parse(seen.message()) : null;
    // An error with no operation id is the client's own, for a connection that failed.
    boolean disowned = seen.operationId() != null && !MAY_HAVE_ACTED.contains(seen.verdict());
    Answer answer = new Answer(sentMillis, seen.verdict(), receipt, disowned);
    purchase.answers().add(answer);
    verdicts.add(answer.verdict() + (seen.replayed() ? ", replayed" : ""));
    if (answer.isFinal()) {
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
