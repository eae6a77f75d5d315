package dev.opledger.spring.internal.transaction;

import java.sql.Connection;
import java.sql.SQLException;
import java.util.List;
import org.springframework.transaction.PlatformTransactionManager;
import org.springframework.transaction.TransactionDefinition;
import org.springframework.transaction.support.TransactionSynchronization;
import org.springframework.transaction.support.TransactionSynchronizationManager;

/** The transaction manager and the data source, as one of an attempt's threads sees them. */
interface Participant extends PlatformTransactionManager {
  Connection getConnection() throws SQLException;

  /** Whether this thread's present Spring transaction commits with the attempt's outcome. */
  boolean isInAttempt();

  /** Takes this thread's transaction listeners away from Spring. */
  static List<TransactionSynchronization> takeListeners() {
    List<TransactionSynchronization> listeners =
        TransactionSynchronizationManager.getSynchronizations();
    TransactionSynchronizationManager.clearSynchronization();
    TransactionSynchronizationManager.initSynchronization();
    return listeners;
  }

  /** Whether a transaction with these settings joins one that is open. */
  static boolean joins(TransactionDefinition definition) {
    return switch (definition.getPropagationBehavior()) {
      case TransactionDefinition.PROPAGATION_REQUIRES_NEW,
          TransactionDefinition.PROPAGATION_NOT_SUPPORTED,
          TransactionDefinition.PROPAGATION_NEVER ->
          false;
      default -> true;
    };
  }
}
