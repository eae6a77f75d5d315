package dev.opledger.internal.decision;

import dev.opledger.internal.model.Outcome;
import dev.opledger.internal.model.Row;
import org.jspecify.annotations.Nullable;

/** What became of a {@link Plan}'s write. */
public sealed interface WriteResult {
  /**
   * The row says what the plan wanted.
   *
   * @param stored the outcome that it holds, if any
   */
  record Written(@Nullable Outcome stored) implements WriteResult {}

  /** The database has not answered within its timeout. The write goes on in the background. */
  record TooSlow() implements WriteResult {}

  /**
   * The write matched nothing, because this attempt's transaction had stored its outcome.
   *
   * @param row holds that outcome
   */
  record AlreadyCommitted(Row row) implements WriteResult {}

  /**
   * The write matched nothing, because the attempt no longer owns the operation.
   *
   * @param row what stands instead, or null if there is none
   * @param sameRequest whether that row is bound to this call's request
   * @param mayBePurged whether the attempt is so old that its outcome could have come and gone
   */
  record Lost(@Nullable Row row, boolean sameRequest, boolean mayBePurged) implements WriteResult {
    public boolean isSettled() {
      return row != null && row.outcome() != null;
    }
  }
}
