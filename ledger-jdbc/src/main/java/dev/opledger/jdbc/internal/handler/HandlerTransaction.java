package dev.opledger.jdbc.internal.handler;

import dev.opledger.internal.model.TransactionEnd;
import dev.opledger.internal.model.TransactionEnd.Kind;
import dev.opledger.internal.model.TransactionUse;
import dev.opledger.internal.model.Transition;
import dev.opledger.internal.store.Transaction;
import dev.opledger.internal.store.TransactionResult;
import dev.opledger.jdbc.internal.connection.CommitFailureClassifier;
import dev.opledger.jdbc.internal.connection.CommitFailureClassifier.Phase;
import dev.opledger.jdbc.internal.connection.Failures;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReentrantLock;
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
 *
 * <p>A framework may hold its handle on the connection past the commit, and then reset what it had
 * set, such as a tenant's schema. So while a handle is open, the thread that ended the transaction
 * can use the connection as it would with no ledger, until {@link #close}.
 */
final class HandlerTransaction implements Transaction {
  static final String INVALID_STATE = "25000";

  private static final String NO_CONNECTION = "the handler could not get a database connection";
  private static final Logger log = LoggerFactory.getLogger(HandlerTransaction.class);

  private final TransactionalDataSource source;
  private final LongSupplier remainingNanos;
  private final long startNanos = System.nanoTime();

  /**
   * Held while borrowing, which can be slow and must not hold up {@link #abort}. It is not a
   * monitor, since virtual threads that wait in one can keep a connection's holder from running.
   */
  private final Lock borrowing = new ReentrantLock();

  private @Nullable BorrowedConnection borrowed;
  private int callsInside;
  private final List<Handle> handles = new ArrayList<>();
  private @Nullable Thread endingThread;
  private boolean ended;
  private @Nullable String broken;
  private volatile @Nullable TransactionMark mark;
  private volatile boolean demoted;
  private TransactionUse use = TransactionUse.UNUSED;

  HandlerTransaction(TransactionalDataSource source, LongSupplier remainingNanos) {
    this.source = source;
    this.remainingNanos = remainingNanos;
  }

  boolean belongsTo(TransactionalDataSource other) {
    return source.equals(other);
  }

  /** The attempt's connection, borrowed on first use. */
  BorrowedConnection borrow() throws SQLException {
    borrowing.lock();
    try {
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
      if (restore(fresh)) {
        fresh.close();
      }
      throw over();
    } finally {
      borrowing.unlock();
    }
  }

  synchronized Handle openHandle(boolean awaited) throws SQLException {
    requireAlive();
    Handle handle = new Handle(Thread.currentThread(), awaited, new CompletableFuture<>());
    handles.add(handle);
    return handle;
  }

  void closeHandle(Handle handle) {
    boolean wasLast;
    synchronized (this) {
      wasLast = handles.remove(handle) && handles.isEmpty();
    }
    handle.closed().complete(true);
    if (wasLast) {
      close();
    }
  }

  /** Whether the transaction is over, and this thread has its connection as an ordinary one. */
  synchronized boolean isKeptForThisThread() {
    return endingThread == Thread.currentThread();
  }

  @Override
  public void close() {
    BorrowedConnection kept;
    boolean inOthersHands;
    synchronized (this) {
      Thread ender = endingThread;
      kept = ender == null ? null : borrowed;
      if (kept == null) {
        return;
      }
      inOthersHands = handles.stream().anyMatch(handle -> !handle.opener().equals(ender));
      endingThread = null;
      borrowed = null;
    }
    if (inOthersHands) {
      // That thread may have set something, such as a schema, which it can no longer reset.
      kept.discard();
    } else {
      kept.close();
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
    noteUse(TransactionUse.READ);
    if (open.copy.blocksThisThread()) {
      throw new SQLException("a COPY on this connection is unfinished", INVALID_STATE);
    }
  }

  /** The handler is about to prepare or run this SQL. */
  void inspect(String sql, BorrowedConnection open) throws SQLException {
    if (TransactionControl.isForbidden(sql, open.driver)) {
      throw refuse("SQL such as COMMIT or RESET ALL");
    }
    if (use() != TransactionUse.WRITTEN && TransactionControl.changesRows(sql)) {
      noteUse(TransactionUse.WRITTEN);
    }
  }

  /** The handler takes back all that it has done, and goes on. */
  void startOver(BorrowedConnection open) throws SQLException {
    open.timeLimit.setInNewTransaction(open.connection);
    synchronized (this) {
      use = TransactionUse.READ;
    }
  }

  private synchronized void noteUse(TransactionUse least) {
    if (use.compareTo(least) < 0) {
      use = least;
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
  public TransactionEnd commit(Transition outcome) {
    try {
      borrow();
    } catch (SQLException e) {
      doom(NO_CONNECTION);
      return rollback();
    }
    awaitHandles();
    BorrowedConnection open = shutHandlerOut();
    if (open == null) {
      doom(NO_CONNECTION);
      return ending();
    }
    if (open.copy.isUnfinished()) {
      doom("the handler answered before it had finished a COPY");
    }
    if (ending().kind() != Kind.AS_ASKED) {
      return rollBack(open);
    }
    long sentNanos = System.nanoTime();
    TransactionResult<Boolean> result = sendCommit(open, outcome);
    source.metrics.get().roundTrip("commit", System.nanoTime() - sentNanos);
    Exception failure = result.cause();
    if (failure == null) {
      letGo(open);
      return TransactionEnd.of(result.isAmbiguous() ? Kind.IN_DOUBT : Kind.AS_ASKED);
    }
    observe(failure);
    open.mark.check(failure);
    if (result.isAmbiguous() && !wasEndedByHandler()) {
      log.warn(
          "The commit of operation={} is ambiguous: {}",
          outcome.identity().id(),
          CommitFailures.word(failure));
      open.discard();
      return TransactionEnd.of(Kind.IN_DOUBT);
    }
    doom(CommitFailures.wordRollback(failure, open.driver.getTransactionState()));
    return rollBack(open);
  }

  /** Ends the transaction once no awaited handle is open, or dooms it at the timeout. */
  private void awaitHandles() {
    for (Handle busy = endUnlessAwaited(); busy != null; busy = endUnlessAwaited()) {
      long nanos = remainingNanos.getAsLong();
      if (!busy.closed().copy().completeOnTimeout(false, nanos, TimeUnit.NANOSECONDS).join()) {
        doom("work on another thread still had the attempt's connection at the timeout");
        return;
      }
    }
  }

  private synchronized @Nullable Handle endUnlessAwaited() {
    for (Handle handle : handles) {
      if (handle.awaited()) {
        return handle;
      }
    }
    checkMark(false);
    ended = true;
    return null;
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
  public TransactionEnd rollback() {
    BorrowedConnection open = shutHandlerOut();
    return open == null ? ending() : rollBack(open);
  }

  private TransactionEnd rollBack(BorrowedConnection open) {
    letGo(open);
    return ending();
  }

  @Override
  public TransactionEnd abort() {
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
    return ending();
  }

  @Override
  public synchronized boolean abortIfUnopened() {
    if (ended || borrowed != null) {
      return false;
    }
    ended = true;
    doom(NO_CONNECTION);
    return true;
  }

  @Override
  public synchronized TransactionUse use() {
    return use;
  }

  private boolean wasEndedByHandler() {
    TransactionMark placed = mark;
    return placed != null && placed.hasEscaped();
  }

  /** Returns the connection if there is one and it is ours alone. */
  private @Nullable BorrowedConnection shutHandlerOut() {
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
          (begin, fresh) ->
              new TimeLimit(
                  source.sessionLimits,
                  source.dialect.get(),
                  remainingNanos,
                  startNanos,
                  begin,
                  fresh));
    } catch (SQLException | RuntimeException e) {
      doom(NO_CONNECTION);
      throw e instanceof SQLException sql ? sql : new SQLException(e);
    }
  }

  /** Rolls back what is not committed. The pool gets the connection once no handle is open. */
  private void letGo(BorrowedConnection open) {
    boolean usable = restore(open);
    synchronized (this) {
      borrowed = usable ? open : null;
      endingThread = usable ? Thread.currentThread() : null;
      if (!handles.isEmpty()) {
        return;
      }
    }
    close();
  }

  /** False if the connection had to be cut, which rolls its transaction back too. */
  private boolean restore(BorrowedConnection open) {
    if (!demoted && !wasEndedByHandler() && !open.copy.isUnfinished()) {
      try {
        open.restore(source.databaseTimeout);
        return true;
      } catch (SQLException | RuntimeException e) {
        doom("the handler's database connection was lost");
      }
    }
    open.discard();
    return false;
  }

  /** How a transaction that was not committed has ended. */
  private synchronized TransactionEnd ending() {
    if (wasEndedByHandler()) {
      return TransactionEnd.of(Kind.ENDED_BY_HANDLER);
    }
    return broken == null ? TransactionEnd.of(Kind.AS_ASKED) : TransactionEnd.failed(broken);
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
