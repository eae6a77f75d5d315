package dev.opledger;

import org.jspecify.annotations.Nullable;

/** The ledger could not start, or could not be read. The message is one line with no password. */
public final class LedgerException extends RuntimeException {
  private static final long serialVersionUID = 1L;

  /** Creates an exception whose message says what is wrong. */
  public LedgerException(String message, @Nullable Throwable cause) {
    super(message, cause);
  }
}
