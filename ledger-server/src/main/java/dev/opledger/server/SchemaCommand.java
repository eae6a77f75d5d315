package dev.opledger.server;

import dev.opledger.jdbc.PostgresLedger;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;

@Command(
    name = "schema",
    description = "Prints the SQL that creates the ledger's tables, for your own migrations.")
final class SchemaCommand implements Runnable {
  @Mixin SchemaOption schema = new SchemaOption();

  @Override
  public void run() {
    try {
      System.out.println(PostgresLedger.ddl(schema.name).strip());
    } catch (IllegalArgumentException e) {
      throw new StartupException("Cannot use --schema", e);
    }
  }
}
