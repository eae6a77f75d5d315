package dev.opledger.harness.shop;

import dev.opledger.fixtures.TestDatabase;
import java.sql.Connection;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;

/**
 * While it is shut, holds some of the shop's transactions, so that a fault is sure to meet calls at
 * their worst moments: after the order is written, and inside COMMIT with the success stored.
 */
final class Gate implements AutoCloseable {
  /** Of any run of this many orders, one is held after its write and two inside COMMIT. */
  private static final int PERIOD = 8;

  private static final int IN_HANDLER = 7001;
  private static final int IN_COMMIT = 7002;

  private final Connection connection;

  /** Shuts the gate. */
  Gate(TestDatabase database) throws SQLException {
    connection = database.connect();
    try (Statement statement = connection.createStatement()) {
      // In the order in which a transaction takes them.
      statement.execute("SELECT pg_advisory_lock(" + IN_HANDLER + ")");
      statement.execute("SELECT pg_advisory_lock(" + IN_COMMIT + ")");
    }
  }

  static void install(TestDatabase database) {
    database.execute(
        """
        CREATE FUNCTION pass_gate() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN
          PERFORM pg_advisory_xact_lock_shared(TG_ARGV[0]::bigint);
          RETURN NULL;
        END
        $$;
        CREATE TRIGGER in_handler AFTER INSERT ON orders FOR EACH ROW
          WHEN (NEW.id % {period} = 0) EXECUTE FUNCTION pass_gate({handler});
        CREATE CONSTRAINT TRIGGER in_commit AFTER INSERT ON orders
          DEFERRABLE INITIALLY DEFERRED FOR EACH ROW
          WHEN (NEW.id % {period} > {period} - 3) EXECUTE FUNCTION pass_gate({commit});
        """
            .replace("{period}", "" + PERIOD)
            .replace("{handler}", "" + IN_HANDLER)
            .replace("{commit}", "" + IN_COMMIT));
  }

  /** How many transactions it holds inside COMMIT. */
  long heldInCommit() throws SQLException {
    try (Statement statement = connection.createStatement();
        ResultSet row =
            statement.executeQuery(
                "SELECT count(*) FROM pg_locks"
                    + " WHERE locktype = 'advisory' AND NOT granted AND objid = "
                    + IN_COMMIT)) {
      row.next();
      return row.getLong(1);
    }
  }

  @Override
  public void close() throws SQLException {
    connection.close();
  }
}
