package dev.opledger.spring.internal.transaction;

import dev.opledger.Command;
import dev.opledger.Ledger;
import dev.opledger.RejectedException;
import dev.opledger.Result;
import dev.opledger.spring.internal.Scopes;
import java.util.Optional;
import org.springframework.transaction.support.TransactionSynchronizationManager;

/**
 * The application's {@link Ledger}, which binds each key to Hibernate's tenant and refuses to run
 * inside an open transaction.
 */
public final class SpringLedger implements Ledger {
  private final Ledger ledger;
  private final SpringTransactions transactions;

  public SpringLedger(Ledger ledger, SpringTransactions transactions) {
    this.ledger = ledger;
    this.transactions = transactions;
  }

  @Override
  public Result runOnce(Command command, Block block) {
    // Suspending is not enough: the block could change an entity that the open transaction saves.
    // Spring turns synchronization off once the transaction has ended, before its listeners run.
    if (transactions.isOpen() && TransactionSynchronizationManager.isSynchronizationActive()) {
      throw new IllegalStateException(
          "runOnce for %s was called in a transaction, which could still roll back. It begins its own: remove the caller's @Transactional, or use Attempt.step in a TRANSACTIONAL handler."
              .formatted(command.method()));
    }
    return ledger.runOnce(
        Scopes.join(command.scope(), Optional.empty(), transactions.tenant())
            .map(command::withScope)
            .orElse(command),
        attempt -> {
          try {
            return block.run(attempt);
          } catch (RejectedException refusal) {
            transactions.noteFailure(attempt, refusal);
            throw refusal;
          }
        });
  }
}
