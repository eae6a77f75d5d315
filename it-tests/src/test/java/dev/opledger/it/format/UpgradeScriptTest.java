package dev.opledger.it.format;

import static dev.opledger.grpc.internal.admin.Rig.finding;
import static dev.opledger.grpc.internal.admin.Rig.get;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.opledger.LedgerException;
import dev.opledger.fixtures.ServerProcess;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Waiting;
import dev.opledger.grpc.internal.admin.Rig;
import dev.opledger.grpc.internal.admin.StoredOrder;
import dev.opledger.internal.model.State;
import dev.opledger.jdbc.PostgresLedger;
import dev.opledger.v1.OperationsGrpc.OperationsBlockingStub;
import dev.opledger.v1.RedactOperationsRequest;
import java.sql.Connection;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.ArrayList;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import javax.sql.DataSource;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedClass;
import org.junit.jupiter.params.provider.EnumSource;
import org.postgresql.PGConnection;

/** The upgrade of each release's tables, as an instance runs it and as a team's own tool does. */
@ParameterizedClass
@EnumSource
@Tag(Slow.TAG)
class UpgradeScriptTest {
  private static final String UPGRADE = PostgresLedger.upgradeDdl("opledger");

  @AutoClose private final TestDatabase database = TestDatabase.create();

  @AutoClose("shutdownNow")
  private final ExecutorService threads = Executors.newCachedThreadPool();

  UpgradeScriptTest(Dump dump) {
    dump.load(database);
  }

  @Test
  void itGivesWhatANewDatabaseGetsAndCanBeRepeated() {
    try (TestDatabase fresh = TestDatabase.create()) {
      fresh.execute(PostgresLedger.ddl("opledger"));
      for (int run = 0; run < 2; run++) {
        database.execute(UPGRADE);
        assertThat(database.queryStrings(Dump.DEFINITIONS))
            .isEqualTo(fresh.queryStrings(Dump.DEFINITIONS));
      }
    }
  }

  @Test
  void itDropsTheServersSamplesOfWhatARedactionErasesAndNoMoreAreTaken() {
    database.execute("ANALYZE");
    assertThat(sampledColumns()).contains("outcome", "cause", "detail");

    database.execute(UPGRADE);
    database.execute("ANALYZE");

    assertThat(sampledColumns())
        .contains("state")
        .doesNotContain("outcome", "outcome_reference", "cause", "labels", "detail");
  }

  @Test
  void aTeamsOwnViewDoesNotStopItAndLeavesOnlyItsOwnColumnSampled() {
    database.execute("ANALYZE");
    database.execute("CREATE VIEW public.causes AS SELECT cause FROM opledger.operation");

    database.execute(UPGRADE);

    assertThat(database.queryLong("SELECT version FROM opledger.schema_version")).isEqualTo(2);
    assertThat(database.queryStrings("SELECT cause FROM public.causes")).isNotEmpty();
    assertThat(sampledColumns()).contains("cause").doesNotContain("outcome", "detail");
  }

  private List<String> sampledColumns() {
    return database.queryStrings("SELECT attname FROM pg_stats WHERE schemaname = 'opledger'");
  }

  /** A rewrite, a validation and an index build would each scan the table. */
  @Test
  void itReadsNoOperationOrEventAndLeavesTheSessionsSettings() throws SQLException {
    try (Connection tool = database.connect();
        Statement statement = tool.createStatement()) {
      tool.setAutoCommit(false);
      statement.execute("SET lock_timeout = '7s'");
      statement.execute(UPGRADE);
      try (ResultSet row =
          statement.executeQuery(
              """
              SELECT sum(seq_scan + idx_scan), current_setting('lock_timeout')
              FROM pg_stat_xact_user_tables WHERE relname IN ('operation', 'event')
              """)) {
        row.next();
        assertThat(row.getString(1)).isEqualTo("0");
        assertThat(row.getString(2)).isEqualTo("7s");
      }
    }
  }

  @Test
  void whileItWaitsForAReaderWritesGoOnAndInstancesGetTheirTurnToStart() throws Exception {
    Future<?> upgrade;
    try (Connection reader = holding("SELECT FROM opledger.operation")) {
      upgrade = threads.submit(() -> PostgresLedger.builder(database.url()).start().close());
      for (int tries = 0; tries < 2; tries++) {
        Waiting.until(
            () ->
                database.queryLong(
                        "SELECT count(*) FROM pg_locks WHERE NOT granted AND relation = 'opledger.operation'::regclass")
                    > 0);
        // An instance starts by taking this lock.
        database.execute(
            """
            SET lock_timeout = '20s';
            UPDATE opledger.operation SET trace_id = 't' WHERE state = 'RELEASED';
            SELECT pg_advisory_xact_lock(x'6f706c6564676572'::bigint);
            SELECT max(version) FROM opledger.schema_version
            """);
      }
      assertThat(upgrade).isNotDone();
      reader.rollback();
    }
    upgrade.get();
  }

  @Test
  void itWaitsForAVacuumOfTheHistoryWithALockThatStopsNoCall() throws Exception {
    Future<?> upgrade;
    try (Connection vacuum = holding("LOCK opledger.event IN SHARE UPDATE EXCLUSIVE MODE")) {
      upgrade = threads.submit(() -> database.execute(UPGRADE));
      List<String> wanted = new ArrayList<>();
      Waiting.until(
          () ->
              wanted.addAll(
                  database.queryStrings(
                      "SELECT mode FROM pg_locks WHERE NOT granted AND relation = 'opledger.event'::regclass AND database = (SELECT oid FROM pg_database WHERE datname = current_database())")));
      assertThat(wanted).containsExactly("ShareUpdateExclusiveLock");
      vacuum.rollback();
    }
    upgrade.get();
  }

  @Test
  void itGivesUpWithNothingChangedAndNamesWhoIsInTheWay() throws SQLException {
    List<String> before = database.queryStrings(Dump.DEFINITIONS);
    try (Connection reader = holding("SELECT FROM opledger.operation")) {
      assertThatThrownBy(() -> database.execute(UPGRADE.replace("'300 seconds'", "'0 seconds'")))
          .rootCause()
          .hasMessageContaining("the upgrade changed nothing")
          .hasMessageContaining("" + reader.unwrap(PGConnection.class).getBackendPID());
    }
    assertThat(database.queryStrings(Dump.DEFINITIONS)).isEqualTo(before);
  }

  @Test
  void instancesThatStartTogetherUpgradeOnce() throws Exception {
    database.execute(
        "ALTER DATABASE " + database.name() + " SET default_transaction_isolation = serializable");
    List<Future<?>> starts = new ArrayList<>();
    try (Connection reader = holding("SELECT FROM opledger.operation")) {
      for (int i = 0; i < 3; i++) {
        starts.add(threads.submit(() -> PostgresLedger.builder(database.url()).start().close()));
      }
      String upgrading =
          "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND query ~ 'DO .upgrade'  AND pid <> pg_backend_pid()";
      Waiting.until(() -> database.queryLong(upgrading) == starts.size());
      reader.rollback();
    }
    for (Future<?> start : starts) {
      start.get();
    }
    assertThat(database.queryStrings("SELECT version FROM opledger.schema_version"))
        .containsExactly("2");
  }

  @Test
  void aLaterFormatIsLeftAlone() {
    database.execute(UPGRADE + "UPDATE opledger.schema_version SET version = 99;" + UPGRADE);

    assertThat(database.queryLong("SELECT version FROM opledger.schema_version")).isEqualTo(99);
  }

  @Test
  void anUpstreamKeepsItsGrantAndNobodyElseGainsOne() {
    String role = "shop_" + database.name();
    database.execute("CREATE ROLE " + role);
    database.execute("GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA opledger TO " + role);
    String mayComplete =
        "SELECT FROM pg_proc WHERE proname = 'complete' AND has_function_privilege(?, oid, 'EXECUTE')";
    int before = database.queryRows(mayComplete, role).size();

    database.execute(UPGRADE);

    assertThat(database.queryRows(mayComplete, role)).hasSize(before);
    assertThat(database.queryRows(mayComplete, "public")).isEmpty();
  }

  @Test
  void aRoleWithItsOldGrantsIsToldWhatToApplyAndThenNeedsNoMore() throws Exception {
    String role = "app_" + UUID.randomUUID().toString().replace("-", "");
    database.execute(
        """
        CREATE ROLE %1$s LOGIN PASSWORD 'app';
        GRANT USAGE ON SCHEMA opledger TO %1$s;
        GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA opledger TO %1$s;
        ALTER DEFAULT PRIVILEGES REVOKE EXECUTE ON FUNCTIONS FROM PUBLIC
        """
            .formatted(role));
    var builder =
        PostgresLedger.builder(database.url().replaceFirst("\\?.*", "")).credentials(role, "app");
    for (boolean migrate : List.of(true, false)) {
      assertThatThrownBy(() -> builder.migrate(migrate).start())
          .isInstanceOf(LedgerException.class)
          .hasMessageContaining("`opledger schema --upgrade --schema opledger`");
    }

    try (ServerProcess schema = ServerProcess.builder("schema", "--upgrade").launch()) {
      assertThat(schema.awaitExit()).isZero();
      database.execute(schema.output());
    }

    StoredOrder order =
        StoredOrder.claim(database, "zoe")
            .step("a", State.COMMITTED)
            .step("b", State.COMPLETION_UNKNOWN)
            .end(State.RELEASED);
    try (PostgresLedger ledger = builder.migrate(true).start();
        Rig rig = new Rig(database.atPort(database.port()))) {
      OperationsBlockingStub olga = rig.operator(ledger, "olga");
      olga.resolveOperation(finding(get(olga, order.id("b")), false).build());
      olga.resolveOperation(finding(get(olga, order.id()), true).build());
      var erasure = RedactOperationsRequest.newBuilder().setCaller("zoe").setReason("asked");
      assertThat(olga.redactOperations(erasure.build()).getRedacted()).isEqualTo(3);
    }
  }

  @Test
  void aFailedUpgradeLeavesTheApplicationsPoolUsable() throws SQLException {
    database.execute("ALTER TABLE opledger.operation RENAME cause TO reason");
    DataSource pool = database.pool(1);

    assertThatThrownBy(() -> PostgresLedger.builder(pool).start()).hasMessageContaining("cause");

    try (Connection connection = pool.getConnection();
        Statement statement = connection.createStatement()) {
      assertThat(statement.execute("SELECT")).isTrue();
    }
  }

  private Connection holding(String query) throws SQLException {
    Connection connection = database.connect();
    connection.setAutoCommit(false);
    try (Statement statement = connection.createStatement()) {
      statement.execute(query);
    }
    return connection;
  }
}
