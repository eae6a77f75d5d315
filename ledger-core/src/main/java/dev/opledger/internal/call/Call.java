package dev.opledger.internal.call;

import dev.opledger.AttemptWrapper;
import dev.opledger.Reason;
import dev.opledger.internal.concurrent.Timers;
import dev.opledger.internal.model.Claim;
import dev.opledger.internal.model.Settings;
import dev.opledger.internal.model.Token;
import java.util.ArrayList;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLong;
import org.jspecify.annotations.Nullable;

/**
 * An admitted call, and the identical calls that follow it. It keeps its place until it is answered
 * and nothing more is done for it. Thread-safe.
 */
public final class Call {
  final Submission submission;
  final Settings settings;
  final Timers timers;

  /** Cancelled by the transport when the client has gone. */
  final CompletableFuture<Answer> answer = new CompletableFuture<>();

  /** What a call that leads is told, whether or not its client is still there. */
  final CompletableFuture<Answer> told = new CompletableFuture<>();

  final List<AttemptWrapper.Around> wrappers;

  /** When it stops waiting for another call's outcome. */
  final long waitUntilNanos;

  final Admission admission;
  private final CompletableFuture<?> delivered;
  private final Runnable left;
  private final AtomicInteger holds = new AtomicInteger(1);
  private final AtomicLong chargedBytes = new AtomicLong();
  private final CompletableFuture<Boolean> running = new CompletableFuture<>();
  private final Set<Call> followers = new LinkedHashSet<>();
  private boolean isTold;
  private boolean handlerStarted;
  private boolean abandoned;

  Call(
      Submission submission,
      CompletableFuture<?> delivered,
      Runnable left,
      Admission admission,
      Settings settings,
      Timers timers) {
    this.delivered = delivered;
    this.left = left;
    this.submission = submission;
    this.admission = admission;
    this.settings = settings.with(submission.terms().overrides());
    this.wrappers = admission.hooks.prepare(submission.identity().method());
    this.timers = timers;
    // A tenth of the client's deadline is left for IN_PROGRESS to reach it.
    long clientWait = submission.clientWaitNanos() - submission.clientWaitNanos() / 10;
    this.waitUntilNanos =
        timers.nanoTime() + Math.min(settings.duplicateWait().toNanos(), clientWait);
  }

  /** A step is part of a running attempt, which a shutdown lets finish. */
  boolean isLedgerClosing() {
    return admission.isClosed() && submission.parent() == null;
  }

  public boolean isUpstream() {
    return submission.terms().upstream();
  }

  Claim claim(Token token, @Nullable Token replaces) {
    return new Claim(
        submission.identity(),
        token,
        submission.terms().effect(),
        submission.digest(),
        submission.traceId(),
        settings.timeout(),
        settings.retention(),
        replaces,
        submission.parent());
  }

  /** False if nobody waits for the answer any more. */
  synchronized boolean tryStartHandler() {
    handlerStarted = !abandoned && !isTold && !answer.isDone();
    return handlerStarted;
  }

  /** Answers a call for which the ledger, having stopped, will do no more. */
  void abandon() {
    boolean started;
    synchronized (this) {
      started = handlerStarted;
      abandoned = true;
    }
    Answer stopped =
        started
            ? new Answer.Declined(
                Reason.COMPLETION_UNKNOWN, "the ledger was closed before the attempt had ended")
            : Answer.shuttingDown();
    tell(stopped, stopped);
  }

  /** Keeps the call's place for work that may outlast its answer. False if it has left. */
  boolean tryHold() {
    return holds.getAndUpdate(count -> count == 0 ? 0 : count + 1) > 0;
  }

  /** The same, for work that cannot be refused. A call that has left enters again. */
  void hold() {
    if (holds.getAndIncrement() == 0) {
      admission.enter(submission);
    }
  }

  /** Counts a response that waits to be stored against the limit on bytes. Needs a hold. */
  void charge(int responseBytes) {
    chargedBytes.addAndGet(responseBytes);
    admission.charge(responseBytes);
  }

  void release() {
    if (holds.decrementAndGet() == 0) {
      admission.leave(submission, chargedBytes.getAndSet(0));
      left.run();
    }
  }

  /** The operation is known to be in progress, so followers may be told so. */
  void markRunning() {
    running.complete(true);
  }

  /** Answers this call, unless it has been told already. Its followers start over. */
  void tell(Answer own) {
    tell(own, null);
  }

  /** The same, where {@code forFollowers}, unless null, holds for any duplicate. */
  void tell(Answer own, @Nullable Answer forFollowers) {
    List<Call> waiting;
    synchronized (this) {
      if (isTold) {
        return;
      }
      isTold = true;
      admission.stopLeading(this);
      waiting = new ArrayList<>(followers);
    }
    told.complete(own);
    complete(own);
    for (Call follower : waiting) {
      if (forFollowers == null) {
        admission.leadOrFollow(follower);
      } else {
        follower.complete(forFollowers);
      }
    }
  }

  /** A call whose handler has started can no longer be told that it ran nothing. */
  private void complete(Answer given) {
    boolean started;
    synchronized (this) {
      started = handlerStarted;
    }
    answer.complete(
        started ? given : admission.withinLimits(given, submission.identity().caller(), delivered));
  }

  /** False if this call no longer leads, and the other must look again. */
  boolean addFollower(Call follower) {
    boolean joined;
    synchronized (this) {
      if (isTold) {
        return false;
      }
      // One hot key may take only a part of the room that all keys share.
      joined = followers.size() <= settings.maxCalls() / 4 && followers.add(follower);
    }
    if (!joined) {
      follower.answer.complete(
          running.isDone()
              ? Answer.inProgress()
              : new Answer.Declined(Reason.OVERLOADED, "too many calls share this key"));
      return true;
    }
    Future<?> limit =
        timers.after(
            follower.waitUntilNanos - timers.nanoTime(),
            () -> Timers.whenDone(running, () -> stopWaiting(follower)));
    Timers.whenDone(
        follower.answer,
        () -> {
          limit.cancel(false);
          remove(follower);
        });
    return true;
  }

  /** A follower that has started over may be an owner by now, and is no longer ours to answer. */
  private void stopWaiting(Call follower) {
    if (remove(follower)) {
      follower.answer.complete(Answer.inProgress());
    }
  }

  private synchronized boolean remove(Call follower) {
    return !isTold && followers.remove(follower);
  }
}
