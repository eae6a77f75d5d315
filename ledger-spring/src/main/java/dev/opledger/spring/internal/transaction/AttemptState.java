package dev.opledger.spring.internal.transaction;

import dev.opledger.Attempt;
import java.sql.Connection;
import java.sql.SQLException;
import java.sql.Savepoint;
import java.util.Objects;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.BooleanSupplier;
import java.util.stream.Stream;
import javax.sql.DataSource;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.dao.ConcurrencyFailureException;
import org.springframework.transaction.IllegalTransactionStateException;
import org.springframework.transaction.TransactionException;
import org.springframework.transaction.UnexpectedRollbackException;

/** What all the threads of one {@code TRANSACTIONAL} attempt know about it. Thread-safe. */
final class AttemptState {
  enum Answer {
    NONE,
    SUCCESS,
    FAILURE
  }

  interface Lender {
    Connection lend() throws SQLException;
  }

  private static final Logger log = LoggerFactory.getLogger(AttemptState.class);

  private final Attempt attempt;
  private final Application application;
  private final DataSource attempts;

  private volatile boolean borrowed;
  private volatile @Nullable DataSource route;
  private volatile @Nullable Savepoint start;
  private volatile boolean used;
  private volatile Answer answer = Answer.NONE;
  private final AtomicReference<@Nullable RuntimeException> doom = new AtomicReference<>();
  private volatile boolean shared;
  private volatile @Nullable Throwable conflict;

  /** The latest handle that a session got for its tenant. Guarded by this. */
  private @Nullable Connection sessionsHandle;

  /** The latest exception that a {@code noRollbackFor} let through. */
  private volatile @Nullable Throwable tolerated;

  private volatile boolean workedSinceTolerated;

  /** {@code attempts} is the ledger's data source. */
  AttemptState(Attempt attempt, Application application, DataSource attempts) {
    this.attempt = attempt;
    this.application = application;
    this.attempts = attempts;
  }

  /** A handle on the attempt's one connection, whose route is that of the first to ask. */
  Connection borrow() throws SQLException {
    Connection handle = attempts.getConnection();
    if (!borrowed) {
      route = Routes.current(application.pool());
      borrowed = true;
      // Before the first statement, the ledger makes one with no round trip.
      start = shared ? null : handle.setSavepoint();
    }
    return handle;
  }

  /** A handle for code that goes round Spring. It cannot commit. */
  Connection borrowDirectly() throws SQLException {
    noteStatement();
    return lendToOneSession(this::borrow);
  }

  /**
   * Where Hibernate sets a session's tenant on its connection and later resets it, two sessions on
   * the attempt's would write to each other's schema, or to the default one.
   */
  Connection lendToOneSession(Lender lender) throws SQLException {
    if (!application.isConnectingTenant()) {
      return lender.lend();
    }
    synchronized (this) {
      if (sessionsHandle != null && !sessionsHandle.isClosed()) {
        throw fail(
            new IllegalTransactionStateException(
                "A second Hibernate session asked for the attempt's connection, and would change its tenant under the first. Use JPA from one thread at a time, or run the other work with REQUIRES_NEW."));
      }
      sessionsHandle = lender.lend();
      return sessionsHandle;
    }
  }

  /** Fails the attempt if this thread's work belongs on another connection than the attempt's. */
  void requireRoute(@Nullable DataSource wanted) {
    if (borrowed && !Objects.equals(route, wanted)) {
      throw movedAway("route of the data source");
    }
  }

  RuntimeException movedAway(String what) {
    return fail(
        new IllegalTransactionStateException(
            "The %s changed after the attempt's transaction had begun. A TRANSACTIONAL handler has one transaction: choose the tenant before it first uses the database, or run the other work with REQUIRES_NEW."
                .formatted(what)));
  }

  void noteStatement() {
    used = true;
    noteWork();
  }

  /** Whether the attempt's connection may hold a write or a snapshot. */
  boolean isUsed() {
    return used;
  }

  /** Another thread is about to use the connection, so its work is mixed with the handler's. */
  synchronized void share() {
    shared = true;
  }

  boolean isShared() {
    return shared;
  }

  /** Takes back all that was done on the connection, which must be the handler's work alone. */
  synchronized void undo() throws SQLException {
    if (shared) {
      throw new SQLException("another thread has begun to use the attempt's connection");
    }
    if (borrowed) {
      try (Connection handle = attempts.getConnection()) {
        handle.rollback(Objects.requireNonNull(start));
      }
    }
    used = false;
    tolerated = null;
    conflict = null;
  }

  /** Only a conflict is kept. Another cause could pass for the handler's refusal, and be stored. */
  void noteRollback(Throwable cause) {
    if (cause instanceof ConcurrencyFailureException) {
      conflict = cause;
    }
  }

  /**
   * Says that the attempt cannot commit. A conflict that the handler caught still counts as one.
   */
  UnexpectedRollbackException rolledBack(String message) {
    Throwable cause = conflict;
    return cause == null
        ? new UnexpectedRollbackException(message)
        : new UnexpectedRollbackException(message, cause);
  }

  /** From now on no write of the attempt may commit, even if the handler catches the reason. */
  RuntimeException doom(RuntimeException reason) {
    doom.compareAndSet(null, reason);
    return reason;
  }

  /** Dooms it for a reason in the starter's own words. The ledger logs no exception's message. */
  RuntimeException fail(TransactionException reason) {
    if (doom.get() == null) {
      log.error("operation={} cannot commit. {}", attempt.operationId(), reason.getMessage());
    }
    return doom(reason);
  }

  /** Logs a reason that does not stop the commit. */
  RuntimeException report(TransactionException reason) {
    log.error("operation={}: {}", attempt.operationId(), reason.getMessage());
    return reason;
  }

  void throwIfDoomed() {
    RuntimeException reason = doom.get();
    if (reason != null) {
      throw reason;
    }
  }

  Answer answer() {
    return answer;
  }

  void noteSuccess() {
    answer = Answer.SUCCESS;
  }

  void tolerate(Throwable thrown) {
    tolerated = thrown;
    workedSinceTolerated = false;
  }

  void noteWork() {
    workedSinceTolerated = true;
  }

  /**
   * Keeps the writes if the failure stands for a tolerated exception: it has that as a cause, or
   * the handler caught that and did nothing more in the database. The ledger keeps them only if the
   * failure is a refusal.
   */
  void noteFailure(@Nullable Throwable cause, BooleanSupplier rollbackOnly) {
    answer = Answer.FAILURE;
    Throwable excuse = tolerated;
    if (excuse != null
        && !rollbackOnly.getAsBoolean()
        && doom.get() == null
        && (!workedSinceTolerated || isCausedBy(cause, excuse))) {
      attempt.keepWritesOnRefusal();
    }
  }

  private static boolean isCausedBy(@Nullable Throwable thrown, Throwable cause) {
    // Causes can form a cycle.
    return Stream.iterate(thrown, Objects::nonNull, Throwable::getCause)
        .limit(100)
        .anyMatch(cause::equals);
  }
}
