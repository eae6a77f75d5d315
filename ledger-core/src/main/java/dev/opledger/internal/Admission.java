package dev.opledger.internal;

import java.time.Duration;
import java.util.concurrent.TimeUnit;

/**
 * Bounds the calls in the engine and the bytes they hold. A call counts until its background work
 * has ended too, so every queue behind this gate is bounded by it.
 */
final class Admission {
  private final Settings settings;
  private int calls;
  private long bytes;
  private volatile boolean closed;

  Admission(Settings settings) {
    this.settings = settings;
  }

  synchronized boolean tryEnter(int requestBytes) {
    // An idle ledger takes any one request, so that a small budget cannot refuse it for ever.
    boolean full =
        calls >= settings.maxCalls()
            || (calls > 0 && bytes + requestBytes > budgetFor(requestBytes));
    if (closed || full) {
      return false;
    }
    calls++;
    bytes += requestBytes;
    return true;
  }

  /** Large requests leave an eighth of the budget free, so a flood of them spares small ones. */
  private long budgetFor(int requestBytes) {
    long budget = settings.maxBufferedBytes();
    return requestBytes > budget / 1024 ? budget - budget / 8 : budget;
  }

  /** Adds bytes that are in memory already, and so cannot be refused. */
  synchronized void charge(int responseBytes) {
    bytes += responseBytes;
  }

  synchronized void leave(long heldBytes) {
    bytes -= heldBytes;
    if (--calls == 0 && closed) {
      notifyAll();
    }
  }

  synchronized int calls() {
    return calls;
  }

  boolean isClosed() {
    return closed;
  }

  /** Admits no more calls and waits for the others. False if some were left. */
  synchronized boolean closeAndDrain(Duration limit) throws InterruptedException {
    closed = true;
    long end = System.nanoTime() + limit.toNanos();
    while (calls > 0 && end - System.nanoTime() > 0) {
      TimeUnit.NANOSECONDS.timedWait(this, end - System.nanoTime());
    }
    return calls == 0;
  }
}
