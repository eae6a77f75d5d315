package dev.opledger;

import org.jspecify.annotations.Nullable;

/**
 * A {@linkplain Attempt#step(String, String, Ledger.Block) step} has no result to return. Its
 * message holds no user's data.
 */
public final class StepException extends RuntimeException {
  private static final long serialVersionUID = 1L;

  private final boolean applied;

  /** Creates the exception; {@code cause} is what the step's block threw, if it did. */
  public StepException(String message, boolean applied, @Nullable Throwable cause) {
    super(message, cause);
    this.applied = applied;
  }

  /**
   * True if the step's effect happened but no result is stored, as after a finding without one. The
   * handler may then go on. Otherwise the step is unknown or could not run, and the attempt will be
   * rolled back whatever the handler does next.
   */
  public boolean isApplied() {
    return applied;
  }
}
