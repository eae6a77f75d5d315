package dev.opledger.jdbc.internal.handler;

import com.zaxxer.hikari.pool.HikariProxyConnection;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.SQLException;
import java.sql.Statement;
import org.postgresql.core.BaseConnection;
import org.postgresql.core.TransactionState;
import org.postgresql.jdbc.AutoSave;
import org.postgresql.jdbc.PgConnection;
import org.postgresql.jdbc.PreferQueryMode;
import org.postgresql.util.PSQLException;

/**
 * Lets a transaction's first statement bring its own BEGIN. The driver sends its BEGIN as a query
 * of its own, and does not wait for the answer. If that query fails, as by a cancel, the statement
 * behind it commits by itself. So none of the handler's SQL may travel with the driver's BEGIN.
 *
 * <p>The driver sends none in autocommit, so that is on for this one statement. Any other SQL that
 * got there first would commit too. So the caller must keep other threads out, and no unknown
 * wrapper may stand before the driver, since it could add SQL of its own, as for a tenant.
 */
final class OwnBegin {
  private static final String FAILING_SQL =
      "SELECT 'the first statement of this transaction failed'::boolean";

  private final BaseConnection driver;
  private final boolean isUnwrapped;

  OwnBegin(Connection lent, BaseConnection driver) throws SQLException {
    Connection behindPool =
        lent instanceof HikariProxyConnection ? lent.unwrap(Connection.class) : lent;
    this.driver = driver;
    this.isUnwrapped = behindPool.getClass() == PgConnection.class;
  }

  /**
   * In the simple mode every statement is a query of its own. And the driver's BEGIN must stay
   * where it comes with a savepoint or READ ONLY.
   */
  boolean isPossible() throws SQLException {
    return isUnwrapped
        && isIdle()
        && driver.getPreferQueryMode() != PreferQueryMode.SIMPLE
        && driver.getAutosave() == AutoSave.NEVER
        && !driver.isReadOnly();
  }

  /** Runs a statement that starts with BEGIN, once {@link #isPossible} has said so. */
  void execute(PreparedStatement statement) throws SQLException {
    try {
      executeInAutocommit(statement);
    } catch (PSQLException e) {
      if (e.getServerErrorMessage() != null && isIdle()) {
        beginAndFail();
      }
      throw e;
    }
  }

  private void executeInAutocommit(PreparedStatement statement) throws SQLException {
    driver.setAutoCommit(true);
    try {
      statement.execute();
    } finally {
      if (!driver.isClosed()) {
        driver.setAutoCommit(false);
      }
    }
  }

  /**
   * The server can refuse before BEGIN has run, as when the driver has it describe the statement
   * first. A handler that goes on must find its transaction failed all the same.
   */
  private void beginAndFail() {
    try (Statement statement = driver.createStatement()) {
      statement.execute(FAILING_SQL);
    } catch (SQLException expected) {
      // The handler gets its own statement's error.
    }
  }

  boolean isIdle() {
    return driver.getTransactionState() == TransactionState.IDLE;
  }
}
