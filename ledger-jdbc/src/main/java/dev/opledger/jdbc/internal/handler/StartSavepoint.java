package dev.opledger.jdbc.internal.handler;

import java.sql.SQLException;
import java.sql.Savepoint;

/**
 * A savepoint that was asked for before the transaction had begun. The server is not told of it, so
 * it costs no round trip. A rollback to it begins a new transaction, with a new snapshot.
 */
final class StartSavepoint implements Savepoint {
  @Override
  public int getSavepointId() {
    return -1;
  }

  @Override
  public String getSavepointName() throws SQLException {
    throw new SQLException("the savepoint has no name");
  }
}
