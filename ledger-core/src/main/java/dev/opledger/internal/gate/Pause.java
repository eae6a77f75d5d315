package dev.opledger.internal.gate;

import dev.opledger.internal.model.Hash;
import java.util.NavigableSet;
import java.util.TreeSet;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * A run of unknown endings, and the pause that it becomes. Attempts are known by their serial
 * numbers, which are in the order of their starts. Its user provides the locking.
 */
final class Pause {
  private static final long FIRST_GAP_NANOS = TimeUnit.SECONDS.toNanos(1);

  /** A trial needs a call to arrive, so this leaves room for trials at most 30 s apart. */
  private static final long LONGEST_GAP_NANOS = TimeUnit.SECONDS.toNanos(25);

  /** How long a trial is kept for the caller that is next. */
  private static final long HEAD_START_NANOS = TimeUnit.SECONDS.toNanos(4);

  /** A caller that has gone away never has the trial that would end its pause. */
  private static final long IDLE_NANOS = TimeUnit.MINUTES.toNanos(5);

  /** Trials that fail go on adding to a run. */
  private static final int MAX_REMEMBERED = 10_000;

  /**
   * A caller that wants to start an attempt.
   *
   * @param latestUnknown the serial number of the latest unknown in its run, or 0 if it has none
   */
  record Asker(Hash caller, long latestUnknown) {}

  private final Hash firstCaller;
  private boolean spansCallers;
  private final NavigableSet<Long> unknowns = new TreeSet<>();
  private long sinceDefinite;

  /** The first attempt that can end it: the run's earliest, then its latest as the pause begins. */
  private long endedFrom = Long.MAX_VALUE;

  /** Of those that have asked since the last trial, the one that failed longest ago. */
  private @Nullable Asker next;

  /** The time from one trial to the next. Zero until the pause begins. */
  private long gapNanos;

  private long nextTrialNanos;

  Pause(Hash firstCaller) {
    this.firstCaller = firstCaller;
  }

  void addUnknown(Hash caller, long serial) {
    endedFrom = hasBegun() ? endedFrom : Math.min(endedFrom, serial);
    spansCallers |= !caller.equals(firstCaller);
    unknowns.add(serial);
    if (unknowns.size() > MAX_REMEMBERED) {
      unknowns.pollFirst();
    }
    sinceDefinite++;
  }

  /** True if that ends the run. An attempt from before it says nothing of an outage since. */
  boolean addDefinite(long serial) {
    sinceDefinite = 0;
    return serial >= endedFrom;
  }

  /**
   * Whether so many unknowns came in a row, in the order of their endings or of their starts. Quick
   * failures among slow successes do neither, since those successes run between them.
   *
   * @param after and {@code before} bound a stretch of starts in which nothing is still running
   */
  boolean reaches(int length, long after, long before) {
    return sinceDefinite >= length || unknowns.subSet(after, before).size() >= length;
  }

  long latestUnknown() {
    return unknowns.last();
  }

  boolean spansCallers() {
    return spansCallers;
  }

  void begin(long nowNanos) {
    endedFrom = latestUnknown();
    gapNanos = FIRST_GAP_NANOS;
    nextTrialNanos = nowNanos + gapNanos;
  }

  boolean hasBegun() {
    return gapNanos > 0;
  }

  /** Callers take turns, or a busy one whose calls go on failing would have every trial. */
  boolean holdsBack(Asker asker, long nowNanos) {
    if (next == null
        || next.caller().equals(asker.caller())
        || asker.latestUnknown() < next.latestUnknown()) {
      next = asker;
    }
    long waitNanos = asker.latestUnknown() > next.latestUnknown() ? HEAD_START_NANOS : 0;
    return nextTrialNanos + waitNanos - nowNanos > 0;
  }

  /** Whether it has begun, and calls still come. */
  boolean isFelt(long nowNanos) {
    return hasBegun() && nowNanos - nextTrialNanos < IDLE_NANOS;
  }

  /** The gap counts from a trial's start, since a trial may hang until its timeout. */
  void startTrial(long nowNanos) {
    next = null;
    gapNanos = Math.min(LONGEST_GAP_NANOS, 2 * gapNanos);
    nextTrialNanos = nowNanos + gapNanos;
  }

  /** The trial's work never began, so the next call may take its place. */
  void cancelTrial(long nowNanos) {
    gapNanos = Math.max(FIRST_GAP_NANOS, gapNanos / 2);
    nextTrialNanos = nowNanos;
  }
}
