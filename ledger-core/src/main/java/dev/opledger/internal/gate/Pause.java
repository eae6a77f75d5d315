package dev.opledger.internal.gate;

import dev.opledger.internal.model.Hash;
import java.util.concurrent.TimeUnit;

/**
 * A run of unknown endings, and the pause that it becomes. Its user provides the locking, and
 * forgets it at the next definite ending.
 */
final class Pause {
  private static final long FIRST_GAP_NANOS = TimeUnit.SECONDS.toNanos(1);

  /** A trial needs a call to arrive, so this leaves room for trials at most 30 s apart. */
  private static final long LONGEST_GAP_NANOS = TimeUnit.SECONDS.toNanos(25);

  /** A caller that has gone away never has the trial that would end its pause. */
  private static final long IDLE_NANOS = TimeUnit.MINUTES.toNanos(5);

  private final Hash firstCaller;
  private boolean spansCallers;
  private long unknowns;

  /** The time from one trial to the next. Zero until the pause begins. */
  private long gapNanos;

  private long nextTrialNanos;

  Pause(Hash firstCaller) {
    this.firstCaller = firstCaller;
  }

  /** Adds an unknown ending to the run, and returns the run's length. */
  long addUnknown(Hash caller) {
    spansCallers |= !caller.equals(firstCaller);
    return ++unknowns;
  }

  boolean spansCallers() {
    return spansCallers;
  }

  void begin(long nowNanos) {
    gapNanos = FIRST_GAP_NANOS;
    nextTrialNanos = nowNanos + gapNanos;
  }

  boolean hasBegun() {
    return gapNanos > 0;
  }

  boolean holdsBack(long nowNanos) {
    return hasBegun() && nextTrialNanos - nowNanos > 0;
  }

  /** Whether it has begun, and calls still come. */
  boolean isFelt(long nowNanos) {
    return hasBegun() && nowNanos - nextTrialNanos < IDLE_NANOS;
  }

  /** The gap counts from a trial's start, since a trial may hang until its timeout. */
  void startTrial(long nowNanos) {
    gapNanos = Math.min(LONGEST_GAP_NANOS, 2 * gapNanos);
    nextTrialNanos = nowNanos + gapNanos;
  }

  /** The trial's work never began, so the next call may take its place. */
  void cancelTrial(long nowNanos) {
    gapNanos = Math.max(FIRST_GAP_NANOS, gapNanos / 2);
    nextTrialNanos = nowNanos;
  }
}
