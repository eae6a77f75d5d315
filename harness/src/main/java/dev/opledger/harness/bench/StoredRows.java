package dev.opledger.harness.bench;

import static java.util.Objects.requireNonNull;

import dev.opledger.fixtures.TestDatabase;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;

/**
 * Fills a ledger's table by SQL. The columns and indexes come from the catalog and the values from
 * a row that a real call wrote, so the result follows the product's schema.
 */
final class StoredRows {
  /** About how full a B-tree's pages are after inserts in random order. */
  private static final int RANDOM_INSERT_FILLFACTOR = 70;

  private StoredRows() {}

  /**
   * Copies the table's one row under random keys, oldest first. The copies that are kept spread
   * over the last 20 of the 24 hours of retention, so that none expires during a run.
   */
  static void multiply(TestDatabase database, String schema, long kept, long expired) {
    String table = schema + ".operation";
    List<Map<String, String>> indexes =
        database.queryRows(
            """
            SELECT indexrelid::regclass AS name, pg_get_indexdef(indexrelid) AS definition,
              conname, pg_get_constraintdef(c.oid) AS constraint_definition
            FROM pg_index LEFT JOIN pg_constraint c ON conindid = indexrelid
            WHERE indrelid = ?::regclass
            """,
            table);
    for (Map<String, String> index : indexes) {
      database.execute(
          index.get("conname") == null
              ? "DROP INDEX " + index.get("name")
              : "ALTER TABLE %s DROP CONSTRAINT %s".formatted(table, index.get("conname")));
    }
    copy(database, table, expired, 25, 1);
    copy(database, table, kept, 0, 20);
    // Before the indexes, so that building them finds every row's visibility settled.
    database.execute("VACUUM " + table);
    for (Map<String, String> index : indexes) {
      String build =
          index.get("conname") == null
              ? requireNonNull(index.get("definition"))
              : "ALTER TABLE %s ADD CONSTRAINT %s %s WITH (fillfactor = %s)"
                  .formatted(
                      table,
                      index.get("conname"),
                      index.get("constraint_definition"),
                      RANDOM_INSERT_FILLFACTOR);
      database.execute("SET maintenance_work_mem = '1GB'; " + build);
      if (index.get("conname") != null) {
        database.execute("ALTER INDEX %s RESET (fillfactor)".formatted(index.get("name")));
      }
    }
    database.execute("ANALYZE " + table);
  }

  private static void copy(
      TestDatabase database, String table, long rows, int youngestHours, int spanHours) {
    List<Map<String, String>> columns =
        database.queryRows(
            """
            SELECT attname AS name, atttypid::regtype AS type FROM pg_attribute
            WHERE attrelid = ?::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum
            """,
            table);
    database.execute(
        """
        WITH model AS MATERIALIZED (SELECT * FROM %1$s WHERE ctid = (SELECT min(ctid) FROM %1$s))
        INSERT INTO %1$s SELECT %2$s
        FROM model, (
          SELECT n, sha256(int8send(n) || float8send(random())) AS random_hash,
            interval '1 hour' * (%4$s + %5$s * (1 - n::float8 / %3$s)) AS age
          FROM (SELECT generate_series(1::bigint, %3$s) AS n) numbers OFFSET 0) copies
        """
            .formatted(
                table,
                columns.stream().map(StoredRows::valueOf).collect(Collectors.joining(", ")),
                rows,
                youngestHours,
                spanHours));
  }

  private static String valueOf(Map<String, String> column) {
    String name = requireNonNull(column.get("name"));
    String type = requireNonNull(column.get("type"));
    return switch (name) {
      case "key_hash", "request_digest" -> "random_hash";
      case "owner_call" -> "n";
      default -> "model." + name + (type.startsWith("timestamp") ? " - age" : "");
    };
  }
}
