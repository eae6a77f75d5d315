package dev.opledger.server.runtime;

import dev.opledger.server.startup.Daemons;
import java.time.Duration;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;

/**
 * A port's two budgets. They are apart, so that a keyed response never waits for the slow reader of
 * a stream.
 */
final class Budgets {
  private static final long ANSWER_BYTES = Runtime.getRuntime().maxMemory() / 8;
  private static final int SWEEP_MILLIS = 100;

  /** An unread replay keeps other replays from its caller, and can be asked for again. */
  private static final Duration MAX_UNREAD = Duration.ofMinutes(1);

  private final MemoryBudget keyedBudget;
  private final MemoryBudget passingBudget;

  Budgets(long requestBytes) {
    this.keyedBudget = new MemoryBudget(requestBytes, ANSWER_BYTES, System::nanoTime);
    this.passingBudget = new MemoryBudget(requestBytes, ANSWER_BYTES, System::nanoTime);
    Future<?> unused =
        Executors.newSingleThreadScheduledExecutor(Daemons.named("limits"))
            .scheduleWithFixedDelay(this::sweep, 0, SWEEP_MILLIS, TimeUnit.MILLISECONDS);
  }

  MemoryBudget of(boolean keyed) {
    return keyed ? keyedBudget : passingBudget;
  }

  private void sweep() {
    keyedBudget.sweep();
    keyedBudget.cutOffReadersAfter(MAX_UNREAD);
    passingBudget.sweep();
  }
}
