package dev.opledger.it.format;

import dev.opledger.fixtures.TestCitus;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Unchecked;
import java.nio.file.Files;
import java.nio.file.Path;

/** A ledger that a release wrote with {@link FormatDump}. It has a row in every state. */
enum Dump {
  FORMAT_1("format-1"),
  FORMAT_1_R2("format-1-r2");

  /** Every column, index, constraint, trigger and function of the ledger's, and its version. */
  static final String DEFINITIONS =
      """
      SELECT concat_ws(' ', table_name, ordinal_position, column_name, udt_name, collation_name,
        is_nullable, column_default)
      FROM information_schema.columns WHERE table_schema = 'opledger'
      UNION SELECT indexdef FROM pg_indexes WHERE schemaname = 'opledger'
      UNION SELECT concat(relname, reloptions) FROM pg_class
        WHERE relnamespace = 'opledger'::regnamespace
      UNION SELECT pg_get_triggerdef(oid) FROM pg_trigger WHERE NOT tgisinternal
      UNION SELECT pg_get_constraintdef(oid) FROM pg_constraint
        WHERE connamespace = 'opledger'::regnamespace
      UNION SELECT concat(pg_get_functiondef(oid), proacl) FROM pg_proc
        WHERE pronamespace = 'opledger'::regnamespace
      UNION SELECT (to_jsonb(v) - 'apply_time')::text FROM opledger.schema_version v
      ORDER BY 1
      """;

  /** Every value that is stored, less the nulls that a new column adds. */
  static final String ROWS =
      """
      SELECT jsonb_strip_nulls(to_jsonb(o))::text FROM opledger.operation o
      UNION ALL SELECT jsonb_strip_nulls(to_jsonb(e))::text FROM opledger.event e
      ORDER BY 1
      """;

  private final String name;

  Dump(String name) {
    this.name = name;
  }

  void load(TestDatabase database) {
    database.execute(read(name));
    // The dump's instance is long dead, whatever this machine's clock says.
    database.execute("UPDATE opledger.lease SET expire_time = 'epoch'");
  }

  /** Loads it, and moves it to the workers of Citus with the script that its release printed. */
  void loadDistributed(TestDatabase database) {
    load(database);
    TestCitus.psql(database, read(name + "-distribute"));
  }

  private static String read(String file) {
    return Unchecked.get(() -> Files.readString(Path.of("dumps", file + ".sql")));
  }
}
