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
import org.springframework.transaction.IllegalTransactionStateException;
import org.springframework.transaction.TransactionException;

/** What all the threads of one {@code TRANSACTIONAL} attempt know about it. Thread-safe. */
final class AttemptState {
  enum Answer {
    NONE,
    SUCCESS,
    FAILURE
  }

  private static final Logger log = LoggerFactory.getLogger(AttemptState.class);

  private final Attempt attempt;
  private final DataSource pool;
  private final DataSource attempts;

  private volatile boolean borrowed;
  private volatile @Nullable DataSource route;
  private volatile @Nullable Savepoint start;
  private volatile boolean used;
  private volatile Answer answer = Answer.NONE;
  private final AtomicReference<@Nullable RuntimeException> doom = new AtomicReference<>();
  private volatile boolean shared;

  /** The latest exception that a {@code noRollbackFor} let through. */
  private volatile @Nullable Throwable tolerated;

  private volatile boolean workedSinceTolerated;

  /** {@code attempts} is the ledger's data source. */
  AttemptState(Attempt attempt, DataSource pool, DataSource attempts) {
    this.attempt = attempt;
    this.pool = pool;
    this.attempts = attempts;
  }

  /** A handle on the attempt's one connection, whose route is that of the first to ask. */
  Connection borrow() throws SQLException {
    Connection handle = attempts.getConnection();
    if (!borrowed) {
      route = Routes.current(pool);
      borrowed = true;
      // Before the first statement, the ledger makes one with no round trip.
      start = shared ? null : handle.setSavepoint();
    }
    return handle;
  }

  /** A handle for code that goes round Spring. It cannot commit. */
  Connection borrowDirectly() throws SQLException {
    noteStatement();
    return borrow();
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
