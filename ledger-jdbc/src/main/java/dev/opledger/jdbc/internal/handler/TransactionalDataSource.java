package dev.opledger.jdbc.internal.handler;

import dev.opledger.Attempt;
import dev.opledger.internal.call.OwnedAttempt;
import dev.opledger.internal.concurrent.CurrentAttempt;
import dev.opledger.internal.report.Metrics;
import dev.opledger.internal.store.Transaction;
import dev.opledger.jdbc.internal.connection.Committer;
import dev.opledger.jdbc.internal.connection.Dialect;
import dev.opledger.jdbc.internal.connection.SimpleSource;
import dev.opledger.jdbc.internal.schema.Schema;
import java.sql.Connection;
import java.sql.SQLException;
import java.sql.SQLFeatureNotSupportedException;
import java.time.Duration;
import java.util.function.LongSupplier;
import java.util.function.Supplier;
import javax.sql.DataSource;
import org.jspecify.annotations.Nullable;

/** Hands out the one connection of the {@code TRANSACTIONAL} attempt bound to the thread. */
public final class TransactionalDataSource extends SimpleSource {
  private static final String OUTCOME = "SELECT ${schema}.commit_attempt(?, ?, ?, ?, ?, ?, ?, ?)";

  final DataSource application;
  final String commitSql;
  final String markedCommitSql;
  final Duration databaseTimeout;
  final Supplier<Metrics> metrics;
  final SessionLimits sessionLimits;
  final Supplier<Dialect> dialect;
  final Committer committer;
  private final DataSource orApplication = new RoutingDataSource(this);

  public TransactionalDataSource(
      DataSource application,
      Schema schema,
      SessionLimits sessionLimits,
      Supplier<Dialect> dialect,
      Committer committer,
      Duration databaseTimeout,
      Supplier<Metrics> metrics) {
    this.application = application;
    this.commitSql = schema.qualify(OUTCOME + ";COMMIT");
    this.markedCommitSql =
        schema.qualify(OUTCOME + " WHERE " + TransactionMark.CONDITION + ";COMMIT");
    this.sessionLimits = sessionLimits;
    this.dialect = dialect;
    this.committer = committer;
    this.databaseTimeout = databaseTimeout;
    this.metrics = metrics;
  }

  public Transaction newTransaction(LongSupplier remainingNanos) {
    return new HandlerTransaction(this, remainingNanos);
  }

  /**
   * A data source that is this one on a thread bound to one of this ledger's {@code TRANSACTIONAL}
   * attempts, unless that has committed, and the application's pool on any other.
   */
  public DataSource orApplication() {
    return orApplication;
  }

  /**
   * The attempt's connection, or null if the pool is to be asked. Work that outlives a commit goes
   * on as any other. Work that outlives a rollback must not, since a retry would repeat its writes.
   */
  @Nullable Connection getConnectionUnlessCommitted() throws SQLException {
    if (boundTransaction() == null) {
      return null;
    }
    try {
      return getConnection();
    } catch (SQLException e) {
      if (CurrentAttempt.get() instanceof OwnedAttempt attempt && attempt.hasCommitted()) {
        return null;
      }
      throw e;
    }
  }

  boolean isInUncommittedAttempt() {
    return boundTransaction() != null
        && CurrentAttempt.get() instanceof OwnedAttempt attempt
        && !attempt.hasCommitted();
  }

  private @Nullable HandlerTransaction boundTransaction() {
    return CurrentAttempt.get() instanceof OwnedAttempt attempt
            && attempt.transaction() instanceof HandlerTransaction transaction
            && transaction.belongsTo(this)
        ? transaction
        : null;
  }

  @Override
  public Connection getConnection() throws SQLException {
    HandlerTransaction transaction = boundTransaction();
    if (transaction != null) {
      return ConnectionGuard.handleOn(
          transaction, !CurrentAttempt.isBoundToThread(Attempt.current()));
    }
    throw new SQLException(
        "no TRANSACTIONAL attempt is bound to this thread: register the method as transactional,"
            + " and use gRPC's Context or Attempt.wrap for work on other threads",
        HandlerTransaction.INVALID_STATE);
  }

  @Override
  public Connection getConnection(String user, String password) throws SQLException {
    throw new SQLFeatureNotSupportedException("an attempt has one connection, with one user");
  }
}
