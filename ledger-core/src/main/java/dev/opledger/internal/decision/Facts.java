package dev.opledger.internal.decision;

import dev.opledger.Effect;
import dev.opledger.internal.model.MethodPolicy;
import dev.opledger.internal.model.TransactionUse;
import java.util.Set;

/**
 * All that is known of an attempt when it ends.
 *
 * @param overdue whether its timeout has passed
 * @param fitsStore whether its outcome, if it has one, is within the limits on what is stored
 * @param use what the handler has done in the attempt's transaction, if there is one
 */
public record Facts(
    Mode mode,
    Report report,
    boolean overdue,
    boolean fitsStore,
    TransactionUse use,
    StepFacts steps) {

  /** Where an attempt's effect happens. */
  public enum Mode {
    EXTERNAL,
    /** In a transaction of this process, which the ledger commits. */
    TRANSACTIONAL,
    /**
     * In an upstream's transaction, which stores its own success with {@code opledger.complete}.
     */
    UPSTREAM_TRANSACTIONAL;

    public static Mode of(MethodPolicy policy) {
      if (policy.effect() == Effect.EXTERNAL) {
        return EXTERNAL;
      }
      return policy.upstream() ? UPSTREAM_TRANSACTIONAL : TRANSACTIONAL;
    }
  }

  /** Where an ending came from. */
  public enum Origin {
    /** From work that has the attempt, or from the timer, while the first callback was running. */
    DURING_CALLBACK,
    /** From either of those, once that callback had returned with no answer. */
    AFTER_CALLBACK,
    /** From a thread that does not have the attempt. */
    WITHOUT_ATTEMPT
  }

  /** What a handler can say about itself, through {@code Attempt}. */
  public enum Declaration {
    NOT_APPLIED,
    KEEP_WRITES_ON_REFUSAL,
    STEPS_UNDONE
  }

  /**
   * An ending, and what the handler had said by then.
   *
   * @param reference the name of what it made, or empty
   */
  public record Report(Ending ending, Origin origin, Set<Declaration> declared, String reference) {
    /** The ending after what was declared. A success is one whatever was declared. */
    public Ending declaredEnding() {
      return declared.contains(Declaration.NOT_APPLIED) && !ending.isSuccess()
          ? ending.takenFor(Ending.Kind.NOT_APPLIED, "the handler declared that it was not applied")
          : ending;
    }

    /** Whether the handler wants its writes to stand. */
    public boolean keepsWrites() {
      return ending.isSuccess()
          || (declaredEnding().isRefusal()
              && declared.contains(Declaration.KEEP_WRITES_ON_REFUSAL));
    }
  }

  /** The same attempt, once it is known that no rollback can undo its effect. */
  public Facts asExternal() {
    return new Facts(Mode.EXTERNAL, report, overdue, fitsStore, use, steps);
  }

  /**
   * Whether a transactional handler seems to have moved its work to a thread with no attempt. Its
   * writes then went through the pool, and a rollback proves nothing.
   */
  public boolean mayHaveWrittenElsewhere() {
    Origin origin = report.origin();
    boolean timedOut = overdue || report.ending().kind() == Ending.Kind.UNANSWERED;
    return mode == Mode.TRANSACTIONAL
        && use != TransactionUse.WRITTEN
        && (origin == Origin.WITHOUT_ATTEMPT || (origin == Origin.AFTER_CALLBACK && timedOut));
  }
}
