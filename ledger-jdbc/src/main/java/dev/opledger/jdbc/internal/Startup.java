package dev.opledger.jdbc.internal;

import dev.opledger.LedgerException;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.Objects;
import java.util.Properties;
import java.util.Set;
import java.util.concurrent.ThreadLocalRandom;
import javax.sql.DataSource;
import org.jspecify.annotations.Nullable;
import org.postgresql.Driver;

/** What is checked once, before a ledger takes calls. Each failure is worded as one clear line. */
final class Startup {
  private static final int MIGRATION_TIMEOUT_MILLIS = 600_000;

  private Startup() {}

  /** Returns the server's major version. */
  static int check(
      String url,
      Properties properties,
      Schema schema,
      boolean migrate,
      @Nullable DataSource transactions) {
    if (Driver.parseURL(url, null) == null) {
      throw new LedgerException(
          "the database URL is not of the form jdbc:postgresql://host:port/database", null);
    }
    String step = "connect to the database";
    try (Connection connection = Objects.requireNonNull(new Driver().connect(url, properties))) {
      requireUnicode(connection);
      if (transactions != null) {
        step = "use the data source for transactions";
        requireOneDatabase(connection, transactions);
      }
      step = "prepare schema " + schema.name();
      connection.setNetworkTimeout(Runnable::run, MIGRATION_TIMEOUT_MILLIS);
      schema.prepare(connection, migrate);
      return connection.getMetaData().getDatabaseMajorVersion();
    } catch (SQLException e) {
      throw new LedgerException("cannot " + step + ": " + Database.describe(e), e);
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
  private static void requireOneDatabase(Connection own, DataSource transactions)
      throws SQLException {
    long lock = ThreadLocalRandom.current().nextLong();
    own.setAutoCommit(false);
    try (Connection theirs = transactions.getConnection()) {
      boolean shared = tryLock(own, lock) && !tryLock(theirs, lock);
      if (!theirs.getAutoCommit()) {
        theirs.rollback();
      }
      if (!shared) {
        throw new LedgerException(
            "the ledger's URL and the data source for transactions reach different databases",
            null);
      }
    }
    own.rollback();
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
