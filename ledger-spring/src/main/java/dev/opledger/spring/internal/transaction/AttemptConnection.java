package dev.opledger.spring.internal.transaction;

import java.lang.reflect.InvocationHandler;
import java.lang.reflect.Method;
import java.lang.reflect.Proxy;
import java.sql.Connection;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.Objects;
import org.jspecify.annotations.Nullable;
import org.springframework.aop.support.AopUtils;
import org.springframework.jdbc.datasource.DataSourceUtils;
import org.springframework.transaction.CannotCreateTransactionException;
import org.springframework.transaction.TransactionDefinition;
import org.springframework.transaction.TransactionStatus;
import org.springframework.transaction.support.DefaultTransactionDefinition;
import org.springframework.transaction.support.TransactionSynchronizationManager;

/**
 * The connection that Spring's transaction manager gets for a transaction within an attempt. Its
 * owner says what {@code commit()} means, so whatever Spring and JPA do before and after a commit
 * can happen before and after the ledger's. Not thread-safe, like the transaction it serves.
 *
 * <p>Where it can, it borrows on first use, so a handler that begins with a step holds no
 * connection meanwhile.
 */
final class AttemptConnection implements InvocationHandler {
  /** What Spring's commit or rollback does. A rollback can follow a commit that threw. */
  interface Ending {
    void end(boolean commit) throws SQLException;
  }

  private enum Phase {
    NOT_LENT,
    RUNNING,
    ENDED,
    CLOSED
  }

  private final Application application;
  private final AttemptState state;
  private final Runnable beforeUse;
  private volatile Phase phase = Phase.NOT_LENT;
  private @Nullable Object springResource;
  private @Nullable Connection borrowed;
  private @Nullable Ending ending;

  AttemptConnection(Application application, AttemptState state, Runnable beforeUse) {
    this.application = application;
    this.state = state;
    this.beforeUse = beforeUse;
  }

  /** Begins a Spring transaction, for which the data source must {@link #lend} this. */
  TransactionStatus begin(TransactionDefinition wanted) {
    DefaultTransactionDefinition definition = new DefaultTransactionDefinition(wanted);
    definition.setPropagationBehavior(TransactionDefinition.PROPAGATION_REQUIRED);
    definition.setReadOnly(false);
    // Spring would spend two more round trips to read the session's level and to restore it.
    definition.setIsolationLevel(TransactionDefinition.ISOLATION_DEFAULT);
    TransactionStatus status = application.manager().getTransaction(definition);
    try {
      requireTaken();
      if (wanted.getIsolationLevel() != TransactionDefinition.ISOLATION_DEFAULT
          && !state.isUsed()) {
        setIsolation(wanted.getIsolationLevel());
      }
      raiseIsolation(wanted.getIsolationLevel());
      return status;
    } catch (RuntimeException e) {
      endWith(commit -> {});
      application.manager().rollback(status);
      throw state.doom(e);
    }
  }

  boolean isWanted() {
    return phase == Phase.NOT_LENT;
  }

  Connection lend() throws SQLException {
    return state.lendToOneSession(this::open);
  }

  private Connection open() throws SQLException {
    phase = Phase.RUNNING;
    if (!application.mayBorrowLate()) {
      target();
    }
    return (Connection)
        Proxy.newProxyInstance(
            getClass().getClassLoader(), new Class<?>[] {Connection.class}, this);
  }

  private void requireTaken() {
    // JPA, or a lazy data source, may put off asking for the connection.
    Connection held = DataSourceUtils.getConnection(application.dataSource());
    DataSourceUtils.getTargetConnection(held);
    DataSourceUtils.releaseConnection(held, application.dataSource());
    springResource = application.resource();
    if (isWanted() || springResource == null) {
      throw state.fail(
          new CannotCreateTransactionException(
              "The transaction manager did not take its connection from opledger's data source, so its writes could not commit with the outcome."));
    }
  }

  /** False once the transaction has ended, and while Spring has suspended it. */
  boolean isCurrent() {
    return phase == Phase.RUNNING && Objects.equals(springResource, application.resource());
  }

  /** Gives the transaction at least this level, which fails once it has run a query. */
  void raiseIsolation(int level) {
    Integer present = TransactionSynchronizationManager.getCurrentTransactionIsolationLevel();
    if (level > Objects.requireNonNullElse(present, Connection.TRANSACTION_READ_COMMITTED)) {
      setIsolation(level);
    }
  }

  private void setIsolation(int level) {
    try {
      target().setTransactionIsolation(level);
    } catch (SQLException e) {
      throw state.fail(
          new CannotCreateTransactionException(
              "Could not set the attempt's isolation level. That must come before its first query, so put the level on the annotated method's @Transactional.",
              e));
    }
    TransactionSynchronizationManager.setCurrentTransactionIsolationLevel(level);
  }

  /** From now on a commit or a rollback is Spring's own, and not the handler's. */
  void endWith(Ending given) {
    ending = given;
  }

  /** Frees the transaction's locks now. The ledger rolls back only once it is thrown the reason. */
  void spoil() {
    Connection used = borrowed;
    borrowed = null;
    if (used == null) {
      return;
    }
    try (used;
        Statement statement = used.createStatement()) {
      statement.execute("DO $$ BEGIN RAISE 'opledger: Spring rolled this attempt back'; END $$");
    } catch (SQLException expected) {
      // The transaction can no longer commit.
    }
  }

  @Override
  public @Nullable Object invoke(Object proxy, Method method, Object @Nullable [] given)
      throws Throwable {
    Object[] arguments = given == null ? new Object[0] : given;
    String name = method.getName();
    switch (name) {
      case "commit", "rollback" -> {
        if (ending != null && arguments.length == 0) {
          phase = phase == Phase.RUNNING ? Phase.ENDED : phase;
          ending.end(name.equals("commit"));
          return null;
        }
      }
      case "equals" -> {
        return proxy == arguments[0];
      }
      case "hashCode" -> {
        return System.identityHashCode(proxy);
      }
      case "toString" -> {
        return "the attempt's connection";
      }
      case "getAutoCommit" -> {
        return false;
      }
      case "setAutoCommit" -> {
        if (arguments[0].equals(false)) {
          return null;
        }
      }
      case "isClosed" -> {
        return phase == Phase.CLOSED;
      }
      case "close" -> {
        close();
        return null;
      }
      case "getWarnings", "clearWarnings" -> {
        if (borrowed == null || phase != Phase.RUNNING) {
          return null;
        }
      }
      case "createStatement", "prepareStatement", "prepareCall", "unwrap" -> {
        beforeUse.run();
        if (phase == Phase.RUNNING) {
          target();
          state.noteStatement();
        }
      }
      case "setSchema" -> beforeUse.run();
      default -> {}
    }
    return AopUtils.invokeJoinpointUsingReflection(target(), method, arguments);
  }

  /**
   * After the end it is still the same connection, so that the application can reset it. If that
   * was lost or never borrowed it is the pool's, since Spring lets listeners go on reading.
   */
  private Connection target() throws SQLException {
    if (phase == Phase.CLOSED) {
      throw new SQLException("the attempt that owned this connection has ended");
    }
    if (phase == Phase.ENDED && (borrowed == null || borrowed.isClosed())) {
      borrowed = application.pool().getConnection();
    } else if (borrowed == null) {
      borrowed = state.borrow();
    }
    return borrowed;
  }

  private void close() throws SQLException {
    if (phase == Phase.ENDED) {
      phase = Phase.CLOSED;
      if (borrowed != null) {
        borrowed.close();
      }
    }
  }
}
