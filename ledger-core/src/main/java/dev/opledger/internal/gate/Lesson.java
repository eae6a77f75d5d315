package dev.opledger.internal.gate;

import dev.opledger.AttemptWrapper.Completion;
import dev.opledger.internal.decision.Ending;
import dev.opledger.internal.decision.Facts;
import dev.opledger.internal.decision.Plan;
import dev.opledger.internal.decision.Verdict;
import dev.opledger.internal.model.State;

/** What an attempt's end shows of whatever is behind the ledger. */
public enum Lesson {
  DEFINITE,
  UNKNOWN,
  /** Unknown, because its timeout passed. */
  TIMED_OUT,
  NEVER_STARTED,
  /** The doubt is about the ledger's own database, or about another ledger's call. */
  NOTHING;

  public static Lesson of(Facts facts, Plan plan, Verdict verdict) {
    Ending.Kind ending = facts.report().ending().kind();
    if (ending == Ending.Kind.NEVER_STARTED) {
      return NEVER_STARTED;
    }
    if (verdict.completion() != Completion.UNKNOWN) {
      return DEFINITE;
    }
    if (plan.to() != State.COMPLETION_UNKNOWN || ending == Ending.Kind.PASSED_ON) {
      return NOTHING;
    }
    return facts.overdue() ? TIMED_OUT : UNKNOWN;
  }
}
