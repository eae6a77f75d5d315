package dev.opledger.internal.model;

/**
 * How an attempt's transaction ended when the ledger committed it or rolled it back.
 *
 * @param cause why it failed, fit for a log line and for the caller; otherwise empty
 */
public record TransactionEnd(Kind kind, String cause) {
  /** The ways to end. */
  public enum Kind {
    /** It committed with the outcome, or was rolled back, as the ledger asked. */
    AS_ASKED,
    /** It is rolled back, because it had broken or its commit was refused. */
    FAILED,
    /** It may have committed, or may yet. */
    IN_DOUBT,
    /** Something else ended it first. No outcome is stored, and nobody knows which writes are. */
    ENDED_BY_HANDLER
  }

  public static TransactionEnd of(Kind kind) {
    return new TransactionEnd(kind, "");
  }

  public static TransactionEnd failed(String cause) {
    return new TransactionEnd(Kind.FAILED, cause);
  }
}
