package dev.opledger.jdbc.internal.schema;

import dev.opledger.LedgerException;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.SQLWarning;
import java.sql.Statement;
import java.util.Locale;
import java.util.regex.Pattern;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** The PostgreSQL schema that holds the ledger's tables, and its migrations. */
public record Schema(String name) {
  private static final Logger log = LoggerFactory.getLogger(Schema.class);
  private static final Pattern NAME = Pattern.compile("[a-z_][a-z0-9_]{0,62}");
  private static final String INSUFFICIENT_PRIVILEGE = "42501";
  private static final String CREATE_SCHEMA = "CREATE SCHEMA IF NOT EXISTS ${schema};\n\n";

  /** The name is all that is ever spliced into SQL, so it must be a plain identifier. */
  public Schema {
    name = name.toLowerCase(Locale.ROOT);
    if (!NAME.matcher(name).matches()) {
      throw new IllegalArgumentException(
          "a schema name is a letter or underscore, then up to 62 letters, digits or underscores");
    }
  }

  public String qualify(String sql) {
    return sql.replace("${schema}", '"' + name + '"');
  }

  /** The script that takes an empty database to the current format. */
  public String ddl() {
    return qualify(CREATE_SCHEMA + Scripts.create());
  }

  /** The script that takes the tables of any earlier release to the current format. */
  public String upgradeDdl() {
    return qualify(Scripts.upgrade());
  }

  /** The script that takes any ledger, or an empty database, to tables that Citus distributes. */
  public String citusDdl() {
    return String.join(
        "\n",
        qualify(Scripts.createIfMissing(CREATE_SCHEMA + Scripts.create())),
        upgradeDdl(),
        qualify(Scripts.distribute()));
  }

  /** Throws if the database has Citus, and is set up so that a promise could not be kept. */
  public void checkCitus(Connection connection) throws SQLException {
    try (Statement statement = connection.createStatement()) {
      statement.execute(
          "DO $check$ BEGIN IF EXISTS (SELECT FROM pg_extension WHERE extname = 'citus') THEN\n"
              + qualify(Scripts.checkCitus())
              + "END IF; END $check$");
      for (SQLWarning one = statement.getWarnings(); one != null; one = one.getNextWarning()) {
        log.warn("{}", one.getMessage());
      }
    }
  }

  /**
   * Checks the stored format and, if allowed, brings it up to date. Instances that start together
   * take turns, and all changes commit together or not at all.
   */
  public void prepare(Connection connection, boolean migrate) throws SQLException {
    connection.setAutoCommit(false);
    try (Statement statement = connection.createStatement()) {
      // The version must be read afresh once the lock is ours.
      statement.execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED");
      statement.execute("SELECT " + Scripts.TAKE_TURN);
      int stored = storedVersion(connection, statement);
      if (stored > Scripts.VERSION) {
        throw new LedgerException(
            "schema %s has format version %s, newer than the %s that this opledger knows; upgrade it"
                .formatted(name, stored, Scripts.VERSION),
            null);
      }
      if (stored == 0) {
        create(connection, statement, migrate);
      } else if (stored == Scripts.VERSION) {
        Safeguards.takeCompleteFromPublic(statement, this, migrate);
      }
      connection.commit();
      if (stored > 0 && stored < Scripts.VERSION) {
        upgrade(statement, stored, migrate);
      }
    }
    connection.setAutoCommit(true);
  }

  private void create(Connection connection, Statement statement, boolean migrate)
      throws SQLException {
    if (!migrate) {
      throw new LedgerException(
          "schema %s has format version 0, but %s is needed".formatted(name, Scripts.VERSION)
              + "; apply what `opledger schema --schema %s` prints".formatted(name),
          null);
    }
    Safeguards.requireUnpublished(connection, this, "opledger schema --schema " + name);
    // CREATE SCHEMA IF NOT EXISTS needs a right on the database even when the schema exists.
    boolean exists = exists(connection, "SELECT FROM pg_namespace WHERE nspname = ?");
    statement.execute(exists ? qualify(Scripts.create()) : ddl());
  }

  private void upgrade(Statement statement, int stored, boolean migrate) throws SQLException {
    String behind =
        "schema %s has format version %s, but %s is needed"
            .formatted(name, stored, Scripts.VERSION);
    String command = "opledger schema --upgrade --schema " + name;
    String advice = "have its owner apply what `" + command + "` prints";
    if (!migrate) {
      throw new LedgerException(behind + "; " + advice, null);
    }
    Safeguards.requireUnpublished(statement.getConnection(), this, command);
    statement.getConnection().commit();
    log.info(
        "Upgrading schema {} from format {} to {}; this waits for backups and long transactions",
        name,
        stored,
        Scripts.VERSION);
    try {
      // The COMMIT goes with it: if this process froze before sending one, every call would stop.
      statement.execute(
          "SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SET LOCAL statement_timeout = 0;\n"
              + upgradeDdl()
              + "COMMIT");
    } catch (SQLException e) {
      if (INSUFFICIENT_PRIVILEGE.equals(e.getSQLState())) {
        throw new LedgerException(behind + ", and this role may not change it; " + advice, e);
      }
      throw e;
    }
  }

  /** Zero if there are no tables. */
  private int storedVersion(Connection connection, Statement statement) throws SQLException {
    if (!exists(
        connection,
        "SELECT FROM pg_tables WHERE schemaname = ? AND tablename = 'schema_version'")) {
      return 0;
    }
    try (ResultSet row = statement.executeQuery(qualify(Scripts.STORED_VERSION))) {
      row.next();
      return row.getInt(1);
    }
  }

  private boolean exists(Connection connection, String query) throws SQLException {
    try (PreparedStatement statement = connection.prepareStatement(query)) {
      statement.setString(1, name);
      try (ResultSet rows = statement.executeQuery()) {
        return rows.next();
      }
    }
  }
}
