package dev.opledger.internal.gate;

/**
 * Counts one method's running attempts, and limits them after an overload. Its user provides the
 * locking.
 *
 * <p>An overload replaces the count with a new one whose limit is 2. The attempts that were running
 * stay with the old one: most are lost already, and they must neither hold up new ones nor report
 * the same overload again. The limit then moves by one with each definite ending, so it can double
 * in each round of attempts. It settles where an attempt takes halfway between its time with no
 * queue and its timeout.
 */
final class ConcurrencyLimit {
  private static final int NONE = Integer.MAX_VALUE;
  private static final int LOWEST = 2;

  /** The average time is that of about this many attempts. */
  private static final int AVERAGED = 16;

  private static final int FAR_QUICKER = 8;

  /** Fewer attempts than this are too few to blame for each other's timeouts. */
  private static final int SMALLEST_OVERLOAD = 8;

  /**
   * How things stood when an attempt started.
   *
   * @param running includes that attempt
   * @param finished how many attempts had ended definitely, less those that skipped the queue
   */
  record Start(int running, long finished, long nanos, long timeoutNanos) {}

  private int limit;
  private int running;
  private long finished;
  private double averageNanos;
  private long quickInARow;

  /** The lowest average, which is taken for the method's time with no queue. */
  private double unqueuedNanos = Double.MAX_VALUE;

  private long lastNeededNanos;

  private ConcurrencyLimit(int limit, long nowNanos) {
    this.limit = limit;
    this.lastNeededNanos = nowNanos;
  }

  static ConcurrencyLimit none() {
    return new ConcurrencyLimit(NONE, 0);
  }

  /** It keeps the average until its first real ending, to know the answers that skip the queue. */
  ConcurrencyLimit afterOverload(long nowNanos) {
    ConcurrencyLimit next = new ConcurrencyLimit(LOWEST, nowNanos);
    next.averageNanos = averageNanos;
    return next;
  }

  boolean isFull() {
    return running >= limit;
  }

  /** A call of the method has been turned away. */
  void markNeeded(long nowNanos) {
    lastNeededNanos = nowNanos;
  }

  /** Drops the limit once it has not been needed for a whole timeout. True if it did so now. */
  boolean liftIfUnneeded(long nowNanos, long timeoutNanos) {
    boolean unneeded = isLimited() && running < limit && nowNanos - lastNeededNanos > timeoutNanos;
    if (unneeded) {
      limit = NONE;
    }
    return unneeded;
  }

  boolean isLimited() {
    return limit != NONE;
  }

  boolean holdsNothing() {
    return running == 0 && !isLimited();
  }

  Start start(long nowNanos, long timeoutNanos) {
    return new Start(++running, finished, nowNanos, timeoutNanos);
  }

  void leave() {
    running--;
  }

  /** Learns from an attempt that has ended definitely. */
  void finish(Start start, long nowNanos) {
    long tookNanos = Math.max(1, nowNanos - start.nanos());
    if (skippedTheQueue(tookNanos)) {
      return;
    }
    finished++;
    averageNanos += (tookNanos - averageNanos) / Math.min(finished, AVERAGED);
    if (!isLimited()) {
      return;
    }
    // With so few running there is no queue of the ledger's making, whatever was seen before.
    unqueuedNanos = start.running() <= LOWEST ? tookNanos : Math.min(unqueuedNanos, averageNanos);
    double targetNanos = (unqueuedNanos + start.timeoutNanos()) / 2;
    // At worst, an attempt's time grows in proportion to the number that run beside it.
    double bearable = start.running() * Math.min(2, targetNanos / tookNanos);
    if (tookNanos <= targetNanos && bearable + 1 > limit) {
      limit++;
    } else if (tookNanos > targetNanos && bearable < limit && limit > LOWEST) {
      limit--;
    }
  }

  /** An answer far quicker than the rest, such as a refusal, says nothing until all are so. */
  private boolean skippedTheQueue(long tookNanos) {
    quickInARow = tookNanos < averageNanos / FAR_QUICKER ? quickInARow + 1 : 0;
    return quickInARow > 0 && quickInARow <= 2 * AVERAGED;
  }

  /**
   * Learns from an attempt that has timed out. True for an overload: it was still behind those that
   * ran before it. One that hung by itself has seen all of them finish, and more.
   */
  boolean timeOut(Start start) {
    quickInARow = 0;
    return start.running() >= SMALLEST_OVERLOAD && finished - start.finished() < start.running();
  }
}
