package dev.opledger.spring.internal.transaction;

import dev.opledger.Attempt;
import dev.opledger.AttemptWrapper;
import dev.opledger.Effect;
import java.sql.SQLException;
import java.time.Duration;
import java.util.Optional;
import java.util.function.Supplier;
import javax.sql.DataSource;
import org.jspecify.annotations.Nullable;
import org.springframework.jdbc.datasource.DataSourceTransactionManager;
import org.springframework.transaction.PlatformTransactionManager;
import org.springframework.transaction.TransactionDefinition;
import org.springframework.transaction.TransactionStatus;
import org.springframework.transaction.interceptor.TransactionAttribute;
import org.springframework.transaction.support.DefaultTransactionDefinition;
import org.springframework.transaction.support.TransactionSynchronizationManager;
import org.springframework.transaction.support.TransactionTemplate;
import org.springframework.util.ClassUtils;
import org.springframework.util.StringUtils;

/**
 * Runs each {@code TRANSACTIONAL} attempt in a Spring transaction of its own, and each step outside
 * its parent's. Thread-safe.
 */
public final class SpringTransactions implements AttemptWrapper {
  private static final TransactionDefinition APART =
      new DefaultTransactionDefinition(TransactionDefinition.PROPAGATION_NOT_SUPPORTED);
  private static final boolean HAS_JPA =
      ClassUtils.isPresent(
              "org.springframework.orm.jpa.JpaTransactionManager",
              SpringTransactions.class.getClassLoader())
          && ClassUtils.isPresent(
              "jakarta.persistence.EntityManager", SpringTransactions.class.getClassLoader());

  private final RunningAttempts attempts;
  private final DataSourceRouter router;
  private final String managerName;
  private final Application application;
  private final Duration timeout;

  /** {@code timeout} bounds a wait for another thread's transaction in the same attempt. */
  public SpringTransactions(
      RunningAttempts attempts,
      DataSourceRouter router,
      TransactionManagerRouter managers,
      Duration timeout) {
    this.attempts = attempts;
    this.router = router;
    this.managerName = managers.beanName();
    this.timeout = timeout;
    PlatformTransactionManager manager = managers.manager();
    this.application =
        new Application(
            router.dataSource(), router.pool(), manager, HAS_JPA ? Jpa.of(manager) : null);
  }

  /** Fails unless the manager's transactions are on the data source, where writes can join. */
  public void checkManager() {
    // A trial transaction is the last resort, since there is no tenant at the start.
    Jpa jpa = application.jpa();
    DataSource declared =
        application.manager() instanceof DataSourceTransactionManager jdbc
            ? jdbc.getDataSource()
            : jpa == null ? null : jpa.dataSource();
    if (!application.dataSource().equals(declared)
        && !Boolean.TRUE.equals(
            new TransactionTemplate(application.manager()).execute(status -> isOpen()))) {
      throw new IllegalStateException(
          "The transaction manager '%s' does not manage opledger's data source. Set opledger.transaction-manager or opledger.data-source."
              .formatted(managerName));
    }
  }

  /**
   * Checks the {@code @Transactional} of a {@code TRANSACTIONAL} method.
   *
   * @throws IllegalArgumentException if its writes could not commit with its outcome
   */
  public void check(TransactionAttribute attribute) {
    String qualifier = attribute.getQualifier();
    if (attribute.isReadOnly()) {
      throw new IllegalArgumentException(
          "its @Transactional is read-only, but the outcome is written in that transaction");
    } else if (!Participant.joins(attribute)) {
      throw new IllegalArgumentException(
          "the propagation of its @Transactional would keep its writes apart from the outcome");
    } else if (StringUtils.hasText(qualifier) && !qualifier.equals(managerName)) {
      throw new IllegalArgumentException(
          "its @Transactional names a transaction manager other than '" + managerName + "'");
    }
  }

  /** Whether this thread is in a Spring transaction on the ledger's database. */
  public boolean isOpen() {
    return application.isInTransaction();
  }

  /** Whether this thread is in a Spring transaction that does not commit with the outcome. */
  public boolean isOpenApartFrom(Attempt attempt) {
    RunningAttempts.Entry entry = attempts.of(attempt);
    return TransactionSynchronizationManager.isActualTransactionActive()
        && TransactionSynchronizationManager.isSynchronizationActive()
        && !(entry != null && isOpen() && entry.participant().isInAttempt());
  }

  /** Hibernate's tenant on this thread. */
  public Optional<String> tenant() {
    return Optional.ofNullable(application.tenant()).map(Object::toString);
  }

  /** Call it before the ledger gets the handler's success. */
  public void noteSuccess(Attempt attempt) {
    RunningAttempts.Entry entry = attempts.of(attempt);
    if (entry != null) {
      entry.state().noteSuccess();
    }
  }

  /** Call it before the ledger gets any other answer, which {@code cause} may have led to. */
  public void noteFailure(Attempt attempt, @Nullable Throwable cause) {
    RunningAttempts.Entry entry = attempts.of(attempt);
    if (entry != null) {
      entry.state().noteFailure(cause, entry.handler()::isRollbackOnly);
    }
  }

  /**
   * Flushes as the end of a transaction would, so that a response shows what is saved, such as an
   * entity's new version.
   */
  public void flush() {
    RunningAttempts.Entry entry = attempts.current();
    if (entry != null) {
      entry.handler().flushAtEnd();
    }
  }

  /**
   * Runs what answers a handler's exception. With no ledger the transaction has ended by then, so
   * the work commits by itself, and waits for none of the handler's locks. If the handler's writes
   * are kept, the work commits with them.
   */
  public <T> T afterFailure(Throwable thrown, Supplier<T> answer) {
    RunningAttempts.Entry entry = attempts.current();
    if (entry == null || !entry.thread().equals(Thread.currentThread())) {
      return answer.get();
    }
    noteFailure(Attempt.current(), thrown);
    if (Attempt.current().keepsWritesOnRefusal()) {
      return answer.get();
    }
    entry.handler().spoil();
    TransactionStatus apart = application.manager().getTransaction(APART);
    try {
      return answer.get();
    } finally {
      application.manager().commit(apart);
    }
  }

  /** Under "open in view", a session would keep its connection while a duplicate waits. */
  public void releaseIdleConnection() {
    Jpa jpa = application.jpa();
    if (jpa != null && !TransactionSynchronizationManager.isActualTransactionActive()) {
      jpa.releaseConnection();
    }
  }

  @Override
  public boolean wraps(Attempt attempt) {
    return attempt.effect() == Effect.TRANSACTIONAL || isOpen();
  }

  @Override
  public Around prepare(String method) {
    return (attempt, stages) -> {
      TransactionStatus apart = application.manager().getTransaction(APART);
      try {
        if (attempt.effect() == Effect.TRANSACTIONAL) {
          runInTransaction(method, attempt, stages);
        } else {
          stages.runHandler();
        }
      } finally {
        application.manager().commit(apart);
      }
    };
  }

  private void runInTransaction(String method, Attempt attempt, Stages stages) throws SQLException {
    AttemptState state = new AttemptState(attempt, application, router.ledger().dataSource());
    HandlerThread handler = new HandlerThread(application, state, method);
    OtherThreads others = new OtherThreads(application, state, timeout);
    LedgerCommit commit = new LedgerCommit(handler, () -> others.inLastTurn(stages::finish));
    attempts.add(
        attempt, new RunningAttempts.Entry(state, Thread.currentThread(), handler, others));
    try {
      handler.start();
      if (stages.runHandler()) {
        commit.run();
      } else {
        // First, so that rollback listeners find the transaction gone.
        stages.finish();
      }
    } finally {
      try {
        handler.close();
        others.tellListeners(commit.completion());
      } finally {
        attempts.remove(attempt);
      }
    }
  }
}
