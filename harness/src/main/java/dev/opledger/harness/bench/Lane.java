package dev.opledger.harness.bench;

import java.time.Duration;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Supplier;

/**
 * One contender under one workload. Every round is audited, and throws if its effects are wrong.
 */
interface Lane {
  Round run(Meter meter, Duration length);

  /** Every call has a new key, and must have exactly one effect. */
  static Lane fresh(Load load, Teller teller, int clients, Supplier<Call<?, ?>> calls) {
    return (meter, length) -> {
      Round round = meter.measure(() -> load.runFor(length, clients, calls));
      teller.audit(round.sample().answered());
      return round;
    };
  }

  /**
   * Every call repeats one of {@code keys} earlier calls, and must get its answer and have no
   * effect. The keys take turns, so calls in flight together cannot share a read.
   */
  static Lane replays(Load load, Teller teller, int keys, Supplier<Call<?, ?>> calls) {
    List<Call<?, ?>> duplicates = firstCalls(load, teller, keys, calls);
    AtomicLong turn = new AtomicLong();
    Supplier<Call<?, ?>> next = () -> duplicates.get((int) (turn.getAndIncrement() % keys));
    return (meter, length) -> {
      Round round = meter.measure(() -> load.runFor(length, Load.CLIENTS, next));
      teller.audit(Tally.NONE);
      return round;
    };
  }

  /** Throws unless duplicates get the first answer and run nothing. */
  static void requireProtection(Load load, Teller teller, Supplier<Call<?, ?>> calls) {
    Queue<Call<?, ?>> duplicates = new ConcurrentLinkedQueue<>(firstCalls(load, teller, 8, calls));
    load.runCount(duplicates.size(), duplicates::remove);
    teller.audit(Tally.NONE);
  }

  /** Makes new calls, and returns their duplicates. */
  private static List<Call<?, ?>> firstCalls(
      Load load, Teller teller, int count, Supplier<Call<?, ?>> calls) {
    Queue<Call<?, ?>> duplicates = new ConcurrentLinkedQueue<>();
    teller.audit(load.runCount(count, () -> calls.get().thenDuplicate(duplicates::add)).answered());
    return List.copyOf(duplicates);
  }
}
