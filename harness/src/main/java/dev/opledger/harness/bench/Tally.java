package dev.opledger.harness.bench;

import java.util.concurrent.atomic.LongAdder;

/** A number of keys and their checksum, in which a doubled key does not hide a lost one. */
record Tally(long count, long checksum) {
  static final Tally NONE = new Tally(0, 0);

  /** What {@link Counter} sums, as SQL over the column {@code memo}. */
  static final String CHECKSUM_SQL = "coalesce(sum(('x' || left(memo, 8))::bit(32)::bigint), 0)";

  /** Thread-safe. */
  static final class Counter {
    private final LongAdder count = new LongAdder();
    private final LongAdder checksum = new LongAdder();

    void add(String key) {
      count.increment();
      checksum.add(Long.parseLong(key, 0, 8, 16));
    }

    /** Returns what was added since the last time. Nothing may be added meanwhile. */
    Tally take() {
      return new Tally(count.sumThenReset(), checksum.sumThenReset());
    }
  }

  Tally plus(Tally other) {
    return new Tally(count + other.count, checksum + other.checksum);
  }
}
