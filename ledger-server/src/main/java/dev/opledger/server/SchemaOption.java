package dev.opledger.server;

import picocli.CommandLine.Option;

/** The one flag that {@code schema} shares with the commands that serve. */
@SuppressWarnings("NullAway.Init") // picocli sets the fields that have a default.
final class SchemaOption {
  @Option(
      names = "--schema",
      paramLabel = "NAME",
      defaultValue = "opledger",
      description = "The PostgreSQL schema that holds the ledger's tables.")
  String name;
}
