package dev.opledger.jdbc.internal.schema;

import dev.opledger.LedgerException;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** What a start checks of the database around the ledger's tables. */
final class Safeguards {
  private static final Logger log = LoggerFactory.getLogger(Safeguards.class);

  /** Those that have the ledger's tables, or would take them in when they are created. */
  private static final String PUBLICATIONS =
      """
      SELECT string_agg(quote_ident(pubname), ', ' ORDER BY pubname) FROM pg_publication p
      WHERE puballtables
        OR pubname IN (SELECT pubname FROM pg_publication_tables
          WHERE schemaname = ? AND tablename = 'operation')
      """;

  /** Since PostgreSQL 15. */
  private static final String OR_OF_THE_SCHEMA =
      """
      OR p.oid IN (SELECT pnpubid FROM pg_publication_namespace
        WHERE pnnspid = to_regnamespace('${schema}'))
      """;

  /** Has one row if PUBLIC may execute any of these functions, and otherwise none. */
  private static final String PUBLIC_MAY_COMPLETE =
      """
      SELECT bool_and(pg_has_role(proowner, 'USAGE')) AS owns,
        string_agg(format('${schema}.%I(%s)', proname, oidvectortypes(proargtypes)), ', '
          ORDER BY proname) AS functions
      FROM pg_proc
      WHERE pronamespace = to_regnamespace('${schema}')
        AND proname IN ('complete', 'complete_http', 'store_completion')
        AND has_function_privilege('public', oid, 'EXECUTE')
      HAVING count(*) > 0
      """;

  private Safeguards() {}

  /**
   * A subscriber stops, for all tables, at the first change to a table or column that it lacks.
   *
   * @param command prints the SQL that is to be applied
   */
  static void requireUnpublished(Connection connection, Schema schema, String command)
      throws SQLException {
    boolean hasSchemaPublications = connection.getMetaData().getDatabaseMajorVersion() >= 15;
    String sql = PUBLICATIONS + (hasSchemaPublications ? schema.qualify(OR_OF_THE_SCHEMA) : "");
    try (PreparedStatement statement = connection.prepareStatement(sql)) {
      statement.setString(1, schema.name());
      try (ResultSet row = statement.executeQuery()) {
        if (row.next() && row.getString(1) != null) {
          throw new LedgerException(
              ("the publication %s covers schema %s, so creating or changing its tables here would stop every subscriber;"
                      + " apply what `%s` prints to each subscriber first, and then to this database")
                  .formatted(row.getString(1), schema.name(), command),
              null);
        }
      }
    }
  }

  /** A restore without privileges gives every role the right to store an attempt's success. */
  static void takeCompleteFromPublic(Statement statement, Schema schema, boolean migrate)
      throws SQLException {
    boolean owns;
    String functions;
    try (ResultSet row = statement.executeQuery(schema.qualify(PUBLIC_MAY_COMPLETE))) {
      if (!row.next()) {
        return;
      }
      owns = row.getBoolean("owns");
      functions = row.getString("functions");
    }
    String revoke = "REVOKE ALL ON FUNCTION " + functions + " FROM PUBLIC";
    String grant = "grant EXECUTE on complete or complete_http to each upstream's role";
    if (!migrate || !owns) {
      throw new LedgerException(
          "every role may execute %s, as after pg_restore --no-acl; have the owner run `%s`, and %s"
              .formatted(functions, revoke, grant),
          null);
    }
    statement.execute(revoke);
    log.warn("Revoked the right of PUBLIC to execute {}; {}", functions, grant);
  }
}
