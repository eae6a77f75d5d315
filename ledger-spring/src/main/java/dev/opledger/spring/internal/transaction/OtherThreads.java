package dev.opledger.spring.internal.transaction;

import dev.opledger.AttemptWrapper.Completion;
import java.sql.Connection;
import java.sql.SQLException;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import org.springframework.transaction.TransactionDefinition;
import org.springframework.transaction.TransactionStatus;
import org.springframework.transaction.TransactionTimedOutException;
import org.springframework.transaction.UnexpectedRollbackException;
import org.springframework.transaction.support.TransactionSynchronization;
import org.springframework.transaction.support.TransactionSynchronizationUtils;

/**
 * The Spring transactions of threads that carry an attempt, such as a coroutine's. Thread-safe.
 *
 * <p>Spring cannot share a transaction between threads, so each has its own, on the attempt's
 * connection. Its commit only flushes, and its rollback fails the attempt. They take turns, and the
 * ledger's commit takes the last turn, so that it never cuts one in half.
 */
final class OtherThreads implements Participant {
  /** One thread's outermost transaction. Only that thread uses it. */
  private static final class Visit {
    boolean apart;
    @Nullable AttemptConnection joined;
    @Nullable TransactionStatus status;
    boolean readOnly;
  }

  private final Application application;
  private final AttemptState state;
  private final Duration longestWait;
  private final Map<Thread, Visit> visits = new ConcurrentHashMap<>();
  private final List<TransactionSynchronization> listeners = new CopyOnWriteArrayList<>();
  private final Semaphore turn = new Semaphore(1, true);
  private volatile boolean ended;

  OtherThreads(Application application, AttemptState state, Duration longestWait) {
    this.application = application;
    this.state = state;
    this.longestWait = longestWait;
  }

  @Override
  public boolean isInAttempt() {
    Visit visit = visits.get(Thread.currentThread());
    return visit == null
        ? !application.isInTransaction()
        : visit.joined != null && visit.joined.isCurrent();
  }

  @Override
  public TransactionStatus getTransaction(@Nullable TransactionDefinition given) {
    TransactionDefinition wanted = given == null ? TransactionDefinition.withDefaults() : given;
    if (visits.containsKey(Thread.currentThread())) {
      return application.manager().getTransaction(wanted);
    }
    Visit visit = new Visit();
    visit.apart = !Participant.joins(wanted) || application.isInTransaction();
    visit.readOnly = wanted.isReadOnly();
    if (!visit.apart && takeTurn()) {
      visit.joined = new AttemptConnection(application, state, () -> {});
    }
    visits.put(Thread.currentThread(), visit);
    try {
      if (visit.joined != null) {
        state.share();
        state.requireRoute(Routes.current(application.pool()));
        visit.status = visit.joined.begin(wanted);
      } else {
        visit.status = application.manager().getTransaction(wanted);
      }
      return visit.status;
    } catch (RuntimeException | Error e) {
      leave(visit);
      throw e;
    }
  }

  @Override
  public void commit(TransactionStatus status) {
    end(status, () -> application.manager().commit(status));
  }

  @Override
  public void rollback(TransactionStatus status) {
    end(status, () -> application.manager().rollback(status));
  }

  @Override
  public Connection getConnection() throws SQLException {
    Visit visit = visits.get(Thread.currentThread());
    AttemptConnection joined = visit == null ? null : visit.joined;
    if (joined != null && joined.isWanted()) {
      return joined.lend();
    }
    boolean apart =
        joined == null
            ? visit != null && visit.apart
            : !joined.isCurrent() || application.isGeneratingIds();
    if (apart) {
      return application.pool().getConnection();
    }
    state.share();
    if (ended) {
      // The ledger lends from the pool after a commit, and nothing after a rollback.
      return state.borrow();
    } else if (joined == null) {
      state.requireRoute(Routes.current(application.pool()));
    }
    return state.borrowDirectly();
  }

  /** Runs the ledger's commit while no transaction is open here. Later ones are ordinary ones. */
  Completion inLastTurn(Supplier<Completion> commit) {
    awaitTurn();
    try {
      state.throwIfDoomed();
      Completion completion = commit.get();
      ended = true;
      return completion;
    } finally {
      turn.release();
    }
  }

  /** Runs the listeners that waited for the real end of their transactions. */
  void tellListeners(Completion completion) {
    try {
      if (completion == Completion.APPLIED) {
        TransactionSynchronizationUtils.invokeAfterCommit(listeners);
      }
    } finally {
      TransactionSynchronizationUtils.invokeAfterCompletion(
          listeners,
          switch (completion) {
            case APPLIED -> TransactionSynchronization.STATUS_COMMITTED;
            case NOT_APPLIED -> TransactionSynchronization.STATUS_ROLLED_BACK;
            case UNKNOWN -> TransactionSynchronization.STATUS_UNKNOWN;
          });
    }
  }

  private void end(TransactionStatus status, Runnable end) {
    Visit visit = visits.get(Thread.currentThread());
    if (visit == null || !status.equals(visit.status)) {
      end.run();
      return;
    }
    if (visit.joined != null) {
      visit.joined.endWith(commit -> endJoined(commit, visit.readOnly));
    }
    try {
      end.run();
    } finally {
      leave(visit);
    }
  }

  private void endJoined(boolean commit, boolean readOnly) {
    if (commit) {
      listeners.addAll(Participant.takeListeners());
    } else if (!readOnly) {
      state.doom(
          new UnexpectedRollbackException(
              "a transaction that joined the attempt from another thread was rolled back"));
    }
  }

  private boolean takeTurn() {
    awaitTurn();
    if (ended) {
      turn.release();
      return false;
    }
    return true;
  }

  private void awaitTurn() {
    // The first try is not cut short by an interrupt that a handler left on its thread.
    boolean taken = turn.tryAcquire();
    try {
      taken = taken || turn.tryAcquire(longestWait.toNanos(), TimeUnit.NANOSECONDS);
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
    }
    if (!taken) {
      throw new TransactionTimedOutException(
          "another thread's transaction kept the attempt's connection");
    }
  }

  private void leave(Visit visit) {
    visits.remove(Thread.currentThread());
    if (visit.joined != null) {
      turn.release();
    }
  }
}
