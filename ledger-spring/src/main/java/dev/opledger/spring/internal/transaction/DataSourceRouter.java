package dev.opledger.spring.internal.transaction;

import dev.opledger.Attempt;
import dev.opledger.jdbc.PostgresLedger;
import dev.opledger.spring.internal.BeanProxies;
import java.util.Objects;
import java.util.function.Supplier;
import javax.sql.DataSource;
import org.aopalliance.intercept.MethodInvocation;
import org.jspecify.annotations.Nullable;
import org.springframework.aop.support.AopUtils;
import org.springframework.beans.factory.config.BeanPostProcessor;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.util.function.SingletonSupplier;

/**
 * Stands before the application's data source, and lets a running attempt decide whether a
 * connection is its own or the pool's. Thread-safe.
 */
public final class DataSourceRouter implements BeanPostProcessor {
  private final ConfigurableListableBeanFactory beans;
  private final RunningAttempts attempts;
  private final Supplier<String> beanName;

  private volatile @Nullable DataSource pool;
  private volatile @Nullable PostgresLedger ledger;

  /** {@code chosen} is the data source's bean name, or null if the application has only one. */
  public DataSourceRouter(
      ConfigurableListableBeanFactory beans, RunningAttempts attempts, @Nullable String chosen) {
    this.beans = beans;
    this.attempts = attempts;
    this.beanName =
        SingletonSupplier.of(
            () -> BeanChoice.of(beans, DataSource.class, "opledger.data-source", chosen));
  }

  @Override
  public Object postProcessAfterInitialization(Object bean, String name) {
    if (!(bean instanceof DataSource source) || !name.equals(beanName.get())) {
      return bean;
    }
    pool = source;
    return BeanProxies.advise(bean, "getConnection", this::getConnection);
  }

  /** The data source as the application sees it. */
  DataSource dataSource() {
    return beans.getBean(beanName.get(), DataSource.class);
  }

  /** The data source as the application made it. */
  public DataSource pool() {
    DataSource unused = dataSource();
    return BeanChoice.requireSeen(pool, "data source", beanName.get());
  }

  public void routeTo(PostgresLedger started) {
    ledger = started;
  }

  PostgresLedger ledger() {
    return Objects.requireNonNull(ledger);
  }

  private @Nullable Object getConnection(MethodInvocation call) throws Throwable {
    PostgresLedger started = ledger;
    if (started == null || !Attempt.isActive()) {
      return call.proceed();
    }
    RunningAttempts.Entry attempt = attempts.current();
    if (attempt != null && call.getArguments().length == 0) {
      return attempt.participant().getConnection();
    }
    if (attempt != null && !attempt.participant().isInAttempt()) {
      return call.proceed();
    }
    // The ledger decides for another login, and for an attempt that is external or has ended.
    // Work that outlives a rollback must not reach the pool.
    return AopUtils.invokeJoinpointUsingReflection(
        started.dataSource(),
        DataSource.class.getMethod("getConnection", call.getMethod().getParameterTypes()),
        call.getArguments());
  }
}
