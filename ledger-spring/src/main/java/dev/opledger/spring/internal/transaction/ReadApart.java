package dev.opledger.spring.internal.transaction;

import java.sql.Connection;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;
import org.springframework.jdbc.datasource.DataSourceUtils;
import org.springframework.transaction.TransactionDefinition;
import org.springframework.transaction.TransactionStatus;
import org.springframework.transaction.support.TransactionSynchronization;
import org.springframework.transaction.support.TransactionSynchronizationManager;
import org.springframework.transaction.support.TransactionSynchronizationUtils;
import org.springframework.util.ClassUtils;

/**
 * A read-only transaction that runs on the pool, before the attempt's has begun. Its entities and
 * its listeners outlive it, and become the attempt's. Not thread-safe.
 */
final class ReadApart {
  private final Application application;
  private final @Nullable SharedEntities entities;
  private final List<TransactionSynchronization> listeners = new ArrayList<>();
  private @Nullable Object springResource;
  private boolean hadEntities;

  ReadApart(Application application, @Nullable SharedEntities entities) {
    this.application = application;
    this.entities = entities;
  }

  TransactionStatus begin(TransactionDefinition definition) {
    if (entities != null) {
      entities.bindForReading(application.place());
    }
    TransactionStatus status = application.manager().getTransaction(definition);
    springResource = application.resource();
    if (entities != null) {
      try {
        entities.followSchema();
      } catch (RuntimeException e) {
        application.manager().rollback(status);
        throw e;
      }
      hadEntities = !entities.isEmpty();
    }
    return status;
  }

  /** False while Spring has suspended it. */
  boolean isCurrent() {
    return springResource != null && springResource.equals(application.resource());
  }

  /** Whether it is beginning, and must get its connection from {@link #lendPrimary}. */
  boolean wantsPrimary() {
    return springResource == null && entities != null;
  }

  /** The attempt may write these entities back, so they must not come from a replica. */
  Connection lendPrimary() throws SQLException {
    Connection connection = application.pool().getConnection();
    // This has a lazy one choose now. The outer one is lent, since its close may reset a schema.
    Connection unused = DataSourceUtils.getTargetConnection(connection);
    connection.setReadOnly(true);
    return connection;
  }

  void commit(TransactionStatus status) {
    List<TransactionSynchronization> taken =
        status.isRollbackOnly() ? List.of() : takeApplicationsListeners();
    application.manager().commit(status);
    listeners.addAll(taken);
  }

  /** It has written nothing, so a commit does as well, and detaches no earlier entity. */
  void rollback(TransactionStatus status) {
    if (!hadEntities || entities == null || status.isRollbackOnly() || entities.hasChanges()) {
      application.manager().rollback(status);
      return;
    }
    List<TransactionSynchronization> taken = takeApplicationsListeners();
    try {
      application.manager().commit(status);
    } finally {
      TransactionSynchronizationUtils.invokeAfterCompletion(
          taken, TransactionSynchronization.STATUS_ROLLED_BACK);
    }
  }

  /** Whether its end has detached entities that were loaded before it. */
  boolean hasLostEntities() {
    return hadEntities && entities != null && entities.isEmpty();
  }

  /** Those that are to wait for the attempt's commit. */
  List<TransactionSynchronization> listeners() {
    return listeners;
  }

  /** One that has to be suspended with its transaction holds a resource of it, and stays. */
  private static List<TransactionSynchronization> takeApplicationsListeners() {
    List<TransactionSynchronization> taken = new ArrayList<>();
    for (TransactionSynchronization listener : Participant.takeListeners()) {
      if (ClassUtils.getMethod(listener.getClass(), "suspend").isDefault()) {
        taken.add(listener);
      } else {
        TransactionSynchronizationManager.registerSynchronization(listener);
      }
    }
    return taken;
  }
}
