package dev.opledger.it.format;

import dev.opledger.fixtures.TestDatabase;
import java.sql.Connection;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;

/** Holds a snapshot and a read lock on each of the ledger's tables, as a running backup does. */
final class LongReader implements AutoCloseable {
  private final Connection connection;

  LongReader(TestDatabase database) throws SQLException {
    connection = database.connect();
    connection.setAutoCommit(false);
    connection.setTransactionIsolation(Connection.TRANSACTION_REPEATABLE_READ);
    try (Statement statement = connection.createStatement()) {
      for (String table :
          database.queryStrings("SELECT tablename FROM pg_tables WHERE schemaname = 'opledger'")) {
        statement.execute("SELECT count(*) FROM opledger." + table);
      }
    }
  }

  /** Whether another session is waiting for this reader to finish. */
  boolean blocksAnotherSession() throws SQLException {
    try (Statement statement = connection.createStatement();
        ResultSet waiting =
            statement.executeQuery(
                """
                SELECT FROM pg_locks
                WHERE NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid))
                """)) {
      return waiting.next();
    }
  }

  @Override
  public void close() throws SQLException {
    connection.close();
  }
}
