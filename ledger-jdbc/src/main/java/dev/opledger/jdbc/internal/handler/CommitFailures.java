package dev.opledger.jdbc.internal.handler;

import dev.opledger.jdbc.internal.connection.CommitFailureClassifier;
import dev.opledger.jdbc.internal.connection.Failures;
import org.postgresql.core.TransactionState;
import org.postgresql.util.PSQLException;

/** Words a failed commit by its code alone: the server's text can quote the application's rows. */
final class CommitFailures {
  private static final String NO_RIGHT = "42501";
  private static final String NOT_DISTRIBUTED = "OL003";
  private static final String CONFLICT_CLASS = "40";

  private CommitFailures() {}

  static String word(Exception failure) {
    String state = Failures.stateOf(failure);
    return "the transaction failed" + (state == null ? "" : " with SQLSTATE " + state);
  }

  /**
   * Words a failure that is known to have committed nothing.
   *
   * @param after idle if COMMIT itself failed, and not the outcome's statement before it
   */
  static String wordRollback(Exception failure, TransactionState after) {
    String state = String.valueOf(Failures.stateOf(failure));
    if (state.equals(CommitFailureClassifier.FENCED)) {
      return "the attempt was given up before it could commit";
    }
    if (state.equals(NOT_DISTRIBUTED)) {
      return word(failure)
          + ": it wrote to a Citus table, and the ledger is not distributed; apply what `opledger schema --citus` prints";
    }
    if (state.equals(Failures.ABORTED)) {
      return "the handler went on after a failed SQL statement";
    }
    if (after != TransactionState.IDLE) {
      return state.equals(NO_RIGHT)
          ? word(failure) + ": the handler's database role lacks a right on the ledger's schema"
          : word(failure);
    }
    return failure instanceof PSQLException sent
            && sent.getServerErrorMessage() != null
            && !state.startsWith(CONFLICT_CLASS)
        ? word(failure) + ": a deferred constraint or trigger refused the commit"
        : word(failure);
  }
}
