package dev.opledger.internal.call;

import dev.opledger.Reason;
import dev.opledger.internal.concurrent.Timers;
import dev.opledger.internal.decision.Answer;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;

/**
 * The calls that wait for an identical one in this process, in place of asking the database. This
 * only saves work: the database alone decides who runs. Thread-safe.
 */
final class Followers {
  private final int limit;
  private final Timers timers;
  private final CompletableFuture<Boolean> running = new CompletableFuture<>();

  // Guarded by this.
  private final Set<Call> calls = new LinkedHashSet<>();
  private boolean closed;

  /** One hot key may take only a quarter of the calls that all keys share. */
  Followers(int maxCalls, Timers timers) {
    this.limit = maxCalls / 4;
    this.timers = timers;
  }

  /** The operation is known to be in progress, so a follower may be told so. */
  void markRunning() {
    running.complete(true);
  }

  /** False if their leader has been told meanwhile, and the call must look for another. */
  boolean add(Call follower) {
    boolean joined;
    synchronized (this) {
      if (closed) {
        return false;
      }
      joined = calls.size() <= limit && calls.add(follower);
    }
    if (!joined) {
      follower.answerUnrun(
          running.isDone()
              ? Answer.inProgress()
              : new Answer.Declined(Reason.OVERLOADED, "too many calls share this key"));
      return true;
    }
    follower.waitAsDuplicate();
    Future<?> timer =
        timers.after(
            follower.waitUntilNanos - timers.nanoTime(),
            () -> Timers.whenDone(running, () -> stopWaiting(follower)));
    Timers.whenDone(
        follower.answer(),
        () -> {
          timer.cancel(false);
          remove(follower);
        });
    return true;
  }

  /** Takes no more, and hands over those that wait. */
  synchronized List<Call> close() {
    closed = true;
    return List.copyOf(calls);
  }

  /** A follower that was handed over may be an owner by now, and is no longer ours to answer. */
  private void stopWaiting(Call follower) {
    if (remove(follower)) {
      follower.answerUnrun(Answer.inProgress());
    }
  }

  private synchronized boolean remove(Call follower) {
    return !closed && calls.remove(follower);
  }
}
