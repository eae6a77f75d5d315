package dev.opledger.jdbc;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.opledger.Command;
import dev.opledger.Effect;
import dev.opledger.Result;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestCluster;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Waiting;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** A start does no harm to what is around the ledger's tables, and leaves no door open. */
class SafeguardsTest {
  private static final String PUBLIC_MAY_COMPLETE =
      "SELECT has_function_privilege('public', 'opledger.complete(text, bytea)', 'EXECUTE')";

  @AutoClose private final TestDatabase database = TestDatabase.create();

  @ParameterizedTest
  @ValueSource(strings = {"ALL TABLES", "TABLES IN SCHEMA opledger"})
  void tablesThatWouldBePublishedAreNotCreated(String published) {
    database.execute("CREATE SCHEMA opledger; CREATE PUBLICATION reports FOR " + published);

    assertThatThrownBy(() -> start(database, true))
        .hasMessageContainingAll(
            "publication reports", "`opledger schema --schema opledger`", "each subscriber first");
    assertThat(database.queryString("SELECT to_regclass('opledger.operation')")).isNull();
  }

  @Test
  void publicationOfOtherTablesIsNoObstacle() {
    database.execute(
        "CREATE TABLE sale (id int PRIMARY KEY); CREATE PUBLICATION reports FOR TABLE sale");

    start(database, true);

    assertThat(database.queryString("SELECT to_regclass('opledger.operation')")).isNotNull();
  }

  @Test
  void publishedTablesAreNotUpgraded() {
    start(database, true);
    database.execute(
        "UPDATE opledger.schema_version SET version = 1; CREATE PUBLICATION reports FOR TABLE opledger.operation");

    assertThatThrownBy(() -> start(database, true))
        .hasMessageContainingAll("publication reports", "schema --upgrade");
    assertThat(database.queryLong("SELECT version FROM opledger.schema_version")).isOne();
  }

  @Test
  @Tag(Slow.TAG)
  void subscriberGoesOnIfTheAdviceIsFollowed() {
    try (TestCluster cluster = TestCluster.create()) {
      cluster.set("wal_level", "logical");
      cluster.restart();
      TestDatabase publisher = cluster.createDatabase();
      publisher.execute(
          "CREATE TABLE sale (id int PRIMARY KEY); CREATE PUBLICATION reports FOR ALL TABLES");
      publisher.execute("SELECT pg_create_logical_replication_slot('reports', 'pgoutput')");
      TestDatabase subscriber = cluster.createDatabase();
      subscriber.execute("CREATE TABLE sale (id int PRIMARY KEY)");
      subscriber.execute(
          "CREATE SUBSCRIPTION reports CONNECTION 'host=%s port=%s dbname=%s user=%s password=%s' PUBLICATION reports WITH (create_slot = false)"
              .formatted(
                  publisher.host(),
                  publisher.port(),
                  publisher.name(),
                  publisher.user(),
                  publisher.password()));

      subscriber.execute(PostgresLedger.ddl("opledger"));
      publisher.execute(PostgresLedger.ddl("opledger"));
      try (PostgresLedger ledger = PostgresLedger.builder(publisher.url()).start()) {
        Command command = Command.of(Effect.EXTERNAL, "ann", "a.B/C", "k", null);
        assertThat(ledger.runOnce(command, attempt -> new byte[0]))
            .isInstanceOf(Result.Applied.class);
      }

      for (int id = 1; id <= 2; id++) {
        int sales = id;
        publisher.execute("INSERT INTO sale VALUES (?)", id);
        Waiting.until(() -> subscriber.queryLong("SELECT count(*) FROM sale") == sales);
      }
    }
  }

  @Test
  void rightThatARestoreGaveToPublicIsRevokedOrNamed() {
    start(database, true);
    // What pg_restore --no-acl leaves.
    database.execute("UPDATE pg_proc SET proacl = NULL WHERE proname = 'complete'");

    assertThatThrownBy(() -> start(database, false))
        .hasMessageContaining(
            "REVOKE ALL ON FUNCTION \"opledger\".complete(text, bytea) FROM PUBLIC");
    assertThat(database.queryString(PUBLIC_MAY_COMPLETE)).isEqualTo("t");

    start(database, true);
    assertThat(database.queryString(PUBLIC_MAY_COMPLETE)).isEqualTo("f");
  }

  @Test
  void restoreLeavesNoFunctionThatCompletesOpenToPublic() {
    start(database, true);
    String functions = "proname IN ('complete', 'complete_http', 'store_completion')";
    database.execute("UPDATE pg_proc SET proacl = NULL WHERE " + functions);

    assertThatThrownBy(() -> start(database, false))
        .hasMessageContaining("\"opledger\".complete_http(text, integer, jsonb, bytea)");

    start(database, true);
    assertThat(
            database.queryStrings(
                "SELECT has_function_privilege('public', oid, 'EXECUTE') FROM pg_proc WHERE "
                    + functions))
        .containsExactly("f", "f", "f");
  }

  private static void start(TestDatabase database, boolean migrate) {
    PostgresLedger.builder(database.url()).migrate(migrate).start().close();
  }
}
