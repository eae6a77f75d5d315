package dev.opledger.jdbc.internal.schema;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.util.Objects;

/**
 * Puts together the SQL that creates, upgrades and distributes the tables, with {@code ${schema}}
 * for the schema's name.
 *
 * <p>{@code tables.sql} and {@code functions.sql} are today's format. An older one gets {@code
 * to-format-N.sql} for each version that it lacks, and then today's functions.
 */
final class Scripts {
  static final int VERSION = 2;

  static final String TAKE_TURN = "pg_advisory_xact_lock(" + 0x6f706c6564676572L + ")"; // opledger

  /** A distributed ledger in format 1 has a second row, with a higher number that is no version. */
  static final String STORED_VERSION = "SELECT min(version) FROM ${schema}.schema_version";

  private Scripts() {}

  /** Creates the tables in a schema that exists. */
  static String create() {
    return read("tables.sql") + "\n" + read("functions.sql");
  }

  static String upgrade() {
    StringBuilder migrations = new StringBuilder();
    for (int version = 2; version <= VERSION; version++) {
      migrations
          .append("      IF stored < " + version + " THEN\n")
          .append(read("to-format-" + version + ".sql").indent(8))
          .append("      END IF;\n");
    }
    return read("upgrade.sql")
        .replace("${take turn}", TAKE_TURN)
        .replace("${stored version}", STORED_VERSION)
        .replace("${migrations}", migrations)
        .replace("${functions}", read("functions.sql"));
  }

  /** Creates the tables unless they exist. */
  static String createIfMissing(String create) {
    return """
        DO $create$ BEGIN
          IF to_regclass('${schema}.schema_version') IS NULL THEN EXECUTE $tables$
        %s  $tables$; END IF;
        END $create$;
        """
        .formatted(create);
  }

  static String distribute() {
    return read("citus.sql").replace("${check}", checkCitus());
  }

  /** A PL/pgSQL block, for a database that has the extension. */
  static String checkCitus() {
    return read("citus-check.sql");
  }

  private static String read(String file) {
    try (InputStream in = Scripts.class.getResourceAsStream("/dev/opledger/jdbc/" + file)) {
      return new String(Objects.requireNonNull(in, file).readAllBytes(), UTF_8)
          .replace("${version}", Integer.toString(VERSION));
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }
}
