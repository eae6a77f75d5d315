package dev.opledger.spring.internal.transaction;

import com.zaxxer.hikari.HikariDataSource;
import java.util.concurrent.TimeUnit;
import javax.sql.DataSource;
import org.jspecify.annotations.Nullable;
import org.springframework.jdbc.datasource.DataSourceTransactionManager;
import org.springframework.jdbc.datasource.LazyConnectionDataSourceProxy;
import org.springframework.transaction.PlatformTransactionManager;
import org.springframework.transaction.support.ResourceHolderSupport;
import org.springframework.transaction.support.TransactionSynchronizationManager;

/**
 * The beans through which the application reaches its database.
 *
 * @param dataSource as the application sees it, which is the key of Spring's thread-bound resource
 * @param pool as the application made it
 * @param manager as the application made it
 * @param jpa null unless the manager is Spring's for JPA
 */
record Application(
    DataSource dataSource, DataSource pool, PlatformTransactionManager manager, @Nullable Jpa jpa) {
  private static final String HIBERNATE_ISOLATED_WORK = ".JdbcIsolationDelegate";
  private static final String HIBERNATE_SESSION_CONNECTING = "ContextualJdbcConnectionAccess";

  /** What this thread's state says about whose rows a new transaction would work on. */
  record Place(@Nullable Object tenant, @Nullable DataSource route) {}

  Place place() {
    return new Place(tenant(), Routes.current(pool));
  }

  @Nullable Object tenant() {
    return jpa == null ? null : jpa.tenant();
  }

  /** What Spring holds for this thread's present transaction, which tells it from any other. */
  @Nullable Object resource() {
    return TransactionSynchronizationManager.getResource(dataSource);
  }

  /** Whether this thread is in a Spring transaction on this database. */
  boolean isInTransaction() {
    return TransactionSynchronizationManager.isActualTransactionActive() && resource() != null;
  }

  /** Whether the manager takes a {@link Placeholder} for an open transaction. */
  boolean acceptsPlaceholder() {
    return jpa == null ? manager instanceof DataSourceTransactionManager : jpa.isHibernate();
  }

  /** Hibernate's table generator commits a block of ids by itself, which repeats no effect. */
  boolean isGeneratingIds() {
    return isCalledFrom(HIBERNATE_ISOLATED_WORK);
  }

  /** Whether a session is asking for a connection, on which it will set its tenant. */
  boolean isConnectingTenant() {
    return jpa != null
        && jpa.setsTenantOnConnections()
        && isCalledFrom(HIBERNATE_SESSION_CONNECTING);
  }

  private static boolean isCalledFrom(String classSuffix) {
    return StackWalker.getInstance()
        .walk(frames -> frames.anyMatch(frame -> frame.getClassName().endsWith(classSuffix)));
  }

  /** Spring cannot take a transaction's timeout away, so this moves it past the ledger's. */
  void liftTimeout() {
    int seconds = (int) TimeUnit.DAYS.toSeconds(20);
    if (resource() instanceof ResourceHolderSupport holder) {
      holder.setTimeoutInSeconds(seconds);
    }
    if (jpa != null) {
      jpa.setTimeout(seconds);
    }
  }

  /** If not, the data source may set a tenant's schema on a connection, and tell nobody. */
  boolean isPlainPool() {
    return pool.getClass() == HikariDataSource.class;
  }

  /** If not, the data source may choose a tenant from the thread at the moment when it is asked. */
  boolean mayBorrowLate() {
    return isPlainPool() || pool instanceof LazyConnectionDataSourceProxy;
  }
}
