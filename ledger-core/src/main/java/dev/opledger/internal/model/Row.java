package dev.opledger.internal.model;

import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * What the engine needs of an operation's row.
 *
 * @param outcome present when the state is {@code COMMITTED} or {@code REJECTED}
 * @param byOwner whether its last change was its attempt's own, and not a finding or the sweep's
 * @param emptyCompletion whether its attempt's upstream ran {@code opledger.complete} in a
 *     transaction that had written nothing
 * @param steps their states by method. They are read only for a running attempt after the first.
 */
public record Row(
    State state,
    Token token,
    int attempt,
    RequestDigest digest,
    @Nullable Outcome outcome,
    boolean byOwner,
    boolean emptyCompletion,
    Map<String, State> steps) {

  /** Whether this attempt stored a success, perhaps in its upstream's transaction. */
  public boolean isCompletedBy(Token attempt) {
    return state == State.COMMITTED && hasOutcomeOf(attempt);
  }

  /** Whether this attempt has had an empty completion, and the row has no outcome yet. */
  public boolean awaitsOutcomeAfterEmptyCompletionOf(Token attempt) {
    return emptyCompletion && outcome == null && token.equals(attempt);
  }

  /** Whether this attempt itself stored the row's outcome. */
  public boolean hasOutcomeOf(Token attempt) {
    return outcome != null && byOwner && token.equals(attempt);
  }
}
