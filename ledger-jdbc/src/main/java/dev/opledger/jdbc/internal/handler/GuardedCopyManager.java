package dev.opledger.jdbc.internal.handler;

import java.sql.SQLException;
import org.jspecify.annotations.Nullable;
import org.postgresql.copy.CopyDual;
import org.postgresql.copy.CopyIn;
import org.postgresql.copy.CopyManager;
import org.postgresql.copy.CopyOperation;
import org.postgresql.copy.CopyOut;
import org.postgresql.util.PSQLState;

/** The driver's COPY API behind the guard. All its other methods go through these three. */
final class GuardedCopyManager extends CopyManager {
  private interface Start<T> {
    @Nullable T run(String sql) throws SQLException;
  }

  private final HandlerTransaction transaction;
  private final BorrowedConnection borrowed;

  GuardedCopyManager(HandlerTransaction transaction, BorrowedConnection borrowed)
      throws SQLException {
    super(borrowed.driver);
    this.transaction = transaction;
    this.borrowed = borrowed;
  }

  @Override
  public CopyIn copyIn(String sql) throws SQLException {
    return start(CopyIn.class, sql, super::copyIn);
  }

  @Override
  public CopyOut copyOut(String sql) throws SQLException {
    return start(CopyOut.class, sql, super::copyOut);
  }

  @Override
  public CopyDual copyDual(String sql) throws SQLException {
    return start(CopyDual.class, sql, super::copyDual);
  }

  private <T extends CopyOperation> T start(Class<T> type, String sql, Start<T> start)
      throws SQLException {
    transaction.enter();
    try {
      transaction.inspect(sql, borrowed);
      transaction.beforeStatement(borrowed);
      T operation = start.run(sql);
      if (operation == null) {
        throw new SQLException("the statement is not a COPY from STDIN or to STDOUT");
      }
      borrowed.copy.started(operation);
      return ConnectionGuard.onCopy(type, operation, transaction, borrowed);
    } catch (SQLException e) {
      if (PSQLState.WRONG_OBJECT_TYPE.getState().equals(e.getSQLState())) {
        // It may have been a COPY in the other direction, which the driver has cancelled.
        borrowed.copy.leftUnread();
      }
      transaction.observe(e);
      throw e;
    } finally {
      transaction.exit();
    }
  }
}
