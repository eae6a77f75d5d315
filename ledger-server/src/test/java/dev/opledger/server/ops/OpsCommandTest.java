package dev.opledger.server.ops;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import com.google.protobuf.util.JsonFormat;
import dev.opledger.fixtures.BankClient;
import dev.opledger.fixtures.ServerProcess;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Unchecked;
import dev.opledger.grpc.internal.admin.StoredOrder;
import dev.opledger.internal.model.State;
import dev.opledger.v1.Operation;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Instant;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

@Tag(Slow.TAG)
class OpsCommandTest {
  @AutoClose private static final TestDatabase database = TestDatabase.forStore();
  @AutoClose private static ServerProcess demo;
  @TempDir private Path directory;

  @BeforeAll
  static void start() {
    demo = ServerProcess.start("demo", "--db", database.url());
  }

  @BeforeEach
  void empty() {
    database.execute("DELETE FROM opledger.operation; DELETE FROM opledger.event");
  }

  @Test
  void statsGroupsCausesThatDifferOnlyInTheirIds() {
    unknown("HTTP 503 for payment pay_8f3a1", "3 hours");
    unknown("HTTP 503 for payment pay_77b20", "5 minutes");
    unknown("HTTP 504 for payment pay_00001", "2 days");
    unknown("settled", "1 hour").end(State.RELEASED);

    assertThat(ops("stats").lines().stream().map(line -> line.replaceAll(" +", " ")))
        .contains(
            "2 unknown 3h0m 5m shop.Shop/PlaceOrder#charge HTTP 503 for payment *",
            "1 unknown 2d0h 2d0h shop.Shop/PlaceOrder#charge HTTP 504 for payment pay_00001")
        .anyMatch(line -> line.startsWith("Unknown: 4 Unfinished: 1 In progress: 3"))
        .anyMatch(line -> line.startsWith("1 unfinished"));
  }

  @Test
  void everyFilterIsAFlag() {
    StoredOrder old = unknown("timeout", "3 hours");
    StoredOrder fresh = unknown("timeout", "1 minute").end(State.RELEASED);
    String hourAgo = Instant.now().minusSeconds(3600).toString();

    assertThat(ids("--state", "Unknown")).containsExactly(fresh.id("charge"), old.id("charge"));
    assertThat(ids("--state", "completion-unknown", "--since", "1h"))
        .containsExactly(fresh.id("charge"));
    assertThat(ids("--until", hourAgo)).containsExactly(old.id("charge"));
    assertThat(ids("--key", old.key(), "--method", "shop.Shop.PlaceOrder"))
        .containsExactly(old.id());
    assertThat(ids("--parent", old.id())).containsExactly(old.id("charge"));
    assertThat(ids("--unfinished")).containsExactly(fresh.id());
    assertThat(ids("--caller", "ana")).hasSize(4);
    assertThat(ids("--caller", "ben")).isEmpty();
    assertThat(ids("--limit", "3")).hasSize(3);
  }

  @Test
  void aListingPagesByItself() {
    unknown("timeout", "1 minute");
    database.execute(
        """
        INSERT INTO opledger.operation
        SELECT (jsonb_populate_record(o, jsonb_build_object('key_hash', sha256(int4send(n))))).*
        FROM opledger.operation o, generate_series(1, 1000) n WHERE parent_method IS NOT NULL
        """);

    assertThat(ids("--state", "unknown")).hasSize(1001).doesNotHaveDuplicates();
  }

  @Test
  void storedTextCannotDriveTheTerminal() {
    String cause = "é \u001b[2J\u009b1m\u202e\r\nop1_forged $1 \\";
    StoredOrder order = unknown(cause, "1 minute");

    for (Ops run :
        List.of(
            ops("stats"),
            ops("list"),
            ops("list", "--json"),
            ops("get", order.id()),
            ops("get", order.id("charge")))) {
      assertThat(run.output())
          .contains("é \\u001b[2J\\u009b")
          .doesNotContain("\u001b", "\u009b", "\u202e", "\r", "\nop1_forged");
    }
    assertThat(get(order.id("charge")).getCause()).isEqualTo(cause);
  }

  @Test
  void getShowsTheOutcomeStepsAndHistory() {
    new BankClient(demo.channel()).transfer("rent", "alice", "bob", 1);
    assertThat(ops("get", ids("--key", "rent").get(0)).output())
        .contains("COMMITTED", "OK", "{\"transferId\":");

    StoredOrder order = unknown("timeout", "1 minute").end(State.RELEASED);
    assertThat(ops("get", order.id()).output())
        .containsSubsequence(
            get(order.id()).getEtag(),
            "RELEASED (unfinished)",
            "Steps",
            order.id("charge"),
            "History",
            "instance 7");
  }

  @Test
  void oneFindingIsCheckedRecordedAndRedacted() {
    StoredOrder order = unknown("timeout", "1 minute");
    String id = order.id("charge");
    String[] resolve = {
      "resolve",
      id,
      "--etag",
      get(id).getEtag(),
      "--finding",
      "applied",
      "--evidence",
      "seen",
      "--response-bytes",
      "b2s="
    };

    assertThat(ops(with(resolve, "--dry-run")).output()).contains("Nothing was changed");
    assertThat(state(order)).isEqualTo("COMPLETION_UNKNOWN");
    assertThat(ops(resolve).output()).contains(id + " is COMMITTED");
    assertThat(ops("get", id).output()).contains("b2s=");

    assertThat(ops("redact", "--caller", "ana", "--reason", "asked").failure(4))
        .contains("unsettled");
    order.end(State.COMMITTED);
    assertThat(ops("redact", "--caller", "ana", "--reason", "asked").output())
        .contains("Redacted: 2");
    assertThat(ops("get", id).output()).doesNotContain("b2s=");
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
          {"id": "ID", "etag": "ETAG", "finding": "APPLIED", "evidence": "x"              | one whole JSON value
          {"id": "ID", "etag": "ETAG", "finding": "APPLIED", "evidence": "x"} {}          | one whole JSON value
          {"id": "ID", "etag": "ETAG", "finding": "APPLIED", "finding": "NOT_APPLIED"}    | twice
          {"id": "ID", "etag": "ETAG", "finding": "APPLIED", "evidense": "x"}             | evidense
          {"id": "ID", "etag": "ETAG", "finding": "PAID", "evidence": "x"}                | PAID
          {"id": "ID", "etag": "ETAG", "finding": "APPLIED"}                              | evidence
          {"id": "ID", "finding": "APPLIED", "evidence": "x"}                             | etag
          {"id": "ID", "etag": "ETAG", "finding": "APPLIED", "validate_only": true}       | --dry-run
          {"id": "FIRST", "etag": "ETAG", "finding": "NOT_APPLIED", "evidence": "x"}      | line 1 has another
          {                                                                               | jq -c
          """)
  void oneMalformedLineChangesNothingAndIsNamed(String line, String cause) throws IOException {
    StoredOrder first = unknown("timeout", "1 minute");
    String id = unknown("timeout", "1 minute").id("charge");
    String malformed =
        line.replace("ETAG", get(id).getEtag())
            .replace("FIRST", first.id("charge"))
            .replace("\"ID\"", '"' + id + '"');

    assertThat(ops("resolve", "--from", file(finding(first) + "\n\n" + malformed)).failure(2))
        .containsSubsequence("line 3: ", cause, "Nothing was changed");
    assertThat(ids("--state", "unknown")).hasSize(2);
  }

  @Test
  void aRefusalStopsOnlyItsLineAndASecondRunChangesNothing() throws IOException {
    StoredOrder stale = unknown("timeout", "1 minute");
    StoredOrder good = unknown("timeout", "1 minute");
    String file = file("\uFEFF" + finding(stale) + "\r\n \r\n" + finding(good) + "\r\n\r\n");
    database.execute(
        "UPDATE opledger.operation SET owner_call = 2 WHERE key_hash = sha256(?)",
        stale.key().getBytes(UTF_8));

    for (int run = 0; run < 2; run++) {
      Ops resolve = ops("resolve", "--from", file);
      assertThat(resolve.failure(4)).startsWith("line 1: ABORTED").hasLineCount(1);
      assertThat(resolve.out()).contains("Recorded: 1  Refused: 1");
      assertThat(state(stale)).isEqualTo("COMPLETION_UNKNOWN");
      assertThat(state(good)).isEqualTo("COMMITTED");
      assertThat(get(good.id("charge")).getHistoryList()).hasSize(2);
    }
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
          lst                                          | 2 | Unknown command 'lst'
          list --state lost                            | 2 | COMPLETION_UNKNOWN
          list --since 2026-03-01T09:00:00             | 2 | with its zone
          list --key=                                  | 2 | it is empty
          list --caller Jos\uFFFD                      | 2 | locale
          get op1_12                                   | 2 | 44 hex digits
          get op1_00000000000000000000000000000000000000000000 | 4 | NOT_FOUND
          resolve op1_12 --finding applied             | 2 | --etag
          resolve --from f --finding applied           | 2 | its own
          resolve --from /no/such/file                 | 1 | no such file
          redact --reason asked                        | 2 | either an id or --caller
          redact op1_12 --caller ana --reason asked    | 2 | either an id or --caller
          stats --admin-tls                            | 1 | an admin port with TLS?
          """)
  void aMistakeGetsOneLineThatNamesIt(String arguments, int exitCode, String message) {
    assertThat(ops(arguments.split(" ")).failure(exitCode)).contains(message).hasLineCount(1);
  }

  @Test
  void onlyTheConnectionComesFromTheEnvironmentAndOutputIsUtf8() {
    unknown("café", "1 minute");
    try (ServerProcess list =
        ServerProcess.builder("ops", "list", "--json")
            .environment("OPLEDGER_ADMIN", "127.0.0.1:" + demo.adminPort())
            .environment("OPLEDGER_CALLER", "header:x-user")
            .environment("LC_ALL", "C")
            .launch()) {
      assertThat(list.awaitExit()).as(list.output()).isZero();
      assertThat(list.output()).contains("café").hasLineCount(2);
    }
  }

  /** Stores a running order whose step "charge" is unknown. */
  private static StoredOrder unknown(String cause, String age) {
    StoredOrder order = StoredOrder.claim(database, "ana").step("charge", State.IN_PROGRESS);
    database.execute(
        """
        UPDATE opledger.operation
        SET state = 'COMPLETION_UNKNOWN', cause = ?, claim_time = now() - ?::interval - interval '2 s'
        WHERE key_hash = sha256(?) AND parent_method IS NOT NULL
        """,
        cause,
        age,
        order.key().getBytes(UTF_8));
    return order;
  }

  private static String finding(StoredOrder order) {
    return "{\"id\": \"%s\", \"etag\": \"%s\", \"finding\": \"APPLIED\", \"evidence\": \"seen\"}"
        .formatted(order.id("charge"), get(order.id("charge")).getEtag());
  }

  private String file(String text) throws IOException {
    return Files.writeString(directory.resolve("findings.jsonl"), text).toString();
  }

  private static String state(StoredOrder order) {
    return get(order.id("charge")).getState().name();
  }

  private static Operation get(String id) {
    return parse(ops("get", "--json", id).lines().get(0));
  }

  private static List<String> ids(String... filters) {
    return ops(with(new String[] {"list", "--json"}, filters)).lines().stream()
        .map(line -> parse(line).getId())
        .toList();
  }

  private static Operation parse(String json) {
    Operation.Builder operation = Operation.newBuilder();
    Unchecked.run(() -> JsonFormat.parser().merge(json, operation));
    return operation.build();
  }

  private static String[] with(String[] first, String... more) {
    return Stream.concat(Stream.of(first), Stream.of(more)).toArray(String[]::new);
  }

  private static Ops ops(String... arguments) {
    return Ops.run(demo.adminPort(), arguments);
  }
}
