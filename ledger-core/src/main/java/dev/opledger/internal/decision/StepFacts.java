package dev.opledger.internal.decision;

import dev.opledger.Reason;
import dev.opledger.internal.decision.Answer.Declined;
import dev.opledger.internal.model.State;
import java.util.Objects;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * What an attempt knows of its operation's steps, and the rules that keep it from storing or saying
 * anything that would hide a step's effect.
 *
 * @param states each state that some step is in
 * @param skipped whether a step was applied that this attempt has not asked for
 * @param doom why the attempt can store no outcome whatever its handler says, or null
 */
public record StepFacts(Set<State> states, boolean skipped, @Nullable String doom) {
  public static final StepFacts NONE = new StepFacts(Set.of(), false, null);

  /** Why the handler must not start, or null if it may. */
  public @Nullable Declined vetoStart(boolean canRunSteps) {
    if (states.contains(State.COMPLETION_UNKNOWN) || states.contains(State.IN_PROGRESS)) {
      return new Declined(Reason.NOT_APPLIED, "a step of an earlier attempt is not settled");
    }
    return states.contains(State.COMMITTED) && !canRunSteps
        ? Answer.unknown("a step was applied, and this method now has none")
        : null;
  }

  /** Why the attempt must be given up in place of moving to this state, or null if it may. */
  @Nullable Declined vetoMoveTo(State to, boolean declaredUndone) {
    if (doom != null) {
      return new Declined(Reason.NOT_APPLIED, doom);
    }
    if (to != State.COMMITTED && to != State.REJECTED) {
      return null;
    }
    // Otherwise a retry could commit an order whose charge an earlier attempt has refunded.
    if (skipped) {
      return Answer.unknown("the handler skipped a step that was applied");
    }
    return to == State.REJECTED && states.contains(State.COMMITTED) && !declaredUndone
        ? Answer.unknown(
            "the handler refused after a step that was applied, and did not declare it undone")
        : null;
  }

  /** Replaces an answer that would let the caller think that nothing has happened. */
  Answer correct(Answer answer) {
    String cause;
    if (answer instanceof Declined declined && declined.reason() == Reason.NOT_APPLIED) {
      cause = declined.detail();
    } else if (answer instanceof Answer.Executed executed && !executed.isFinal()) {
      cause = executed.ending().cause();
    } else {
      return answer;
    }
    if (states.contains(State.COMPLETION_UNKNOWN)) {
      return Answer.unknown(
          Objects.requireNonNullElse(doom, "a step ended without a definite result"));
    }
    return states.contains(State.COMMITTED) || states.contains(State.IN_PROGRESS)
        ? new Declined(Reason.IN_PROGRESS, "the operation is partly done: " + cause)
        : answer;
  }
}
