package dev.opledger.internal;

import dev.opledger.Effect;
import dev.opledger.Reason;
import dev.opledger.internal.Answer.Declined;
import dev.opledger.internal.Recorder.Verdict;
import dev.opledger.internal.TransactionResult.Committed;
import dev.opledger.internal.TransactionResult.NotStarted;
import dev.opledger.internal.TransactionResult.RolledBack;
import java.util.Optional;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * Decides what an attempt's ending means: which transition is written, and what the caller is told
 * when that write wins, when it finds the operation lost, and when the database does not answer in
 * time. The write goes on in the background after the caller has its answer.
 */
final class Conclusion {
  static final String TIMED_OUT = "the handler did not end within the ledger's timeout";
  private static final Answer OWN = new Answer.Own();
  private static final String TOO_LARGE = "the handler's answer is over the stored limit";

  private final Engine engine;
  private final Call call;
  private final Submission submission;
  private final Flights.Flight flight;
  private final Token token;

  /** The first write inherits the claimant's hold on the call; a late result needs its own. */
  private final AtomicBoolean holdTaken = new AtomicBoolean();

  Conclusion(Engine engine, Call call, Flights.Flight flight, Token token) {
    this.engine = engine;
    this.call = call;
    this.submission = call.submission;
    this.flight = flight;
    this.token = token;
  }

  void neverStarted(Answer answer) {
    record(release("the handler never started"), answer, verdict -> flight.land(answer, null));
  }

  /** Ends a transaction. Blocks while it commits or rolls back. */
  void transactional(Transaction transaction, Ending ending, String reference) {
    Outcome outcome = ending instanceof Ending.Definite definite ? definite.outcome() : null;
    if (outcome != null && outcome.isSuccess() && engine.settings().canStore(outcome)) {
      commit(transaction, settle(outcome, reference));
      return;
    }
    Optional<String> broken = transaction.rollback();
    if (broken.isPresent()) {
      notApplied(broken.get());
    } else if (outcome != null && outcome.isSuccess()) {
      notApplied(TOO_LARGE);
    } else if (ending instanceof Ending.Failed failed) {
      released(failed.cause());
    } else {
      conclude(ending, reference);
    }
  }

  void aborted(Transaction transaction, String cause) {
    transaction.abort();
    notApplied(cause);
  }

  /** The timeout has passed while the transaction is being ended. That goes on by itself. */
  void stuck(Transaction transaction) {
    if (transaction.abortIfUnopened()) {
      flight.land(new Declined(Reason.NOT_APPLIED, "no connection was free to commit"), null);
    } else {
      Answer unknown = new Declined(Reason.COMPLETION_UNKNOWN, "the commit was not acknowledged");
      long commitAndFenceNanos = 2 * engine.settings().databaseTimeout().toNanos();
      engine.timers().later(commitAndFenceNanos, () -> flight.land(unknown, null));
    }
  }

  /**
   * Ends an external attempt.
   *
   * @param late whether its timeout has passed. A failure then tells of our own cancellation, not
   *     of the outside system's end.
   */
  void external(Ending ending, String reference, boolean late) {
    if (ending instanceof Ending.Failed failed) {
      unknown(late ? TIMED_OUT : failed.cause(), reference, !late);
    } else {
      conclude(ending, reference);
    }
  }

  /** An external attempt has passed its timeout, and may still act. */
  void overdue(String reference) {
    unknown(TIMED_OUT, reference, false);
  }

  /** The endings that mean the same for both effects. */
  private void conclude(Ending ending, String reference) {
    if (ending instanceof Ending.Definite definite) {
      Outcome outcome = definite.outcome();
      // A success is true whether or not it is stored. An unstored refusal could be followed by a
      // second run that succeeds.
      Answer ifUnstored =
          outcome.isSuccess()
              ? OWN
              : new Declined(Reason.COMPLETION_UNKNOWN, "the handler's answer could not be stored");
      write(settle(outcome, reference), OWN, ifUnstored);
    } else if (ending instanceof Ending.NoEffect noEffect) {
      released(noEffect.cause());
    } else {
      notApplied(((Ending.NeverSent) ending).cause());
    }
  }

  private void commit(Transaction transaction, Transition transition) {
    TransactionResult<Boolean> result = transaction.commit(transition);
    if (result instanceof Committed<Boolean>) {
      flight.land(OWN, forFollowers(transition));
      call.release();
    } else if (result instanceof RolledBack<Boolean> rolledBack) {
      notApplied(describe(rolledBack.cause()));
    } else if (result instanceof NotStarted<Boolean> notStarted) {
      notApplied(describe(notStarted.cause()));
    } else {
      fence(transition);
    }
  }

  /**
   * Settles an ambiguous commit by trying to release our own attempt. A read would say "in
   * progress" while the commit is still landing; this write cannot pass the commit, and once it has
   * won the commit's condition can never hold.
   */
  private void fence(Transition outcome) {
    String cause = "the connection was lost during COMMIT, and the transaction did not commit";
    long sentNanos = System.nanoTime();
    Answer undecided =
        new Declined(
            Reason.COMPLETION_UNKNOWN,
            "the commit was not acknowledged, and the database cannot yet say whether it landed");
    record(
        release(cause),
        undecided,
        verdict -> {
          Row row = verdict.row();
          if (row != null && outcome.isShownBy(row)) {
            engine.metrics().ambiguousCommit("applied");
            flight.land(OWN, forFollowers(outcome));
          } else if (row != null && row.outcome() != null) {
            engine.metrics().ambiguousCommit("superseded");
            flight.land(Answer.toDuplicate(row, submission.digest()), null);
          } else if (!verdict.written()
              && System.nanoTime() - sentNanos > engine.settings().retention().toNanos()) {
            // The commit may have landed and been purged since.
            flight.land(undecided, null);
          } else {
            engine.metrics().ambiguousCommit("not_applied");
            flight.land(new Declined(Reason.NOT_APPLIED, cause), null);
          }
        });
  }

  private void notApplied(String cause) {
    Answer answer = new Declined(Reason.NOT_APPLIED, cause);
    write(release(cause), answer, answer);
  }

  /** The handler's own status may look final, so it is sent only once the release is stored. */
  private void released(String cause) {
    write(release(cause), OWN, new Declined(Reason.NOT_APPLIED, cause));
  }

  private void unknown(String cause, String reference, boolean ownerEnded) {
    Answer answer = new Declined(Reason.COMPLETION_UNKNOWN, cause);
    write(
        new Transition(
            submission.identity(),
            token,
            State.COMPLETION_UNKNOWN,
            null,
            reference,
            cause,
            ownerEnded),
        answer,
        answer);
  }

  private void write(Transition transition, Answer ifWritten, Answer ifUnstored) {
    record(
        transition,
        ifUnstored,
        verdict -> {
          if (verdict.written()) {
            flight.land(ifWritten, forFollowers(transition));
          } else {
            flight.land(afterLoss(transition, verdict.row()), null);
          }
        });
  }

  /** An owner that has lost the operation answers from the row, never with its own result. */
  private Answer afterLoss(Transition transition, @Nullable Row row) {
    boolean external = submission.effect() == Effect.EXTERNAL;
    if (external) {
      engine.recorder().checkLateResult(transition, submission.traceId(), row);
    }
    if (row != null && row.state() != State.RELEASED) {
      return Answer.toDuplicate(row, submission.digest());
    }
    return external && transition.to() != State.RELEASED
        ? new Declined(Reason.COMPLETION_UNKNOWN, "the attempt was given up before it ended")
        : new Declined(Reason.NOT_APPLIED, "the attempt was given up before it ended");
  }

  private void record(Transition transition, Answer ifUnstored, Consumer<Verdict> next) {
    boolean held = holdTaken.compareAndSet(false, true) || call.tryHold();
    Outcome outcome = transition.outcome();
    if (held && outcome != null) {
      call.charge(outcome.bodyBytes());
    }
    Future<?> limit =
        engine
            .timers()
            .after(
                engine.settings().databaseTimeout().toNanos(), () -> flight.land(ifUnstored, null));
    Timers.then(
        engine.recorder().record(transition, submission.traceId()),
        verdict -> {
          limit.cancel(false);
          next.accept(verdict);
          if (held) {
            call.release();
          }
        });
  }

  private Transition settle(Outcome outcome, String reference) {
    return new Transition(
        submission.identity(),
        token,
        outcome.isSuccess() ? State.COMMITTED : State.REJECTED,
        engine.settings().canStore(outcome) ? outcome : outcome.stripped(),
        reference,
        "",
        true);
  }

  private Transition release(String cause) {
    return Transition.release(submission.identity(), token, cause);
  }

  private static @Nullable Answer forFollowers(Transition written) {
    Outcome outcome = written.outcome();
    return outcome == null ? null : Answer.replay(outcome);
  }

  private static String describe(Exception cause) {
    return cause instanceof Transaction.Failure
        ? String.valueOf(cause.getMessage())
        : "the transaction failed with " + cause.getClass().getName();
  }
}
