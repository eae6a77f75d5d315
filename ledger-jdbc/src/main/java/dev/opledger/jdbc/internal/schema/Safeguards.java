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

  private static final String PUBLIC_MAY_COMPLETE =
      """
      SELECT pg_has_role(proowner, 'USAGE') FROM pg_proc
      WHERE pronamespace = to_regnamespace('${schema}') AND proname = 'complete'
        AND has_function_privilege('public', oid, 'EXECUTE')
      """;

  private static final String REVOKE =
      "REVOKE ALL ON FUNCTION ${schema}.complete(text, bytea) FROM PUBLIC";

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
    try (ResultSet row = statement.executeQuery(schema.qualify(PUBLIC_MAY_COMPLETE))) {
      if (!row.next()) {
        return;
      }
      owns = row.getBoolean(1);
    }
    String grant = "grant EXECUTE on it to each upstream's role";
    if (!migrate || !owns) {
      throw new LedgerException(
          "every role may execute %s.complete, as after pg_restore --no-acl; have its owner run `%s`, and %s"
              .formatted(schema.name(), schema.qualify(REVOKE), grant),
          null);
    }
    statement.execute(schema.qualify(REVOKE));
    log.warn("Revoked the right of PUBLIC to execute {}.complete; {}", schema.name(), grant);
  }
}
