package dev.opledger;

/**
 * Thrown by a {@link Ledger.Block} to refuse its command for good. A transactional attempt is
 * rolled back unless it {@linkplain Attempt#keepWritesOnRefusal keeps its writes}, and every
 * duplicate gets the same refusal.
 */
public final class RejectedException extends Exception {
  private static final long serialVersionUID = 1L;

  /** Creates a refusal whose message is stored and replayed. */
  public RejectedException(String message) {
    super(message);
  }
}
