package dev.opledger.spring.internal.transaction;

import jakarta.persistence.EntityManager;
import jakarta.persistence.EntityManagerFactory;
import java.lang.reflect.Method;
import java.lang.reflect.Proxy;
import java.util.Objects;
import java.util.function.Supplier;
import javax.sql.DataSource;
import org.jspecify.annotations.Nullable;
import org.springframework.aop.support.AopUtils;
import org.springframework.orm.jpa.EntityManagerHolder;
import org.springframework.orm.jpa.JpaTransactionManager;
import org.springframework.transaction.PlatformTransactionManager;
import org.springframework.transaction.support.TransactionSynchronizationManager;
import org.springframework.util.ClassUtils;
import org.springframework.util.ReflectionUtils;

/** The application's JPA. Use it only where Spring's support for JPA is on the class path. */
final class Jpa {
  private static final boolean HAS_HIBERNATE =
      ClassUtils.isPresent("org.hibernate.Session", Jpa.class.getClassLoader());

  /** It is meant for subclasses. Nothing public applies the manager's initializer. */
  private static final Method CREATE_ENTITY_MANAGER =
      Objects.requireNonNull(
          ReflectionUtils.findMethod(
              JpaTransactionManager.class, "createEntityManagerForTransaction"));

  static {
    ReflectionUtils.makeAccessible(CREATE_ENTITY_MANAGER);
  }

  private final JpaTransactionManager manager;
  private final EntityManagerFactory factory;
  private final @Nullable Hibernate hibernate;

  private Jpa(JpaTransactionManager manager) {
    this.manager = manager;
    this.factory = Objects.requireNonNull(manager.getEntityManagerFactory());
    this.hibernate = HAS_HIBERNATE ? Hibernate.behind(factory) : null;
  }

  static @Nullable Jpa of(PlatformTransactionManager manager) {
    return manager instanceof JpaTransactionManager jpa ? new Jpa(jpa) : null;
  }

  @Nullable DataSource dataSource() {
    return manager.getDataSource();
  }

  boolean isHibernate() {
    return hibernate != null;
  }

  @Nullable Object tenant() {
    return hibernate == null ? null : hibernate.tenant();
  }

  boolean setsTenantOnConnections() {
    return hibernate != null && hibernate.setsTenantOnConnections();
  }

  /** Gives this thread's open transaction a new timeout, from now. */
  void setTimeout(int seconds) {
    if (TransactionSynchronizationManager.getResource(factory)
        instanceof EntityManagerHolder holder) {
      holder.setTimeoutInSeconds(seconds);
      if (hibernate != null) {
        Hibernate.setTimeout(holder.getEntityManager(), seconds);
      }
    }
  }

  /** Has this thread's session, if it has one, give its connection back. */
  void releaseConnection() {
    if (hibernate != null
        && TransactionSynchronizationManager.getResource(factory)
            instanceof EntityManagerHolder holder) {
      Hibernate.releaseConnection(holder.getEntityManager());
    }
  }

  /** The key of Spring's thread-bound entity manager. */
  Object key() {
    return factory;
  }

  EntityManagerHolder newHolder() {
    return new EntityManagerHolder(
        (EntityManager) ReflectionUtils.invokeMethod(CREATE_ENTITY_MANAGER, manager));
  }

  /** Stands for an open transaction's entity manager, and has {@code begin} bind the real one. */
  Object placeholder(Runnable begin) {
    Supplier<EntityManager> real =
        () -> {
          begin.run();
          Object bound = TransactionSynchronizationManager.getResource(factory);
          return ((EntityManagerHolder) Objects.requireNonNull(bound)).getEntityManager();
        };
    return new LateHolder(real);
  }

  private static final class LateHolder extends EntityManagerHolder {
    private final Supplier<EntityManager> real;

    LateHolder(Supplier<EntityManager> real) {
      // Spring looks at this field too, and would open an entity manager of its own for a null.
      super(
          (EntityManager)
              Proxy.newProxyInstance(
                  EntityManager.class.getClassLoader(),
                  new Class<?>[] {EntityManager.class},
                  (proxy, method, arguments) ->
                      AopUtils.invokeJoinpointUsingReflection(real.get(), method, arguments)));
      this.real = real;
      setSynchronizedWithTransaction(true);
      setTransactionActive(true);
    }

    @Override
    public EntityManager getEntityManager() {
      return real.get();
    }
  }
}
