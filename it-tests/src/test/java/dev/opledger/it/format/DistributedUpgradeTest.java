package dev.opledger.it.format;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestCitus;
import dev.opledger.fixtures.TestCluster;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.jdbc.PostgresLedger;
import java.sql.Connection;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.List;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** The upgrade of tables that the last release distributed, as their owner, who is no superuser. */
@Tag(Slow.TAG)
class DistributedUpgradeTest {
  private static final String UPGRADE = PostgresLedger.upgradeDdl("opledger");

  @AutoClose private final TestCitus citus = TestCitus.create(2);
  @AutoClose private final TestDatabase database = citus.createDatabase();
  private final TestDatabase owner = database.as("owner");

  @BeforeEach
  void distribute() {
    database.execute("CREATE ROLE owner LOGIN PASSWORD 'owner'");
    database.execute("INSERT INTO pg_dist_authinfo VALUES (0, 'owner', 'password=owner')");
    database.execute("GRANT CREATE ON DATABASE " + database.name() + " TO owner");
    Dump.FORMAT_1_R2.loadDistributed(owner);
  }

  @Test
  void everyServerGetsWhatANewLedgerGets() {
    TestCitus.psql(owner, UPGRADE);
    List<List<String>> upgraded = citus.nodes().stream().map(this::definitions).toList();

    database.execute("DROP SCHEMA opledger CASCADE");
    TestCitus.psql(owner, PostgresLedger.citusDdl("opledger"));

    assertThat(upgraded).isEqualTo(citus.nodes().stream().map(this::definitions).toList());
  }

  @Test
  void readerOnAWorkerIsWaitedForOnlyBriefly() throws SQLException {
    int port = citus.workers().get(0).port();
    String shard =
        database.queryString(
            """
            SELECT min(shard_name) FROM citus_shards
            WHERE table_name = 'opledger.operation'::regclass AND nodeport = ?
            """,
            port);
    try (Connection reader = database.atPort(port).connect();
        Statement statement = reader.createStatement()) {
      statement.execute("BEGIN; SELECT FROM " + shard);

      String oneTry =
          "SET statement_timeout = '30s';" + UPGRADE.replace("'300 seconds'", "'0 seconds'");
      assertThatThrownBy(() -> owner.execute(oneTry))
          .hasMessageContaining("the upgrade changed nothing");
    }
  }

  /** Only the coordinator has the version. Each shard has a number of its own. */
  private List<String> definitions(TestCluster node) {
    String query =
        node == citus.coordinator()
            ? Dump.DEFINITIONS
            : Dump.DEFINITIONS.replaceFirst("UNION .*schema_version v", "");
    return database.atPort(node.port()).queryStrings(query).stream()
        .map(definition -> definition.replaceAll("_\\d{6,}", ""))
        .distinct()
        .sorted()
        .toList();
  }
}
