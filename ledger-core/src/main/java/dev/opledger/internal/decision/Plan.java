package dev.opledger.internal.decision;

import dev.opledger.AttemptWrapper.Completion;
import dev.opledger.internal.model.State;

/**
 * The one write that settles an attempt. Its transaction, if it has one, is rolled back first,
 * unless the write is {@code COMMIT}.
 *
 * @param to the state that the row is to have
 * @param cause why there is no outcome; empty if there is one
 * @param ownerEnded false if the handler may still act
 * @param answer what the caller is told once the write is made
 * @param completion what has then happened to the attempt
 */
public record Plan(
    Write write, State to, String cause, boolean ownerEnded, Answer answer, Completion completion) {

  /** How the row is written. */
  public enum Write {
    /** In the handler's transaction. */
    COMMIT,
    /** By the upstream, in its own transaction. The ledger only reads whether it was. */
    CONFIRM,
    /** By itself, as a record of what has happened to the attempt already. */
    RECORD,
    /**
     * By itself, and only its result says what has happened to the attempt. It cannot pass a commit
     * that is still landing, and once it has won no commit of this attempt can.
     */
    FENCE,
    /** By itself: a transactional attempt's effect may have been committed with no outcome. */
    BROKEN_PROMISE
  }

  /** Whether the handler's ending is still wanted after this plan for its timeout. */
  public boolean awaitsLateResult() {
    return write == Write.RECORD && to == State.COMPLETION_UNKNOWN;
  }

  Plan by(Write other) {
    return new Plan(other, to, cause, ownerEnded, answer, completion);
  }
}
