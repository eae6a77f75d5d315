package dev.opledger.spring.internal.transaction;

import dev.opledger.AttemptWrapper.Completion;
import java.sql.SQLException;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import org.springframework.transaction.TransactionSystemException;
import org.springframework.transaction.UnexpectedRollbackException;

/** The ledger's commit, made from within Spring's so that its listeners hear of the real one. */
final class LedgerCommit implements AttemptConnection.Ending {
  private static final String ROLLED_BACK = "40000";

  private final HandlerThread handler;
  private final Supplier<Completion> finish;
  private @Nullable Completion completion;

  LedgerCommit(HandlerThread handler, Supplier<Completion> finish) {
    this.handler = handler;
    this.finish = finish;
  }

  /** What this throws before the ledger's commit takes the handler's answer back. */
  void run() throws SQLException {
    try {
      handler.commit(this);
    } catch (RuntimeException | SQLException e) {
      if (completion == null || completion == Completion.APPLIED) {
        throw e;
      }
      // The ledger's own result, which it has already logged and told the caller.
    }
    if (completion == null) {
      throw new UnexpectedRollbackException("the handler succeeded, but Spring did not commit");
    }
  }

  Completion completion() {
    return completion == null ? Completion.NOT_APPLIED : completion;
  }

  @Override
  public void end(boolean commit) throws SQLException {
    if (completion == null) {
      if (commit) {
        completion = finish.get();
      } else {
        handler.spoil();
      }
    }
    if (completion == Completion.UNKNOWN) {
      // Spring takes any other exception for a rollback, and would run AFTER_ROLLBACK listeners.
      throw new TransactionSystemException("the attempt may or may not have committed");
    }
    if (commit && completion != Completion.APPLIED) {
      throw new SQLException("the attempt was rolled back", ROLLED_BACK);
    }
  }
}
