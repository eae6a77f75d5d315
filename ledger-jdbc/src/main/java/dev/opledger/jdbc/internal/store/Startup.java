package dev.opledger.jdbc.internal.store;

import dev.opledger.LedgerException;
import dev.opledger.jdbc.internal.connection.Failures;
import dev.opledger.jdbc.internal.connection.OwnConnections;
import dev.opledger.jdbc.internal.handler.PoolRights;
import dev.opledger.jdbc.internal.handler.SessionLimits;
import dev.opledger.jdbc.internal.schema.Schema;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.Set;
import java.util.concurrent.ThreadLocalRandom;
import javax.sql.DataSource;
import org.jspecify.annotations.Nullable;

/** What is checked once, before a ledger takes calls. Each failure is worded as one clear line. */
final class Startup {
  private static final int MIGRATION_TIMEOUT_MILLIS = 600_000;

  /**
   * What was learnt of the server.
   *
   * @param sessionLimits null if there is no data source for transactions
   */
  record Server(int majorVersion, @Nullable SessionLimits sessionLimits) {}

  private Startup() {}

  static Server check(
      OwnConnections connections,
      Schema schema,
      boolean migrate,
      @Nullable DataSource transactions) {

    String step = "connect to the database";
    try (Connection connection = connections.getConnection()) {
      requireUnicode(connection);
      step = "use schema " + schema.name() + " on Citus";
      connection.setNetworkTimeout(Runnable::run, MIGRATION_TIMEOUT_MILLIS);
      schema.checkCitus(connection);
      SessionLimits limits = null;
      if (transactions != null) {
        step = "use the data source for transactions";
        limits = inspect(connection, transactions);
      }
      step = "prepare schema " + schema.name();
      schema.prepare(connection, migrate);
      if (transactions != null) {
        step = "check the rights of the data source for transactions";
        PoolRights.require(transactions, schema);
      }
      return new Server(connection.getMetaData().getDatabaseMajorVersion(), limits);
    } catch (SQLException e) {
      throw new LedgerException("cannot " + step + ": " + Failures.describe(e), e);
    }
  }

  /** In another encoding some outcome reference could never be stored. */
  private static void requireUnicode(Connection connection) throws SQLException {
    try (Statement statement = connection.createStatement();
        ResultSet row = statement.executeQuery("SHOW server_encoding")) {
      row.next();
      if (!Set.of("UTF8", "SQL_ASCII").contains(row.getString(1))) {
        throw new LedgerException(
            "the database's encoding is " + row.getString(1) + ", but the ledger needs UTF8", null);
      }
    }
  }

  /** Only the same database on the same server, not a copy or a standby, shares advisory locks. */
  private static SessionLimits inspect(Connection own, DataSource transactions)
      throws SQLException {
    long lock = ThreadLocalRandom.current().nextLong();
    own.setAutoCommit(false);
    SessionLimits limits;
    try (Connection theirs = transactions.getConnection()) {
      boolean shared = tryLock(own, lock) && !tryLock(theirs, lock);
      limits = SessionLimits.of(theirs);
      if (!theirs.getAutoCommit()) {
        theirs.rollback();
      }
      if (!shared) {
        throw new LedgerException(
            "the ledger's own connections and the data source for transactions reach different databases",
            null);
      }
    }
    own.rollback();
    return limits;
  }

  private static boolean tryLock(Connection connection, long lock) throws SQLException {
    try (PreparedStatement statement =
        connection.prepareStatement("SELECT pg_try_advisory_xact_lock(?)")) {
      statement.setLong(1, lock);
      try (ResultSet row = statement.executeQuery()) {
        return row.next() && row.getBoolean(1);
      }
    }
  }
}
