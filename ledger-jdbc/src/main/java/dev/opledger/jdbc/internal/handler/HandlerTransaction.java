package dev.opledger.jdbc.internal.handler;

import dev.opledger.internal.model.Transition;
import dev.opledger.internal.store.Transaction;
import dev.opledger.internal.store.TransactionResult;
import dev.opledger.internal.store.TransactionResult.CompletionUnknown;
import dev.opledger.jdbc.internal.connection.CommitFailureClassifier;
import dev.opledger.jdbc.internal.connection.CommitFailureClassifier.Phase;
import dev.opledger.jdbc.internal.connection.Failures;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.function.LongSupplier;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * The transaction of one {@code TRANSACTIONAL} attempt, on a connection from the application's
 * pool.
 *
 * <p>Handler threads bracket each JDBC call with {@link #enter} and {@link #exit}. Once the
 * transaction has ended none can enter, and if one is still inside, the connection is cut rather
 * than committed or lent to somebody else.
 */
final class HandlerTransaction implements Transaction {
  static final String INVALID_STATE = "25000";

  private static final Logger log = LoggerFactory.getLogger(HandlerTransaction.class);

  private final TransactionalDataSource source;
  private final LongSupplier remainingNanos;
  private final long startNanos = System.nanoTime();

  /** Held while borrowing, which can be slow and must not hold up {@link #abort}. */
  private final Object borrowing = new Object();

  private @Nullable BorrowedConnection borrowed;
  private int callsInside;
  private boolean ended;
  private @Nullable String broken;
  private volatile @Nullable TransactionMark mark;
  private volatile boolean demoted;
  private volatile boolean used;

  HandlerTransaction(TransactionalDataSource source, LongSupplier remainingNanos) {
    this.source = source;
    this.remainingNanos = remainingNanos;
  }

  boolean belongsTo(TransactionalDataSource other) {
    return source.equals(other);
  }

  /** The attempt's connection, borrowed on first use. */
  BorrowedConnection borrow() throws SQLException {
    synchronized (borrowing) {
      synchronized (this) {
        requireAlive();
        if (borrowed != null) {
          return borrowed;
        }
      }
      BorrowedConnection fresh = begin();
      synchronized (this) {
        if (!ended) {
          borrowed = fresh;
          mark = fresh.mark;
          return fresh;
        }
      }
      giveBack(fresh);
      throw over();
    }
  }

  synchronized void enter() throws SQLException {
    requireAlive();
    checkMark(false);
    if (wasEndedByHandler()) {
      throw new SQLException(TransactionMark.ENDED, INVALID_STATE);
    }
    callsInside++;
  }

  synchronized void exit() {
    callsInside--;
    checkMark(true);
  }

  /** The handler is about to run something on the server. */
  void beforeStatement(BorrowedConnection open) throws SQLException {
    used = true;
    if (open.copy.blocksThisThread()) {
      throw new SQLException("a COPY on this connection is unfinished", INVALID_STATE);
    }
  }

  void refuseIfForbidden(String sql, BorrowedConnection open) throws SQLException {
    if (TransactionControl.isForbidden(sql, open.driver)) {
      throw refuse("SQL such as COMMIT or RESET ALL");
    }
  }

  /** Dooms the attempt, and returns what to throw at the handler. */
  SQLException refuse(String what) {
    doom("the handler used " + what + " on the ledger's transaction");
    return new SQLException(
        what + " is refused: the ledger ends this transaction, together with the outcome",
        INVALID_STATE);
  }

  synchronized boolean hasEnded() {
    return ended;
  }

  /** From now on the attempt can only roll back, whatever its handler says. */
  private synchronized void doom(String cause) {
    if (broken == null) {
      broken = cause;
    }
  }

  /** Notes a failure that the handler may swallow. */
  void observe(Exception failure) {
    if (Failures.READ_ONLY.equals(Failures.stateOf(failure))) {
      demoted = true;
      doom("the database is read-only");
    }
  }

  @Override
  public TransactionResult<Boolean> commit(Transition outcome) {
    try {
      borrow();
    } catch (SQLException e) {
      return CommitFailureClassifier.classify(Phase.BORROWING, new Failure(rollback().orElse("")));
    }
    BorrowedConnection open = end();
    if (open != null && open.copy.isUnfinished()) {
      doom("the handler answered before it had finished a COPY");
    }
    String doomed = brokenBy();
    if (open == null || doomed != null) {
      if (open != null) {
        giveBack(open);
      }
      return CommitFailureClassifier.classify(
          Phase.BEFORE_COMMIT, new Failure(Objects.requireNonNull(doomed)));
    }
    long sentNanos = System.nanoTime();
    TransactionResult<Boolean> result = sendCommit(open, outcome);
    source.metrics.get().roundTrip("commit", System.nanoTime() - sentNanos);
    Exception failure = result.cause();
    if (failure == null) {
      giveBack(open);
      return result;
    }
    observe(failure);
    open.mark.check(failure);
    if (wasEndedByHandler()) {
      giveBack(open);
      return new TransactionResult.RolledBack<>(new Failure(TransactionMark.ENDED));
    }
    if (result instanceof CompletionUnknown<?>) {
      log.warn(
          "The commit of operation={} is ambiguous: {}",
          outcome.identity().id(),
          CommitFailures.word(failure));
      open.discard();
      return result;
    }
    String cause = CommitFailures.wordRollback(failure, open.driver.getTransactionState());
    giveBack(open);
    return new TransactionResult.RolledBack<>(new Failure(cause));
  }

  private TransactionResult<Boolean> sendCommit(BorrowedConnection open, Transition outcome) {
    try {
      open.limitNetworkWait(source.databaseTimeout);
    } catch (SQLException e) {
      return CommitFailureClassifier.classify(Phase.BEFORE_COMMIT, e);
    }
    List<Object> parameters = new ArrayList<>();
    Collections.addAll(
        parameters,
        outcome.identity().keyHash().bytes(),
        outcome.identity().caller().bytes(),
        outcome.identity().method(),
        outcome.token().instance(),
        outcome.token().call(),
        outcome.token().sending(),
        Objects.requireNonNull(outcome.outcome()).encode(),
        outcome.reference());
    boolean marked = open.mark.isPlaced();
    if (marked) {
      parameters.add(open.mark.value);
    }
    String sql = marked ? source.markedCommitSql : source.commitSql;
    return source
        .committer
        .send(open.connection, sql, 0, row -> true, parameters.toArray())
        .map(rows -> true);
  }

  @Override
  public Optional<String> rollback() {
    BorrowedConnection open = end();
    if (open != null) {
      giveBack(open);
    }
    return Optional.ofNullable(brokenBy());
  }

  @Override
  public void abort() {
    BorrowedConnection open;
    synchronized (this) {
      checkMark(false);
      ended = true;
      open = borrowed;
      borrowed = null;
    }
    if (open != null) {
      // Closing waits for the handler's thread to come out of the driver.
      source.committer.execute(open::discard);
    }
  }

  @Override
  public synchronized boolean abortIfUnopened() {
    if (ended || borrowed != null) {
      return false;
    }
    ended = true;
    doom("no connection was free to commit");
    return true;
  }

  @Override
  public boolean wasUsed() {
    return used;
  }

  @Override
  public boolean wasEndedByHandler() {
    TransactionMark placed = mark;
    return placed != null && placed.hasEscaped();
  }

  /** Shuts the handler out. Returns the connection if there is one and it is ours alone. */
  private @Nullable BorrowedConnection end() {
    synchronized (this) {
      checkMark(false);
      ended = true;
      if (callsInside == 0) {
        return borrowed;
      }
    }
    doom("the handler answered while another thread was using its connection");
    abort();
    return null;
  }

  private synchronized void checkMark(boolean afterCall) {
    if (!ended && callsInside == 0 && borrowed != null) {
      borrowed.mark.check(afterCall);
    }
  }

  private BorrowedConnection begin() throws SQLException {
    try {
      return BorrowedConnection.from(
          source.application,
          fresh ->
              new TimeLimit(
                  source.sessionLimits, source.dialect.get(), remainingNanos, startNanos, fresh));
    } catch (SQLException | RuntimeException e) {
      doom("the handler could not get a database connection");
      throw e instanceof SQLException sql ? sql : new SQLException(e);
    }
  }

  /** Cutting a connection rolls its transaction back too. */
  private void giveBack(BorrowedConnection open) {
    if (demoted || wasEndedByHandler() || open.copy.isUnfinished()) {
      open.discard();
      return;
    }
    try {
      open.giveBack(source.databaseTimeout);
    } catch (SQLException | RuntimeException e) {
      doom("the handler's database connection was lost");
      open.discard();
    }
  }

  private synchronized @Nullable String brokenBy() {
    return wasEndedByHandler() ? TransactionMark.ENDED : broken;
  }

  private synchronized void requireAlive() throws SQLException {
    if (ended) {
      throw over();
    }
  }

  private static SQLException over() {
    return new SQLException("the attempt that owned this connection has ended", INVALID_STATE);
  }
}
