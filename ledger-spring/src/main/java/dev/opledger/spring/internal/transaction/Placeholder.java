package dev.opledger.spring.internal.transaction;

import org.springframework.jdbc.datasource.ConnectionHandle;
import org.springframework.jdbc.datasource.ConnectionHolder;
import org.springframework.jdbc.datasource.DataSourceUtils;
import org.springframework.transaction.support.TransactionSynchronizationManager;

/**
 * Stands on the handler's thread for the attempt's Spring transaction until that begins. Spring
 * takes it for an open transaction: events wait for its commit, and {@code REQUIRES_NEW} suspends
 * it. The first use of its connection or its entity manager begins the real one.
 */
final class Placeholder extends ConnectionHolder {
  private final Application application;
  private final Runnable begin;

  /** {@code begin} must unbind this, and do nothing if it has run before. */
  Placeholder(Application application, Runnable begin) {
    super(
        (ConnectionHandle)
            () -> {
              begin.run();
              return DataSourceUtils.getConnection(application.dataSource());
            });
    this.application = application;
    this.begin = begin;
    setTransactionActive(true);
    setSynchronizedWithTransaction(true);
  }

  void bind() {
    // It would remember the connection of a transaction that has since been rolled back.
    while (isOpen()) {
      released();
    }
    TransactionSynchronizationManager.bindResource(application.dataSource(), this);
    Jpa jpa = application.jpa();
    if (jpa != null) {
      TransactionSynchronizationManager.bindResource(jpa.key(), jpa.placeholder(begin));
    }
  }

  /** Does nothing unless it is this thread's present transaction. */
  void unbind() {
    if (!equals(application.resource())) {
      return;
    }
    TransactionSynchronizationManager.unbindResource(application.dataSource());
    Jpa jpa = application.jpa();
    if (jpa != null) {
      TransactionSynchronizationManager.unbindResourceIfPossible(jpa.key());
    }
  }
}
