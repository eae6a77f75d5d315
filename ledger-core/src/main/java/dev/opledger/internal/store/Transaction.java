package dev.opledger.internal.store;

import dev.opledger.internal.model.TransactionEnd;
import dev.opledger.internal.model.TransactionUse;
import dev.opledger.internal.model.Transition;

/** A {@code TRANSACTIONAL} attempt's transaction. Once it has ended, no handler can use it. */
public interface Transaction {
  /**
   * Writes the outcome and commits it with the handler's writes, or commits neither. Blocks, within
   * a bound.
   */
  TransactionEnd commit(Transition outcome);

  /** Rolls back. Blocks, within a bound. */
  TransactionEnd rollback();

  /**
   * Cuts the connection from under a handler that may be using it. Does not wait for the server,
   * and may be called again.
   */
  TransactionEnd abort();

  /**
   * Makes a {@link #commit} that is still waiting for a connection fail. False if it has one, and
   * may have committed.
   */
  boolean abortIfUnopened();

  /**
   * Gives the connection back, if the application has kept it open past the commit or rollback.
   * Until then the thread that ended the transaction can still use it, as to reset its schema.
   */
  void close();

  TransactionUse use();
}
