package dev.opledger.server;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.opledger.fixtures.ServerProcess;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.v1.GetStatsRequest;
import dev.opledger.v1.OperationsGrpc;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

@Tag(Slow.TAG)
class SchemaCommandTest {
  @AutoClose private final TestDatabase database = TestDatabase.create();

  @Test
  void printedSchemaServesARoleWithNoDdlRights() {
    try (ServerProcess schema = ServerProcess.builder("schema", "--schema", "books").launch()) {
      assertThat(schema.awaitExit()).isZero();
      database.execute(schema.output());
    }
    database.execute(
        """
        CREATE ROLE bookkeeper LOGIN PASSWORD 'p@ss/${word}$$+';
        GRANT USAGE ON SCHEMA books TO bookkeeper;
        GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA books TO bookkeeper
        """);
    String url =
        "postgres://bookkeeper:p%40ss%2F${word}$$+@"
            + database.host()
            + ":"
            + database.port()
            + "/"
            + database.name();

    try (ServerProcess server =
        ServerProcess.builder("serve", "--schema", "books", "--schema-mode", "Check")
            .environment("OPLEDGER_DB", url)
            .start()) {
      var operations = OperationsGrpc.newBlockingStub(server.adminChannel());
      assertThat(operations.getStats(GetStatsRequest.getDefaultInstance()).getLiveInstances())
          .isEqualTo(1);
    }
  }

  @Test
  void scriptForCitusChangesNothingWhereTheExtensionIsMissing() {
    try (ServerProcess schema = ServerProcess.builder("schema", "--citus").launch()) {
      assertThat(schema.awaitExit()).isZero();
      assertThatThrownBy(() -> database.execute(schema.output()))
          .hasMessageContaining("this database has no extension citus");
    }
    assertThat(database.queryString("SELECT to_regnamespace('opledger')")).isNull();
  }

  @Test
  void checkModeRefusesAnEmptyDatabaseAndCreatesNothing() {
    try (ServerProcess server =
        ServerProcess.builder("serve", "--db", database.url(), "--schema-mode", "check").launch()) {
      assertThat(server.awaitExit()).isEqualTo(1);
      assertThat(server.output()).hasLineCount(1).contains("schema");
    }
    assertThat(database.queryString("SELECT to_regnamespace('opledger')")).isNull();
  }
}
