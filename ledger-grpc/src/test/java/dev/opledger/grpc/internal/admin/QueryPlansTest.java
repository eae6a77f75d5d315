package dev.opledger.grpc.internal.admin;

import static dev.opledger.grpc.internal.admin.Rig.eventually;
import static dev.opledger.grpc.internal.admin.Rig.get;
import static org.assertj.core.api.Assertions.assertThat;

import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import com.google.protobuf.util.Timestamps;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestCluster;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.internal.Engine;
import dev.opledger.internal.model.Identity;
import dev.opledger.internal.store.Inspection;
import dev.opledger.jdbc.PostgresLedger;
import dev.opledger.v1.GetStatsRequest;
import dev.opledger.v1.ListOperationsRequest;
import dev.opledger.v1.Operation;
import dev.opledger.v1.OperationsGrpc.OperationsBlockingStub;
import dev.opledger.v1.RedactOperationsRequest;
import java.time.Instant;
import java.util.List;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/**
 * Reads the plans of the ledger's own statements, as auto_explain logs them, over a million rows.
 * The ledger forbids sequential scans, so an index in the plan proves little: each plan must also
 * have visited few rows and few pages.
 */
@Tag(Slow.TAG)
class QueryPlansTest {
  private static final int MAX_ROWS = 2_000;
  private static final int MAX_PAGES = 5_000;

  /** Of every 10,000 rows, one is unknown, one released, one rejected, and six have expired. */
  private static final String FILL =
      """
      INSERT INTO opledger.operation (
        claim_time, deadline, complete_time, expire_time, retention_millis, lease_millis,
        owner_instance, owner_call, owner_sending, state, effect,
        key_hash, caller, method, request_digest, outcome, cause)
      SELECT time, time, CASE WHEN kind <> 0 THEN time END,
        CASE WHEN kind BETWEEN 3 AND 8 THEN time WHEN kind <> 0 THEN time + interval '2 days' END,
        1, 1, 1, n, 1,
        CASE kind WHEN 0 THEN 'COMPLETION_UNKNOWN'::opledger.state WHEN 1 THEN 'RELEASED'
          WHEN 2 THEN 'REJECTED' ELSE 'COMMITTED' END,
        'EXTERNAL', sha256(n::text::bytea), sha256('alice'), 'a.B/C', sha256(''),
        CASE WHEN kind > 1 THEN '\\x0100000000000000000000000000ffffffff'::bytea END,
        CASE WHEN kind < 2 THEN 'cause' END
      FROM (
        SELECT n, n % 10000 AS kind, now() - interval '1 day' + n / 4 * interval '1 ms' AS time
        FROM (SELECT generate_series(1, 1000000) AS n) numbers) rows
      """;

  private TestCluster cluster;

  @Test
  void lookupsListingsStatsAndThePurgeStayOnIndexesAtAMillionRows() throws Exception {
    try (TestCluster own = TestCluster.create();
        Rig rig = new Rig(own.createDatabase())) {
      cluster = own;
      fill(rig.database);
      PostgresLedger ledger = rig.ledger();
      OperationsBlockingStub operator = rig.operator(ledger, "olga");

      eventually()
          .until(
              () ->
                  rig.database.queryLong(
                          "SELECT count(*) FROM opledger.operation WHERE expire_time < now()")
                      == 0);
      assertCheap("the purge", plansSince(0, "WITH expired AS"));

      // First as after a burst of traffic, with no statistics; then with them.
      for (String statistics : List.of("SELECT", "ANALYZE opledger.operation")) {
        rig.database.execute(statistics);
        checkOperatorsCalls(operator, Engine.of(ledger).inspection());
      }
      assertCheap("the idle purge", plansSince(0, "WITH expired AS"));
    }
  }

  private void checkOperatorsCalls(OperationsBlockingStub operator, Inspection inspection) {
    Identity middle = Identity.of("500123", "alice", "a.B/C");
    assertCheap("lookup by id", "key_hash BETWEEN", () -> get(operator, middle.id().text()));
    assertListing(operator, 1, ListOperationsRequest.newBuilder().setIdempotencyKey("500123"));
    assertListing(operator, 50, ListOperationsRequest.newBuilder());
    assertListing(
        operator, 50, ListOperationsRequest.newBuilder().setMethod("a.B/C").setCaller("alice"));
    assertListing(
        operator,
        50,
        ListOperationsRequest.newBuilder().setState(Operation.State.COMPLETION_UNKNOWN));
    assertListing(
        operator, 0, ListOperationsRequest.newBuilder().setState(Operation.State.IN_PROGRESS));

    Instant time = inspection.find(middle.id()).orElseThrow().operation().claimTime();
    var since =
        ListOperationsRequest.newBuilder().setStartTime(Timestamps.fromMillis(time.toEpochMilli()));
    assertListing(operator, 50, since.clone());
    assertListing(operator, 40, since.setEndTime(Timestamps.fromMillis(time.toEpochMilli() + 10)));
    assertListing(operator, 0, ListOperationsRequest.newBuilder().setUnfinished(true));
    assertListing(operator, 0, ListOperationsRequest.newBuilder().setParentId(middle.id().text()));
    var erasure = RedactOperationsRequest.newBuilder().setId(middle.id().text()).setReason("asked");
    assertCheap("a redaction", "WITH target AS", () -> operator.redactOperations(erasure.build()));

    Inspection.Filter all = Inspection.Filter.ALL;
    assertCheap(
        "a page half a million rows deep",
        ")) pages",
        () ->
            assertThat(inspection.list(all, new Inspection.Position(time, middle), 50))
                .hasSize(50));
    assertCheap(
        "the stats",
        "AS oldest",
        () ->
            assertThat(
                    operator.getStats(GetStatsRequest.getDefaultInstance()).getCompletionUnknown())
                .isEqualTo(100));
  }

  private void assertListing(
      OperationsBlockingStub operator, int size, ListOperationsRequest.Builder request) {
    assertCheap(
        "the listing {" + request + "}",
        ")) pages",
        () ->
            assertThat(operator.listOperations(request.build()).getOperationsList()).hasSize(size));
  }

  private void assertCheap(String what, String statement, Runnable call) {
    int start = cluster.log().length();
    call.run();
    assertCheap(what, plansSince(start, statement));
  }

  private static void assertCheap(String what, List<JsonObject> plans) {
    assertThat(plans).as("plans of %s", what).isNotEmpty();
    for (JsonObject plan : plans) {
      List<JsonObject> scans =
          nodes(plan)
              .filter(
                  node ->
                      text(node, "Relation Name").equals("operation")
                          && text(node, "Node Type").endsWith("Scan"))
              .toList();
      String described = what + ": " + plan;
      assertThat(scans)
          .as(described)
          .isNotEmpty()
          .allMatch(scan -> text(scan, "Node Type").matches("(Index|Index Only|Tid) Scan"));
      double rows =
          scans.stream()
              .mapToDouble(
                  scan ->
                      (number(scan, "Actual Rows") + number(scan, "Rows Removed by Filter"))
                          * number(scan, "Actual Loops"))
              .sum();
      assertThat(rows).as(described).isLessThan(MAX_ROWS);
      assertThat(number(plan, "Shared Hit Blocks") + number(plan, "Shared Read Blocks"))
          .as(described)
          .isBetween(1.0, (double) MAX_PAGES);
    }
  }

  private List<JsonObject> plansSince(int start, String statement) {
    // Only whole entries match: a background statement's plan may be half written.
    Matcher logged =
        Pattern.compile("(?s)plan:\n(\t\\{\n.*?\n\t\\})\n").matcher(cluster.log().substring(start));
    return logged
        .results()
        .map(match -> JsonParser.parseString(match.group(1)).getAsJsonObject())
        .filter(entry -> text(entry, "Query Text").contains(statement))
        .map(entry -> entry.getAsJsonObject("Plan"))
        .toList();
  }

  /** Loads without indexes or WAL, for speed, and then restores the schema's own indexes. */
  private void fill(TestDatabase database) {
    cluster.set("autovacuum", "off");
    database.execute(PostgresLedger.ddl("opledger"));
    List<Map<String, String>> indexes =
        database.queryRows(
            """
            SELECT coalesce('ALTER TABLE opledger.operation DROP CONSTRAINT ' || conname,
                'DROP INDEX ' || indexrelid::regclass) AS drop,
              coalesce('ALTER TABLE opledger.operation ADD ' || pg_get_constraintdef(c.oid),
                pg_get_indexdef(indexrelid)) AS create
            FROM pg_index LEFT JOIN pg_constraint c ON conindid = indexrelid
            WHERE indrelid = 'opledger.operation'::regclass
            """);
    indexes.forEach(index -> database.execute(index.get("drop")));
    database.execute("ALTER TABLE opledger.operation SET UNLOGGED");
    database.execute(FILL);
    indexes.parallelStream()
        .forEach(
            index ->
                database.execute("SET maintenance_work_mem = '256MB'; " + index.get("create")));
    for (String setting :
        List.of(
            "session_preload_libraries = auto_explain",
            "auto_explain.log_min_duration = 0",
            "auto_explain.log_analyze = on",
            "auto_explain.log_buffers = on",
            "auto_explain.log_timing = off",
            "auto_explain.log_format = json")) {
      database.execute("ALTER DATABASE " + database.name() + " SET " + setting);
    }
  }

  private static Stream<JsonObject> nodes(JsonObject node) {
    List<JsonElement> children =
        node.has("Plans") ? node.getAsJsonArray("Plans").asList() : List.of();
    return Stream.concat(
        Stream.of(node), children.stream().flatMap(child -> nodes(child.getAsJsonObject())));
  }

  private static String text(JsonObject node, String name) {
    return node.has(name) ? node.get(name).getAsString() : "";
  }

  private static double number(JsonObject node, String name) {
    return node.has(name) ? node.get(name).getAsDouble() : 0;
  }
}
