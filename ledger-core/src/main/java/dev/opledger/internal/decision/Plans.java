package dev.opledger.internal.decision;

import dev.opledger.AttemptWrapper.Completion;
import dev.opledger.Reason;
import dev.opledger.internal.decision.Answer.Declined;
import dev.opledger.internal.decision.Answer.Executed;
import dev.opledger.internal.decision.Facts.Declaration;
import dev.opledger.internal.decision.Facts.Mode;
import dev.opledger.internal.decision.Facts.Origin;
import dev.opledger.internal.decision.Plan.Write;
import dev.opledger.internal.model.State;
import dev.opledger.internal.model.TransactionEnd;
import dev.opledger.internal.model.TransactionUse;

/**
 * The first half of the decision table: from an ending to a write. {@link Verdicts} is the rest.
 */
public final class Plans {
  private Plans() {}

  /**
   * The row of the table is the ending, after what was declared and the timeout. The column is the
   * mode, but a transactional handler that may have written elsewhere takes the external one. Last,
   * the operation's steps can veto the cell.
   */
  public static Plan forEnding(Facts facts) {
    Ending ending = countedEnding(facts);
    Plan plan =
        switch (facts.mode()) {
          case EXTERNAL -> external(ending);
          case TRANSACTIONAL ->
              isJudgedAsExternal(facts) ? external(ending) : transactional(ending, facts);
          case UPSTREAM_TRANSACTIONAL -> upstreamTransactional(ending);
        };
    boolean undone = facts.report().declared().contains(Declaration.STEPS_UNDONE);
    Declined veto = facts.steps().vetoMoveTo(plan.to(), undone);
    return veto == null ? plan : giveUp(veto, facts);
  }

  private static Plan external(Ending ending) {
    return switch (ending.kind()) {
      case SUCCESS, FINAL_REFUSAL, TEMPORARY_REFUSAL -> store(ending);
      case FAILURE, CONFLICT, PASSED_ON -> unknown(ending.cause(), /* ownerEnded= */ true);
      case CUT_SHORT, UNANSWERED -> unknown(ending.cause(), /* ownerEnded= */ false);
      case NOT_APPLIED -> releaseWithOwnStatus(ending);
      case NEVER_STARTED -> release(notApplied(ending.cause()));
    };
  }

  private static Plan transactional(Ending ending, Facts facts) {
    boolean keepsWrites = facts.report().keepsWrites();
    return switch (ending.kind()) {
      case SUCCESS ->
          facts.fitsStore()
              ? commit(ending)
              : giveUp(notApplied("the handler's answer is over the stored limit"), facts);
      case FINAL_REFUSAL -> keepsWrites ? commit(ending) : store(ending);
      case TEMPORARY_REFUSAL -> keepsWrites ? commit(ending) : releaseWithOwnStatus(ending);
      case FAILURE, PASSED_ON, CUT_SHORT, NOT_APPLIED -> releaseWithOwnStatus(ending);
      case CONFLICT, UNANSWERED, NEVER_STARTED -> release(notApplied(ending.cause()));
    };
  }

  /** Once the call has left, every ending is an ambiguous commit, which only the row settles. */
  private static Plan upstreamTransactional(Ending ending) {
    return switch (ending.kind()) {
      case SUCCESS -> store(ending).by(Write.CONFIRM);
      case FINAL_REFUSAL -> store(ending).by(Write.FENCE);
      case TEMPORARY_REFUSAL, FAILURE, CONFLICT, PASSED_ON, CUT_SHORT, NOT_APPLIED ->
          releaseWithOwnStatus(ending).by(Write.FENCE);
      case UNANSWERED -> release(notApplied(ending.cause())).by(Write.FENCE);
      case NEVER_STARTED -> release(notApplied(ending.cause()));
    };
  }

  /** The plan that stands once the attempt's transaction has been committed or rolled back. */
  public static Plan afterTransaction(Facts facts, Plan plan, TransactionEnd end) {
    return switch (end.kind()) {
      case AS_ASKED -> plan;
      // Whatever the handler said, it may have been about the failure.
      case FAILED -> giveUp(notApplied(end.cause()), facts);
      case IN_DOUBT ->
          giveUp(
                  notApplied(
                      "the connection was lost during COMMIT, and the transaction did not commit"),
                  facts)
              .by(Write.FENCE);
      case ENDED_BY_HANDLER ->
          unknown("the handler ended the ledger's transaction itself", /* ownerEnded= */ true)
              .by(Write.BROKEN_PROMISE);
    };
  }

  /**
   * The plan once {@code CONFIRM} has found no success. Releasing would repeat an upstream that
   * never completes, and storing the success would roll back one that has yet to commit.
   */
  public static Plan afterNoCompletion() {
    return unknown(
            "the upstream answered OK, but had not committed opledger.complete",
            /* ownerEnded= */ false)
        .by(Write.BROKEN_PROMISE);
  }

  /** The plan once a write has met an empty completion. The facts are now external ones. */
  public static Plan afterEmptyCompletion(Facts facts) {
    Plan plan = forEnding(facts);
    return plan.to() == State.COMPLETION_UNKNOWN
        ? unknown(plan.cause() + ", after an empty completion", plan.ownerEnded())
        : plan;
  }

  /** The plan for an attempt whose handler will not start, for this reason. */
  public static Plan beforeStart(Declined why) {
    return release("the handler never started", why);
  }

  /**
   * Past the timeout a transaction can no longer commit, and a failure tells of the ledger's own
   * cancellation. Only definite news of an effect outside that transaction still counts.
   */
  private static Ending countedEnding(Facts facts) {
    Ending ending = facts.report().declaredEnding();
    if (!facts.overdue()) {
      return ending;
    }
    boolean noTransaction = facts.mode() != Mode.TRANSACTIONAL;
    boolean counts =
        switch (ending.kind()) {
          case NEVER_STARTED -> true;
          case NOT_APPLIED -> noTransaction || facts.mayHaveWrittenElsewhere();
          case SUCCESS, FINAL_REFUSAL, TEMPORARY_REFUSAL ->
              noTransaction
                  || (facts.report().origin() == Origin.WITHOUT_ATTEMPT
                      && facts.use() == TransactionUse.UNUSED);
          case FAILURE, CONFLICT, PASSED_ON, CUT_SHORT, UNANSWERED -> false;
        };
    return counts ? ending : Ending.TIMED_OUT;
  }

  /** What can still be committed is, since a SELECT may have written too. */
  private static boolean isJudgedAsExternal(Facts facts) {
    return facts.mayHaveWrittenElsewhere() && (facts.overdue() || !facts.report().keepsWrites());
  }

  /** Ends a transactional attempt with no outcome. That frees the key only if it had no effect. */
  private static Plan giveUp(Declined answer, Facts facts) {
    return facts.mayHaveWrittenElsewhere()
        ? unknown(answer.detail(), /* ownerEnded= */ !facts.overdue())
        : release(answer);
  }

  private static Plan commit(Ending ending) {
    Executed answer = new Executed(ending, /* isFinal= */ true);
    return new Plan(Write.COMMIT, stateOf(ending), "", true, answer, Completion.APPLIED);
  }

  private static Plan store(Ending ending) {
    Executed answer = new Executed(ending, /* isFinal= */ true);
    Completion completion = ending.isSuccess() ? Completion.APPLIED : Completion.NOT_APPLIED;
    return new Plan(Write.RECORD, stateOf(ending), "", true, answer, completion);
  }

  private static Plan releaseWithOwnStatus(Ending ending) {
    return release(ending.cause(), new Executed(ending, /* isFinal= */ false));
  }

  private static Plan release(Declined answer) {
    return release(answer.detail(), answer);
  }

  private static Plan release(String cause, Answer answer) {
    return new Plan(Write.RECORD, State.RELEASED, cause, true, answer, Completion.NOT_APPLIED);
  }

  private static Plan unknown(String cause, boolean ownerEnded) {
    State to = State.COMPLETION_UNKNOWN;
    return new Plan(Write.RECORD, to, cause, ownerEnded, Answer.unknown(cause), Completion.UNKNOWN);
  }

  private static State stateOf(Ending definite) {
    return definite.isSuccess() ? State.COMMITTED : State.REJECTED;
  }

  private static Declined notApplied(String cause) {
    return new Declined(Reason.NOT_APPLIED, cause);
  }
}
