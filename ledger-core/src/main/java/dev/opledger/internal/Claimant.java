package dev.opledger.internal;

import dev.opledger.Reason;
import dev.opledger.internal.TransactionResult.Committed;
import java.util.Optional;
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
 * <p>Steps follow one another, on whichever thread ends the one before. Only the timer that turns
 * the caller away runs beside them.
 */
final class Claimant {
  private final Engine engine;
  private final Call call;
  private final Submission submission;
  private final Flights.Flight flight;
  private final long number;

  private int sendings;
  private int pauses;

  /** Whether an earlier sending may have won, or may yet. */
  private boolean unresolved;

  private long firstUnresolvedNanos;
  private @Nullable Future<?> patience;
  private boolean turnedAway;

  /** The call must be held; the claimant or its attempt releases it. */
  Claimant(Engine engine, Call call, Flights.Flight flight) {
    this.engine = engine;
    this.call = call;
    this.submission = call.submission;
    this.flight = flight;
    this.number = engine.nextCallNumber();
  }

  void start() {
    claim(null);
  }

  private void claim(@Nullable Token replaces) {
    if (!proceed()) {
      return;
    }
    Token token = new Token(engine.instance(), number, ++sendings);
    long sentNanos = System.nanoTime();
    Claim claim =
        new Claim(
            submission.identity(),
            token,
            submission.effect(),
            submission.digest(),
            submission.traceId(),
            replaces);
    Timers.then(
        engine.store().claim(claim),
        result -> {
          if (result instanceof Committed<Boolean> won) {
            if (won.value()) {
              own(token, sentNanos, replaces != null);
            } else {
              read();
            }
            return;
          }
          if (result.isAmbiguous() && !unresolved) {
            unresolved = true;
            firstUnresolvedNanos = sentNanos;
          }
          engine.timers().later(Timers.pauseNanos(pauses++), () -> claim(replaces));
        });
  }

  private void read() {
    if (!proceed()) {
      return;
    }
    Timers.then(
        engine.store().read(submission.identity()),
        result -> {
          if (result instanceof Committed<Optional<Row>> read) {
            read.value().ifPresentOrElse(this::judge, () -> claim(null));
          } else {
            engine.timers().later(Timers.pauseNanos(pauses++), this::read);
          }
        });
  }

  private void judge(Row row) {
    boolean ours = row.token().instance() == engine.instance() && row.token().call() == number;
    if (ours && row.state() == State.IN_PROGRESS) {
      own(row.token(), firstUnresolvedNanos, false);
      return;
    }
    if (ours && row.state() == State.COMPLETION_UNKNOWN) {
      // The sweep took this claim for abandoned, but we know that its handler never started.
      newAttempt(row.token(), firstUnresolvedNanos).giveUp(unavailable());
      return;
    }
    unresolved = false;
    boolean sameRequest = row.digest().matches(submission.digest());
    if (sameRequest && row.state() == State.RELEASED) {
      claim(row.token());
    } else if (sameRequest && row.state() == State.IN_PROGRESS) {
      awaitOwner();
    } else {
      Answer answer = Answer.toDuplicate(row, submission.digest());
      finish(answer, answer);
    }
  }

  private void awaitOwner() {
    stopPatience();
    flight.markRunning();
    long left = call.waitUntilNanos - System.nanoTime();
    if (left > 0) {
      engine.timers().later(Math.min(left, Timers.pauseNanos(pauses++)), this::read);
    } else {
      finish(Answer.inProgress(), null);
    }
  }

  private void own(Token token, long sentNanos, boolean again) {
    if (again) {
      TransitionLog.abnormal(
          submission.identity(), submission.traceId(), State.IN_PROGRESS, "claimed again");
    }
    OwnedAttempt attempt = newAttempt(token, sentNanos);
    if (isTurnedAway()) {
      attempt.giveUp(unavailable());
    } else {
      flight.markRunning();
      attempt.start();
    }
  }

  /** Counting from the sending makes our deadline no later than the one that the row carries. */
  private OwnedAttempt newAttempt(Token token, long sentNanos) {
    stopPatience();
    long deadlineNanos = sentNanos + engine.settings().timeout().toNanos();
    return new OwnedAttempt(engine, call, flight, token, deadlineNanos);
  }

  /**
   * Whether to make another round trip. One that nobody waits for is made only to get certainty.
   */
  private boolean proceed() {
    if (!unresolved && engine.isClosing()) {
      Answer answer = Engine.shuttingDown();
      finish(answer, answer);
      return false;
    }
    if (!unresolved && (isTurnedAway() || call.answer.isDone())) {
      finish(unavailable(), null);
      return false;
    }
    startPatience();
    return true;
  }

  private void finish(Answer forLeader, @Nullable Answer forFollowers) {
    stopPatience();
    flight.land(forLeader, forFollowers);
    call.release();
  }

  private synchronized void startPatience() {
    if (patience == null && !turnedAway) {
      patience =
          engine.timers().after(engine.settings().databaseTimeout().toNanos(), this::turnAway);
    }
  }

  private synchronized void stopPatience() {
    if (patience != null) {
      patience.cancel(false);
      patience = null;
    }
  }

  private void turnAway() {
    synchronized (this) {
      if (patience == null) {
        return;
      }
      turnedAway = true;
    }
    flight.land(unavailable(), unavailable());
  }

  private synchronized boolean isTurnedAway() {
    return turnedAway;
  }

  private static Answer unavailable() {
    return new Answer.Declined(
        Reason.LEDGER_UNAVAILABLE, "the ledger's database did not answer in time");
  }
}
