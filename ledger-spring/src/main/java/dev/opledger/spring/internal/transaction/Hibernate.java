package dev.opledger.spring.internal.transaction;

import jakarta.persistence.EntityManager;
import jakarta.persistence.EntityManagerFactory;
import jakarta.persistence.PersistenceException;
import java.util.List;
import org.hibernate.Session;
import org.hibernate.boot.spi.SessionFactoryOptions;
import org.hibernate.engine.spi.SessionFactoryImplementor;
import org.hibernate.engine.spi.SessionImplementor;
import org.jspecify.annotations.Nullable;

/** What JPA has no word for. Only this class needs Hibernate on the class path. */
final class Hibernate {
  private final SessionFactoryImplementor sessions;

  private Hibernate(SessionFactoryImplementor sessions) {
    this.sessions = sessions;
  }

  static @Nullable Hibernate behind(EntityManagerFactory factory) {
    try {
      return new Hibernate(factory.unwrap(SessionFactoryImplementor.class));
    } catch (PersistenceException anotherProvider) {
      return null;
    }
  }

  /**
   * This thread's tenant. Some resolvers throw where there is none, as before a handler sets it.
   */
  @Nullable Object tenant() {
    try {
      return sessions.resolveTenantIdentifier();
    } catch (RuntimeException none) {
      return null;
    }
  }

  boolean setsTenantOnConnections() {
    SessionFactoryOptions options = sessions.getSessionFactoryOptions();
    return options.isMultiTenancyEnabled() || options.getTenantSchemaMapper() != null;
  }

  static boolean hasChanges(EntityManager entities) {
    return entities.unwrap(Session.class).isDirty();
  }

  static boolean hasEntities(EntityManager entities) {
    return entities.unwrap(Session.class).getStatistics().getEntityCount() > 0;
  }

  static List<Object> managed(EntityManager entities) {
    // Hibernate throws for an empty session.
    return hasEntities(entities)
        ? List.copyOf(entities.unwrap(Session.class).getManagedEntities())
        : List.of();
  }

  static boolean isLocked(EntityManager entities, Object entity) {
    Session session = entities.unwrap(Session.class);
    return session.contains(entity) && session.getCurrentLockMode(entity).isPessimistic();
  }

  static void setTimeout(EntityManager entities, int seconds) {
    entities.unwrap(SessionImplementor.class).getJdbcCoordinator().setTransactionTimeOut(seconds);
  }

  /** A session would keep its connection, and use it for its next transaction. */
  static void releaseConnection(EntityManager entities) {
    entities
        .unwrap(SessionImplementor.class)
        .getJdbcCoordinator()
        .getLogicalConnection()
        .manualDisconnect();
  }
}
