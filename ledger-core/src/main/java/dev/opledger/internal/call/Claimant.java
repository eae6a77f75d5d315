package dev.opledger.internal.call;

import dev.opledger.Reason;
import dev.opledger.internal.concurrent.Timers;
import dev.opledger.internal.decision.Answer;
import dev.opledger.internal.model.Row;
import dev.opledger.internal.model.State;
import dev.opledger.internal.model.Token;
import dev.opledger.internal.report.TransitionLog;
import dev.opledger.internal.store.Store;
import dev.opledger.internal.store.TransactionResult.Committed;
import dev.opledger.internal.store.TransactionResult.RolledBack;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import org.jspecify.annotations.Nullable;

/**
 * Takes a call to the point where it owns the operation or has its answer: insert first, read on
 * conflict, wait for a running owner, and go round again if the row has gone or is released.
 *
 * <p>A claim is itself a commit that can be ambiguous. It is then sent again under a new token,
 * since the old sending may still be in the network, and the call runs under whichever of its
 * tokens it finds in the row. If the caller has to be turned away meanwhile, the claim is still
 * repeated until its result is definite and only then released: a release sent earlier could be
 * overtaken by the claim, and leave an attempt that nobody runs.
 *
 * <p>Its round trips follow one another, on whichever thread ends the one before. Only the timer
 * that turns the caller away runs beside them.
 */
public final class Claimant {
  private final Call call;
  private final Submission submission;
  private final Store store;
  private final AttemptRun.Services services;
  private final CompletableFuture<Boolean> done = new CompletableFuture<>();

  /** The token of the latest sending. */
  private Token token;

  private int pauses;

  /** Whether an earlier sending may have won, or may yet. */
  private boolean unresolved;

  private long firstUnresolvedNanos;
  private @Nullable Future<?> databaseTimer;
  private boolean turnedAway;

  /**
   * Whether the latest claim was committed, so that only the rows can have kept it from winning.
   */
  private boolean claimAnswered;

  public Claimant(Call call, Token unsent, AttemptRun.Services services) {
    this.call = call;
    this.submission = call.submission;
    this.token = unsent;
    this.store = services.store();
    this.services = services;
  }

  public void start() {
    call.keepPlaceUntil(done);
    // A call that could not run only looks for an outcome to replay.
    if (whyItCannotRun(null) == null) {
      claim(null);
    } else {
      read(null);
    }
  }

  private void claim(@Nullable Token replaces) {
    if (!proceed()) {
      return;
    }
    token = token.nextSending();
    long sentNanos = call.timers.nanoTime();
    Timers.then(
        store.claim(call.claim(token, replaces)),
        result -> {
          claimAnswered = result instanceof Committed<Boolean>;
          if (result instanceof Committed<Boolean> won) {
            if (won.value() && replaces == null) {
              own(newAttempt(new Ownership(token, 1, Map.of(), sentNanos)));
              return;
            }
            // A re-claim that has won reads too: only a later statement is sure to see every step
            // that the attempt before it began.
            markUnresolved(won.value(), sentNanos);
            read(replaces);
            return;
          }
          markUnresolved(result.isAmbiguous(), sentNanos);
          // The row may be locked for a long time, by a commit that is still to come. A read passes
          // that lock, but is no evidence about a sending that may be in the network.
          boolean looksFirst = result instanceof RolledBack<Boolean> && !unresolved;
          call.timers.later(
              Timers.pauseNanos(pauses++),
              looksFirst ? () -> read(replaces) : () -> claim(replaces));
        });
  }

  private void markUnresolved(boolean mayHaveWon, long sentNanos) {
    if (mayHaveWon && !unresolved) {
      unresolved = true;
      firstUnresolvedNanos = sentNanos;
    }
  }

  /** {@code tried} is the attempt that the latest claim was to replace, if any. */
  private void read(@Nullable Token tried) {
    if (!proceed()) {
      return;
    }
    Timers.then(
        store.read(submission.identity()),
        result -> {
          if (!(result instanceof Committed<Optional<Row>> read)) {
            call.timers.later(Timers.pauseNanos(pauses++), () -> read(tried));
            return;
          }
          Row row = read.value().orElse(null);
          if (submission.parent() != null
              && claimAnswered
              && (row == null || (row.token().equals(tried) && row.state() == State.RELEASED))) {
            // Nothing else can have kept this claim from winning.
            finish(new Answer.Declined(Reason.NOT_APPLIED, "its parent was given up"), null);
          } else if (row == null) {
            claimIfItCanRun(null);
          } else {
            judge(row);
          }
        });
  }

  private void judge(Row row) {
    boolean ours = row.token().isOfSameCall(token);
    if (ours && row.state() == State.IN_PROGRESS) {
      if (row.attempt() > 1) {
        TransitionLog.abnormal(
            submission.identity(), submission.traceId(), State.IN_PROGRESS, "claimed again");
      }
      own(attemptIn(row));
      return;
    }
    if (ours && row.state() == State.COMPLETION_UNKNOWN) {
      // The sweep took this claim for abandoned, but we know that its handler never started.
      attemptIn(row).giveUp(unavailable());
      return;
    }
    unresolved = false;
    boolean sameRequest = submission.matches(row);
    if (sameRequest && row.state() == State.RELEASED) {
      claimIfItCanRun(row.token());
    } else if (sameRequest && row.state() == State.IN_PROGRESS) {
      awaitOwner();
    } else {
      Answer answer = Answer.toDuplicate(row, sameRequest);
      finish(answer, answer);
    }
  }

  private void claimIfItCanRun(@Nullable Token replaces) {
    Answer.Declined why = unresolved ? null : whyItCannotRun(replaces);
    if (why == null) {
      claim(replaces);
    } else {
      finish(why, why);
    }
  }

  /** A released operation may have steps, so its refusal waits for the claim, which reads them. */
  private Answer.@Nullable Declined whyItCannotRun(@Nullable Token replaces) {
    if (!call.hasThread()) {
      return Answer.sendAgain();
    }
    return replaces == null ? services.gate().refusal(submission.gated()) : null;
  }

  private void awaitOwner() {
    stopDatabaseTimer();
    call.followers.markRunning();
    long left = call.waitUntilNanos - call.timers.nanoTime();
    if (left > 0) {
      call.waitAsDuplicate();
      call.timers.later(Math.min(left, Timers.pauseNanos(pauses++)), () -> read(null));
    } else {
      finish(Answer.inProgress(), null);
    }
  }

  private void own(AttemptRun attempt) {
    if (isTurnedAway()) {
      attempt.giveUp(unavailable());
    } else {
      call.followers.markRunning();
      attempt.start();
    }
  }

  private AttemptRun attemptIn(Row row) {
    return newAttempt(new Ownership(row.token(), row.attempt(), row.steps(), firstUnresolvedNanos));
  }

  private AttemptRun newAttempt(Ownership won) {
    stopDatabaseTimer();
    AttemptRun attempt = new AttemptRun(services, call, won);
    done.complete(true);
    return attempt;
  }

  /**
   * Whether to make another round trip. One that nobody waits for is made only to get certainty.
   */
  private boolean proceed() {
    // A step is part of a running attempt, which a shutdown lets finish.
    if (!unresolved && call.admission.isClosed() && submission.parent() == null) {
      Answer answer = Answer.shuttingDown();
      finish(answer, answer);
      return false;
    }
    if (!unresolved && (isTurnedAway() || call.answer().isDone())) {
      finish(unavailable(), null);
      return false;
    }
    startDatabaseTimer();
    return true;
  }

  private void finish(Answer forLeader, @Nullable Answer forFollowers) {
    stopDatabaseTimer();
    call.tell(forLeader, forFollowers);
    done.complete(true);
  }

  private synchronized void startDatabaseTimer() {
    if (databaseTimer == null && !turnedAway) {
      databaseTimer = call.timers.after(call.settings.databaseTimeout().toNanos(), this::turnAway);
    }
  }

  private synchronized void stopDatabaseTimer() {
    if (databaseTimer != null) {
      databaseTimer.cancel(false);
      databaseTimer = null;
    }
  }

  private void turnAway() {
    synchronized (this) {
      if (databaseTimer == null) {
        return;
      }
      turnedAway = true;
    }
    call.tell(unavailable(), unavailable());
  }

  private synchronized boolean isTurnedAway() {
    return turnedAway;
  }

  private static Answer.Declined unavailable() {
    return new Answer.Declined(
        Reason.LEDGER_UNAVAILABLE, "the ledger's database did not answer in time");
  }
}
