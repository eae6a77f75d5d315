package dev.opledger.spring.internal.transaction;

import static org.springframework.transaction.TransactionDefinition.PROPAGATION_MANDATORY;
import static org.springframework.transaction.TransactionDefinition.PROPAGATION_NESTED;
import static org.springframework.transaction.TransactionDefinition.PROPAGATION_REQUIRED;
import static org.springframework.transaction.TransactionDefinition.PROPAGATION_SUPPORTS;

import dev.opledger.spring.internal.transaction.Application.Place;
import dev.opledger.spring.internal.transaction.AttemptState.Answer;
import java.sql.Connection;
import java.sql.SQLException;
import java.util.List;
import java.util.Objects;
import org.jspecify.annotations.Nullable;
import org.springframework.jdbc.datasource.DataSourceUtils;
import org.springframework.transaction.IllegalTransactionStateException;
import org.springframework.transaction.PlatformTransactionManager;
import org.springframework.transaction.TransactionDefinition;
import org.springframework.transaction.TransactionStatus;
import org.springframework.transaction.support.AbstractTransactionStatus;
import org.springframework.transaction.support.DefaultTransactionDefinition;
import org.springframework.transaction.support.SimpleTransactionStatus;
import org.springframework.transaction.support.TransactionSynchronization;
import org.springframework.transaction.support.TransactionSynchronizationManager;
import org.springframework.transaction.support.TransactionSynchronizationUtils;

/**
 * The Spring transaction of an attempt, on its handler's thread. Not thread-safe.
 *
 * <p>It begins as late as it can, since a tenant, a route and an isolation level are fixed when a
 * transaction begins. Until then a {@link Placeholder} stands for it. What the handler asks for
 * outside any transaction of its own is an <em>outermost</em> one:
 *
 * <ul>
 *   <li>Read-only ones run as a {@link ReadApart}, until the attempt's has begun.
 *   <li>The first writing one begins the attempt's, with its settings, and joins it. If it rolls
 *       back and nothing came before it, the attempt starts over, so the handler can go on.
 *   <li>Later ones join it, and must be for the same tenant and route.
 * </ul>
 */
final class HandlerThread implements Participant {
  private enum Phase {
    /** The placeholder is bound. */
    WAITING,
    /** A read-only transaction is running apart. */
    READING,
    BEGUN,
    /** The handler has returned. What runs now is a flush or a listener. */
    ENDING
  }

  /** The attempt's Spring transaction. */
  private record Begun(TransactionStatus status, AttemptConnection connection, Place place) {}

  /**
   * The handler's outermost transaction.
   *
   * @param standsAlone whether its rollback undoes nothing else that the handler has done
   * @param markedBefore whether the attempt was rollback-only when it began
   */
  private record Outermost(TransactionStatus status, boolean standsAlone, boolean markedBefore) {}

  /** What {@code SUPPORTS} gets outside any transaction, where it begins none. */
  private static final class NoTransaction extends SimpleTransactionStatus {
    NoTransaction() {
      super(/* newTransaction= */ false);
    }
  }

  private final Application application;
  private final PlatformTransactionManager manager;
  private final AttemptState state;
  private final TransactionDefinition defaults;
  private final @Nullable SharedEntities entities;
  private final Placeholder placeholder;
  private final Place placeAtStart;

  private Phase phase = Phase.WAITING;
  private boolean ownsSynchronization;
  private @Nullable AttemptConnection connection;
  private volatile @Nullable Begun begun;
  private @Nullable Outermost outermost;
  private @Nullable ReadApart reading;
  private boolean hasTimeout;

  /** The thread must be in no transaction. */
  HandlerThread(Application application, AttemptState state, String method) {
    this.application = application;
    this.manager = application.manager();
    this.state = state;
    DefaultTransactionDefinition named = new DefaultTransactionDefinition();
    named.setName(method);
    this.defaults = named;
    Jpa jpa = application.jpa();
    this.entities =
        jpa != null && jpa.isHibernate() ? new SharedEntities(application, jpa, state) : null;
    this.placeholder = new Placeholder(application, this::beginIfWaiting);
    this.placeAtStart = application.place();
  }

  void start() {
    ownsSynchronization = !TransactionSynchronizationManager.isSynchronizationActive();
    if (ownsSynchronization) {
      TransactionSynchronizationManager.initSynchronization();
    }
    TransactionSynchronizationManager.setActualTransactionActive(true);
    if (application.acceptsPlaceholder()) {
      placeholder.bind();
    } else {
      begin(defaults);
    }
  }

  @Override
  public boolean isInAttempt() {
    return phase == Phase.WAITING
        ? placeholder.equals(application.resource())
        : connection != null && connection.isCurrent();
  }

  /** May be asked from any thread. */
  boolean isRollbackOnly() {
    Begun open = begun;
    return placeholder.isRollbackOnly()
        || (open != null && (open.status().isCompleted() || open.status().isRollbackOnly()));
  }

  @Override
  public TransactionStatus getTransaction(@Nullable TransactionDefinition given) {
    TransactionDefinition wanted = given == null ? defaults : given;
    if (phase == Phase.ENDING || !Participant.joins(wanted) || !isInAttempt()) {
      return manager.getTransaction(wanted);
    }
    if (!wanted.isReadOnly()) {
      state.noteWork();
    }
    if (outermost != null) {
      begun().connection().raiseIsolation(wanted.getIsolationLevel());
      return manager.getTransaction(wanted);
    }
    if (wanted.getPropagationBehavior() == PROPAGATION_SUPPORTS) {
      return new NoTransaction();
    }
    boolean standsAlone = isBlank();
    boolean markedBefore = isRollbackOnly();
    TransactionStatus status;
    if (mayReadApart(wanted)) {
      status = beginReading(wanted);
    } else {
      if (phase == Phase.WAITING) {
        begin(wanted);
        hasTimeout = wanted.getTimeout() != TransactionDefinition.TIMEOUT_DEFAULT;
        if (entities != null
            && wanted.getIsolationLevel() > TransactionDefinition.ISOLATION_READ_COMMITTED) {
          entities.reloadForIsolation();
        }
      } else {
        requireSamePlace();
        begun().connection().raiseIsolation(wanted.getIsolationLevel());
      }
      status = manager.getTransaction(joining(wanted));
    }
    outermost = new Outermost(status, standsAlone, markedBefore);
    return status;
  }

  @Override
  public void commit(TransactionStatus status) {
    Outermost own = takeOutermost(status);
    if (status instanceof NoTransaction) {
      if (status.isRollbackOnly()) {
        placeholder.setRollbackOnly();
      }
    } else if (own == null) {
      manager.commit(status);
    } else if (phase == Phase.READING) {
      endReading(own, true);
    } else {
      flush(own);
      manager.commit(status);
      if (hasTimeout) {
        hasTimeout = false;
        application.liftTimeout();
      }
    }
  }

  /** With no ledger the transaction would commit now, and throw here if it could not. */
  private void flush(Outermost own) {
    TransactionStatus status = own.status();
    if (own.markedBefore()
        || state.answer() == Answer.FAILURE
        || (status instanceof AbstractTransactionStatus marks && marks.isLocalRollbackOnly())) {
      return;
    }
    try {
      if (status.isRollbackOnly()) {
        throw state.rolledBack(
            "The transaction cannot commit, since one inside it was rolled back.");
      } else if (!status.isReadOnly()) {
        status.flush();
      }
    } catch (RuntimeException | Error e) {
      state.noteRollback(e);
      rollBack(own);
      throw e;
    }
  }

  @Override
  public void rollback(TransactionStatus status) {
    Outermost own = takeOutermost(status);
    if (status instanceof NoTransaction) {
      if (!isBlank()) {
        placeholder.setRollbackOnly();
      }
    } else if (own == null) {
      manager.rollback(status);
    } else if (phase == Phase.READING) {
      endReading(own, false);
    } else {
      rollBack(own);
    }
  }

  @Override
  public Connection getConnection() throws SQLException {
    if (connection != null && connection.isWanted()) {
      return connection.lend();
    }
    if (reading != null && reading.wantsPrimary()) {
      return reading.lendPrimary();
    }
    if (application.isGeneratingIds()) {
      return application.pool().getConnection();
    }
    if (!isInAttempt() && !(reading != null && reading.isCurrent())) {
      requireListenersPlace();
      return application.pool().getConnection();
    }
    boolean mayBeForEntities = phase == Phase.WAITING && entities != null && entities.isOpen();
    beginIfWaiting();
    if (mayBeForEntities) {
      // Their session will commit on what it gets here, so that must be the transaction's own.
      return DataSourceUtils.getConnection(application.dataSource());
    }
    requireSamePlaceOutsideTransactions();
    return state.borrowDirectly();
  }

  /** Begins the attempt's transaction now, with default settings, unless it has begun. */
  void beginIfWaiting() {
    if (phase == Phase.WAITING && isInAttempt()) {
      if (entities != null) {
        entities.requireNoChangesOutside(application.place());
      }
      begin(defaults);
    }
  }

  /** Call it after a query that may have locked rows whose entities were loaded earlier. */
  void reloadLockedEntities() {
    if (entities != null && phase == Phase.BEGUN && isInAttempt()) {
      entities.reloadLocked();
    }
  }

  /** Flushes now what the commit would. */
  void flushAtEnd() {
    beginIfNeededAtEnd();
    Begun open = begun;
    if (open != null && !isRollbackOnly()) {
      open.status().flush();
    }
  }

  private void beginIfNeededAtEnd() {
    leaveReading();
    if (hasListeners()
        || (phase == Phase.WAITING
            && entities != null
            && entities.needFlush(application.place()))) {
      beginIfWaiting();
    }
  }

  /** Lets Spring commit, with its flush and its listeners round {@code ending}. */
  void commit(AttemptConnection.Ending ending) throws SQLException {
    beginIfNeededAtEnd();
    endWith(ending);
    state.throwIfDoomed();
    if (isRollbackOnly()) {
      throw state.fail(
          state.rolledBack(
              "The handler succeeded, but one of its transactions was rolled back or marked as rollback-only, and it has only one."));
    }
    Begun open = begun;
    if (open == null) {
      ending.end(true);
    } else {
      manager.commit(open.status());
    }
  }

  /** Lets Spring roll back, unless its transaction has ended. Leaves the thread as it was found. */
  void close() {
    try {
      if (phase != Phase.ENDING) {
        leaveReading();
        endWith(commit -> {});
      }
      Begun open = begun;
      if (open == null) {
        if (entities != null) {
          entities.dropChanges();
        }
        TransactionSynchronizationUtils.triggerBeforeCompletion();
        TransactionSynchronizationManager.setActualTransactionActive(false);
        TransactionSynchronizationUtils.invokeAfterCompletion(
            Participant.takeListeners(), TransactionSynchronization.STATUS_ROLLED_BACK);
      } else if (!open.status().isCompleted()) {
        manager.rollback(open.status());
      }
    } finally {
      placeholder.unbind();
      TransactionSynchronizationManager.setActualTransactionActive(false);
      if (ownsSynchronization) {
        TransactionSynchronizationManager.clear();
      }
      if (entities != null) {
        entities.close();
      }
    }
  }

  /** The handler may have asked the manager for a read-only transaction, and never ended it. */
  private void leaveReading() {
    if (phase == Phase.READING && outermost != null) {
      endReading(outermost, true);
    }
  }

  private void endWith(AttemptConnection.Ending ending) {
    placeholder.unbind();
    phase = Phase.ENDING;
    if (connection != null) {
      connection.endWith(ending);
    }
  }

  /** Frees the attempt's locks for rollback listeners, which run before the ledger rolls back. */
  void spoil() {
    if (connection != null) {
      connection.spoil();
    }
  }

  private void begin(TransactionDefinition wanted) {
    Place place = application.place();
    state.requireRoute(place.route());
    List<TransactionSynchronization> listeners = Participant.takeListeners();
    placeholder.unbind();
    phase = Phase.BEGUN;
    try {
      if (entities != null) {
        entities.bindIfFor(place);
      }
      connection =
          new AttemptConnection(application, state, this::requireSamePlaceOutsideTransactions);
      begun = new Begun(connection.begin(wanted), connection, place);
    } catch (RuntimeException | Error e) {
      await();
      throw e;
    } finally {
      listeners.forEach(TransactionSynchronizationManager::registerSynchronization);
    }
    if (entities != null) {
      entities.takeOver();
    }
  }

  private void await() {
    phase = Phase.WAITING;
    begun = null;
    connection = null;
    reading = null;
    try {
      if (entities != null) {
        entities.unbind();
      }
    } finally {
      placeholder.bind();
    }
  }

  private boolean mayReadApart(TransactionDefinition wanted) {
    return phase == Phase.WAITING
        && wanted.isReadOnly()
        && wanted.getPropagationBehavior() != PROPAGATION_MANDATORY
        // Apart, it would miss what the attempt has changed.
        && !state.isUsed()
        && !(entities != null && entities.haveChangesAt(application.place()));
  }

  private TransactionStatus beginReading(TransactionDefinition wanted) {
    placeholder.unbind();
    phase = Phase.READING;
    reading = new ReadApart(application, entities);
    try {
      return reading.begin(with(PROPAGATION_REQUIRED, wanted));
    } catch (RuntimeException | Error e) {
      await();
      throw e;
    }
  }

  private void endReading(Outermost own, boolean commit) {
    ReadApart read = Objects.requireNonNull(reading);
    try {
      if (commit) {
        read.commit(own.status());
      } else {
        read.rollback(own.status());
      }
    } finally {
      if (read.hasLostEntities()) {
        // A later change to one of them would be lost.
        placeholder.setRollbackOnly();
      }
      await();
    }
    read.listeners().forEach(TransactionSynchronizationManager::registerSynchronization);
  }

  private void rollBack(Outermost own) {
    manager.rollback(own.status());
    if (own.standsAlone() && state.answer() == Answer.NONE && !state.isShared()) {
      Begun open = begun();
      begun = null;
      open.connection().endWith(commit -> state.undo());
      try {
        manager.rollback(open.status());
      } catch (RuntimeException e) {
        // Thrown at the end, so that it does not replace the handler's own exception.
        state.doom(e);
      } finally {
        await();
        if (entities != null) {
          // Hibernate does not promise that a session works after an exception.
          entities.detach();
        }
      }
    }
  }

  /** Whether the handler has done nothing yet that a rollback would take back. */
  private boolean isBlank() {
    return phase == Phase.WAITING
        && !state.isUsed()
        && !hasListeners()
        && (entities == null || entities.isEmpty());
  }

  private boolean hasListeners() {
    return phase == Phase.WAITING
        && !TransactionSynchronizationManager.getSynchronizations().isEmpty();
  }

  private void requireSamePlaceOutsideTransactions() {
    if (phase == Phase.BEGUN && begun != null && outermost == null) {
      requireSamePlace();
    }
  }

  private void requireSamePlace() {
    Place place = application.place();
    state.requireRoute(place.route());
    if (!Objects.equals(place.tenant(), begun().place().tenant())) {
      throw state.movedAway("tenant");
    }
  }

  /** With no ledger a listener would have run before the handler cleared the tenant that it set. */
  private void requireListenersPlace() {
    Begun open = begun;
    if (phase == Phase.ENDING
        && open != null
        && !open.place().equals(placeAtStart)
        && application.place().equals(placeAtStart)) {
      throw state.report(
          new IllegalTransactionStateException(
              "A transaction listener asked for a connection after the handler had cleared its tenant or route. Set it again in the listener."));
    }
  }

  private @Nullable Outermost takeOutermost(TransactionStatus status) {
    Outermost own = outermost;
    if (own == null || !own.status().equals(status)) {
      return null;
    }
    outermost = null;
    return own;
  }

  private Begun begun() {
    return Objects.requireNonNull(begun);
  }

  /** With no ledger a NESTED one would need no savepoint here, and JPA can make none. */
  private TransactionDefinition joining(TransactionDefinition wanted) {
    return wanted.getPropagationBehavior() == PROPAGATION_NESTED && application.jpa() != null
        ? with(PROPAGATION_REQUIRED, wanted)
        : wanted;
  }

  private static TransactionDefinition with(int propagation, TransactionDefinition wanted) {
    DefaultTransactionDefinition definition = new DefaultTransactionDefinition(wanted);
    definition.setPropagationBehavior(propagation);
    return definition;
  }
}
