package dev.opledger.internal.decision;

import static java.util.Objects.requireNonNullElse;

import dev.opledger.AttemptWrapper.Completion;
import dev.opledger.Reason;
import dev.opledger.internal.decision.Answer.Declined;
import dev.opledger.internal.decision.Answer.Executed;
import dev.opledger.internal.decision.Facts.Mode;
import dev.opledger.internal.decision.WriteResult.AlreadyCommitted;
import dev.opledger.internal.decision.WriteResult.Lost;
import dev.opledger.internal.decision.WriteResult.Written;
import dev.opledger.internal.model.Outcome;
import dev.opledger.internal.model.Row;
import dev.opledger.internal.model.State;

/**
 * The second half of the decision table: from the result of a {@link Plan}'s write to an answer.
 */
public final class Verdicts {
  private static final String GIVEN_UP = "the attempt was given up before it ended";

  private Verdicts() {}

  public static Verdict of(Facts facts, Plan plan, WriteResult result) {
    Verdict verdict;
    if (result instanceof Written written) {
      verdict = new Verdict(plan.answer(), plan.completion(), written.stored());
    } else if (result instanceof AlreadyCommitted committed) {
      verdict = alreadyCommitted(facts, committed.row());
    } else if (result instanceof Lost lost) {
      verdict = lost(facts, plan, lost);
    } else {
      verdict = tooSlow(facts, plan);
    }
    Answer answer = facts.steps().correct(sendable(verdict));
    return new Verdict(answer, verdict.completion(), verdict.stored());
  }

  /** In place of a dropped response comes the one that the upstream completed with, if any. */
  private static Answer sendable(Verdict verdict) {
    return verdict.answer() instanceof Executed own && own.ending().equals(Ending.RESPONSE_DROPPED)
        ? Answer.replay(requireNonNullElse(verdict.stored(), Outcome.success(null)))
        : verdict.answer();
  }

  /** An upstream that committed and then failed to answer has left its answer in the row. */
  private static Verdict alreadyCommitted(Facts facts, Row row) {
    Answer answer =
        facts.report().keepsWrites()
            ? new Executed(facts.report().ending(), /* isFinal= */ true)
            : Answer.toDuplicate(row, /* sameRequest= */ true);
    return new Verdict(answer, Completion.APPLIED, row.outcome());
  }

  private static Verdict tooSlow(Facts facts, Plan plan) {
    return switch (plan.write()) {
      case COMMIT, CONFIRM, FENCE -> undecided(facts);
      case RECORD, BROKEN_PROMISE -> new Verdict(unrecorded(plan), plan.completion(), null);
    };
  }

  private static Answer unrecorded(Plan plan) {
    return switch (plan.to()) {
      // An external success is true whether or not it is stored.
      case COMMITTED -> plan.answer();
      // A refusal that is not stored could be followed by a second run that succeeds.
      case REJECTED -> Answer.unknown("the handler's answer could not be stored");
      // The handler's own status may look final, so it is sent only once the release is stored.
      case RELEASED ->
          plan.answer() instanceof Executed
              ? new Declined(Reason.NOT_APPLIED, plan.cause())
              : plan.answer();
      case COMPLETION_UNKNOWN, IN_PROGRESS -> plan.answer();
    };
  }

  /** An owner that has lost the operation answers from the row, never with its own result. */
  private static Verdict lost(Facts facts, Plan plan, Lost lost) {
    return switch (plan.write()) {
      case RECORD -> {
        boolean mayHaveActed = plan.to() != State.RELEASED && actedOutsideTransaction(facts);
        yield fromRow(lost, mayHaveActed, plan.completion());
      }
      case COMMIT, CONFIRM, FENCE -> {
        if (lost.mayBePurged() && !lost.isSettled()) {
          yield undecided(facts);
        }
        boolean mayHaveActed = actedOutsideTransaction(facts);
        yield fromRow(
            lost, mayHaveActed, mayHaveActed ? Completion.UNKNOWN : Completion.NOT_APPLIED);
      }
      // Another attempt's outcome fences an upstream out, but undoes no commit that a handler made.
      case BROKEN_PROMISE ->
          lost.isSettled() && facts.mode() == Mode.UPSTREAM_TRANSACTIONAL
              ? fromRow(lost, /* mayHaveActed= */ true, Completion.UNKNOWN)
              : new Verdict(plan.answer(), Completion.UNKNOWN, null);
    };
  }

  private static Verdict fromRow(Lost lost, boolean mayHaveActed, Completion completion) {
    Row row = lost.row();
    Answer answer;
    if (row != null && row.state() != State.RELEASED) {
      answer = Answer.toDuplicate(row, lost.sameRequest());
    } else {
      answer = mayHaveActed ? Answer.unknown(GIVEN_UP) : new Declined(Reason.NOT_APPLIED, GIVEN_UP);
    }
    return new Verdict(answer, completion, null);
  }

  private static boolean actedOutsideTransaction(Facts facts) {
    return facts.mode() == Mode.EXTERNAL || facts.mayHaveWrittenElsewhere();
  }

  private static Verdict undecided(Facts facts) {
    String detail =
        facts.mode() == Mode.UPSTREAM_TRANSACTIONAL
            ? "the database cannot yet say whether the upstream committed"
            : "the commit was not acknowledged, and the database cannot yet say whether it landed";
    return new Verdict(Answer.unknown(detail), Completion.UNKNOWN, null);
  }
}
