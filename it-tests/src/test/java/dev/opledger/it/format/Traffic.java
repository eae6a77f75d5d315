package dev.opledger.it.format;

import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.fixtures.Exchange;
import dev.opledger.fixtures.Waiting;
import dev.opledger.v1.GetStatsRequest;
import dev.opledger.v1.ListOperationsRequest;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.atomic.AtomicInteger;

/** Calls one instance in rounds, with no retries, until it is closed or a call fails. */
final class Traffic implements AutoCloseable {
  private final Demo demo;
  private final AtomicInteger rounds = new AtomicInteger();
  private final CompletableFuture<Void> loop;
  private volatile boolean closed;

  Traffic(Demo demo) {
    this.demo = demo;
    loop = CompletableFuture.runAsync(this::callUntilClosed, task -> new Thread(task).start());
  }

  private void callUntilClosed() {
    while (!closed) {
      String key = keyPrefix() + rounds.get();
      Exchange<?> first = demo.transfer(key, 1).join();
      expect("OK", first);
      expect("OK", demo.transfer(key, 1).join());
      expect("OK", demo.payout(key, 1, 0).join());
      expect("FAILED_PRECONDITION", demo.transfer("refused " + key, 5_000_000).join());
      demo.operation(first.operationId());
      demo.operations().listOperations(ListOperationsRequest.newBuilder().setPageSize(2).build());
      demo.operations().getStats(GetStatsRequest.getDefaultInstance());
      rounds.incrementAndGet();
    }
  }

  private void expect(String verdict, Exchange<?> answer) {
    assertThat(answer.verdict()).as("%s answered %s", demo, answer.status()).isEqualTo(verdict);
  }

  /** Each round makes one transfer and one payout, under a key that starts with this. */
  String keyPrefix() {
    return "traffic to " + demo + " #";
  }

  int rounds() {
    return rounds.get();
  }

  /** Waits for this many further rounds, and throws if a call has failed. */
  void awaitRounds(int count) {
    int target = rounds.get() + count;
    Waiting.until(() -> loop.isDone() || rounds.get() >= target);
    if (loop.isDone()) {
      close();
    }
  }

  /** Finishes the round, and throws if a call has failed. */
  @Override
  public void close() {
    closed = true;
    try {
      loop.join();
    } catch (CompletionException e) {
      // A new error each time, since one cannot be suppressed by itself.
      throw new AssertionError("A call to " + demo + " failed: " + e.getCause(), e);
    }
  }
}
