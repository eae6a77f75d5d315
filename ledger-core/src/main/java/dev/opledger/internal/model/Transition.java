package dev.opledger.internal.model;

import org.jspecify.annotations.Nullable;

/**
 * An owner's conditional write. It applies to the row only under the owner's token, and only while
 * the row is {@code IN_PROGRESS} or, for an owner that has ended, {@code COMPLETION_UNKNOWN}. A
 * {@code RELEASED} row that nobody has claimed since takes only news of an effect: an external
 * attempt's success, or a transactional one's unknown.
 *
 * <p>Only an {@code EXTERNAL} operation can be unknown, so a write of that state makes it one.
 *
 * @param reference empty if the handler set none
 * @param cause why there is no outcome; empty if there is one
 * @param handlerMessage is stored after the cause, and never logged; empty if there is none
 * @param ownerEnded false if the handler may still act
 * @param afterEmptyCompletion whether the owner knows of an empty completion. A row that has one
 *     takes no other write, since it was decided as if a rollback could undo the upstream's work
 */
public record Transition(
    Identity identity,
    Token token,
    State to,
    @Nullable Outcome outcome,
    String reference,
    String cause,
    String handlerMessage,
    boolean ownerEnded,
    boolean afterEmptyCompletion) {

  /** Whether the row has an empty completion that this write was decided without. */
  public boolean isOutdatedBy(Row row) {
    return !afterEmptyCompletion && row.awaitsOutcomeAfterEmptyCompletionOf(token);
  }

  /** The same write with no more of its outcome than the status. */
  public Transition stripped() {
    return new Transition(
        identity,
        token,
        to,
        outcome == null ? null : outcome.stripped(),
        reference,
        cause,
        handlerMessage,
        ownerEnded,
        afterEmptyCompletion);
  }

  /** Whether the row still awaits this write. */
  public boolean isPendingOn(Row row) {
    return row.token().equals(token)
        && row.state() != to
        && (row.state() == State.IN_PROGRESS
            || row.state() == State.COMPLETION_UNKNOWN
            || (row.state() == State.RELEASED && to == State.COMMITTED));
  }

  /** Whether the row already says what this write would make it say. */
  public boolean isShownBy(Row row) {
    return row.token().equals(token)
        && row.state() == to
        && (outcome == null || outcome.sameAs(row.outcome()));
  }

  public String storedCause() {
    return handlerMessage.isEmpty() ? cause : cause + ": " + Text.clean(handlerMessage);
  }
}
