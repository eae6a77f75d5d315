package dev.opledger.server.options;

import dev.opledger.jdbc.PostgresLedger;
import java.time.Duration;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Option;

/** The settings of {@link PostgresLedger.Builder} as flags. */
@SuppressWarnings("NullAway.Init") // picocli sets the fields that have a default.
public final class LedgerOptions {
  enum SchemaMode {
    MIGRATE,
    CHECK
  }

  @Mixin SchemaOption schema;

  @Option(
      names = "--schema-mode",
      paramLabel = "migrate|check",
      defaultValue = "migrate",
      description =
          "Whether to create and upgrade the tables, or only check them,"
              + " which needs no DDL rights.")
  SchemaMode schemaMode;

  @Option(
      names = "--lease",
      paramLabel = "DURATION",
      defaultValue = "10s",
      description = "How long a silent instance keeps its attempts.")
  Duration lease;

  @Option(
      names = "--timeout",
      paramLabel = "DURATION",
      defaultValue = "60s",
      description = "How long an attempt may run, counted from its claim.")
  public Duration timeout;

  @Option(
      names = "--wait",
      paramLabel = "DURATION",
      defaultValue = "5s",
      description = "How long a duplicate waits for a running call's outcome.")
  Duration duplicateWait;

  @Option(
      names = "--retention",
      paramLabel = "DURATION",
      defaultValue = "24h",
      description = "How long a finished operation is kept. A retry after that runs again.")
  Duration retention;

  @Option(
      names = "--db-timeout",
      paramLabel = "DURATION",
      defaultValue = "5s",
      description = "How long a call waits for each of the ledger's own database steps.")
  Duration databaseTimeout;

  @Option(
      names = "--max-stored-response-bytes",
      paramLabel = "SIZE",
      defaultValue = "4MiB",
      converter = Quantities.Bytes.class,
      description = "The largest response that is stored.")
  int maxStoredResponseBytes;

  @Option(
      names = "--max-stored-metadata-bytes",
      paramLabel = "SIZE",
      defaultValue = "8KiB",
      converter = Quantities.Bytes.class,
      description = "The most headers, trailers and status text stored for one answer.")
  int maxStoredMetadataBytes;

  @Option(
      names = "--max-calls",
      paramLabel = "N",
      defaultValue = "1024",
      description = "How many keyed calls may be running or waiting; more get OVERLOADED.")
  public int maxCalls;

  @Option(
      names = "--max-buffered-bytes",
      paramLabel = "SIZE",
      defaultValue = "32MiB",
      converter = Quantities.Bytes.class,
      description = "How many request bytes those calls may hold; more get OVERLOADED.")
  public int maxBufferedBytes;

  @Option(
      names = "--pause-after",
      paramLabel = "N",
      defaultValue = "10",
      description = "How many unknowns in a row pause a method; 0 turns pauses off.")
  int pauseAfter;

  /** Throws {@link IllegalArgumentException} for a value that is out of range. */
  public PostgresLedger.Builder applyTo(PostgresLedger.Builder builder) {
    return builder
        .schema(schema.name)
        .migrate(schemaMode == SchemaMode.MIGRATE)
        .lease(lease)
        .timeout(timeout)
        .duplicateWait(duplicateWait)
        .retention(retention)
        .databaseTimeout(databaseTimeout)
        .maxStoredResponseBytes(maxStoredResponseBytes)
        .maxStoredMetadataBytes(maxStoredMetadataBytes)
        .maxCalls(maxCalls)
        .pauseAfter(pauseAfter)
        .maxBufferedBytes(maxBufferedBytes);
  }
}
