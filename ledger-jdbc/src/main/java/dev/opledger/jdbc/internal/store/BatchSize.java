package dev.opledger.jdbc.internal.store;

import dev.opledger.internal.store.TransactionResult;
import dev.opledger.internal.store.TransactionResult.Committed;
import java.time.Duration;

/**
 * How many items a batch may have. One that was too large for the link or the server would fail in
 * the same way when it is sent again, so the next is smaller, and only quick ones let the size grow
 * back. One batch uses it at a time.
 */
final class BatchSize {
  private static final int MAX_ITEMS = 256;

  private final long timeoutNanos;
  private volatile int items = MAX_ITEMS;

  BatchSize(Duration timeout) {
    this.timeoutNanos = timeout.toNanos();
  }

  int items() {
    return items;
  }

  /** Learns from a batch of {@code sent} items, and returns whether it ran out of time. */
  boolean learn(int sent, TransactionResult<?> result, long tookNanos) {
    boolean timedOut =
        result instanceof TransactionResult.CompletionUnknown<?> && tookNanos > timeoutNanos / 2;
    if (timedOut) {
      items = Math.max(1, sent / 4);
    } else if (result instanceof Committed<?> && tookNanos < timeoutNanos / 5) {
      items = Math.max(items, Math.min(MAX_ITEMS, 2 * sent));
    }
    return timedOut;
  }
}
