package dev.opledger.grpc.internal.admin;

import static dev.opledger.grpc.internal.admin.Rig.assertFails;
import static dev.opledger.grpc.internal.admin.Rig.finding;
import static dev.opledger.grpc.internal.admin.Rig.get;
import static dev.opledger.grpc.internal.admin.Rig.succeed;
import static dev.opledger.grpc.internal.admin.Rig.unknown;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.tuple;

import dev.opledger.Attempt;
import dev.opledger.Command;
import dev.opledger.Effect;
import dev.opledger.demo.v1.PayoutResponse;
import dev.opledger.fixtures.Exchange;
import dev.opledger.grpc.OperationsService;
import dev.opledger.grpc.TestBank;
import dev.opledger.grpc.internal.wire.Headers;
import dev.opledger.internal.model.Outcome;
import dev.opledger.internal.model.State;
import dev.opledger.v1.Event;
import dev.opledger.v1.Operation;
import dev.opledger.v1.OperationsGrpc.OperationsBlockingStub;
import dev.opledger.v1.RedactOperationsRequest;
import dev.opledger.v1.RedactOperationsResponse;
import io.grpc.Metadata;
import io.grpc.Status;
import io.grpc.Status.Code;
import java.io.ByteArrayOutputStream;
import java.io.PrintStream;
import java.util.HexFormat;
import java.util.List;
import java.util.UUID;
import java.util.stream.Stream;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class RedactionTest {
  private static final Metadata.Key<String> NOTE = Headers.ascii("note");

  @AutoClose private static final Rig rig = new Rig();
  @AutoClose private static TestBank bank;
  private static OperationsBlockingStub olga;

  private final String secret = UUID.randomUUID().toString();

  @BeforeAll
  static void start() {
    bank = TestBank.on(rig.database).start();
    olga = rig.operator(bank.ledger(), "olga");
  }

  @Test
  void aSuccessLosesItsResponseMetadataAndReferenceAndNeverRunsAgain() {
    bank.onPayout =
        (request, call) -> {
          Attempt.current().setOutcomeReference(secret);
          call.sendHeaders(note());
          call.sendMessage(PayoutResponse.newBuilder().setPayoutId(secret).build());
          call.close(Status.OK, note());
        };
    String id = bank.payout(secret).join().operationId();
    Operation before = get(olga, id);
    int starts = bank.starts.get();
    assertThat(tablesWith(secret)).containsExactly("operation");

    assertRedacts(byId(id), 1, 0);

    assertThat(tablesWith(secret)).isEmpty();
    assertThat(bank.payout(secret).join().verdict()).isEqualTo("APPLIED_WITHOUT_RESPONSE");
    assertThat(bank.starts).hasValue(starts);
    Operation after = get(olga, id);
    assertThat(after.getState()).isEqualTo(Operation.State.COMMITTED);
    assertThat(after.getExpireTime()).isEqualTo(before.getExpireTime());
    assertThat(after.getHistoryList())
        .extracting(Event::getActor, Event::getDetail)
        .containsExactly(tuple("olga", "redacted: ticket 7"));

    assertRedacts(byId(id), 0, 0);
    assertThat(get(olga, id)).isEqualTo(after);
  }

  @Test
  void theServersStatisticsKeepNoSampleOfWhatWasErased() {
    List<String> ids =
        List.of(unknown(bank.ledger(), secret + 1), unknown(bank.ledger(), secret + 2));
    rig.database.execute(
        "UPDATE opledger.operation SET labels = ? WHERE key_hash IN (sha256(?::bytea), sha256(?::bytea))",
        "payee=" + secret,
        secret + 1,
        secret + 2);
    for (String id : ids) {
      olga.resolveOperation(
          finding(get(olga, id), true)
              .setEvidence(secret)
              .setOutcomeReference(secret)
              .setResponseBytes(
                  PayoutResponse.newBuilder().setPayoutId(secret).build().toByteString())
              .build());
    }
    rig.database.execute("ANALYZE opledger.operation, opledger.event");

    ids.forEach(id -> assertRedacts(byId(id), 1, 0));

    assertThat(
            rig.database.queryStrings(
                "SELECT attname FROM pg_stats s WHERE schemaname = 'opledger' AND s::text ~ ?",
                secret + "|" + HexFormat.of().formatHex(secret.getBytes(UTF_8))))
        .isEmpty();
  }

  @Test
  void aRefusalKeepsOnlyItsCode() {
    bank.onPayout = (request, call) -> call.close(Status.NOT_FOUND.withDescription(secret), note());
    String id = bank.payout(secret).join().operationId();

    assertRedacts(byId(id), 1, 0);

    assertThat(tablesWith(secret)).isEmpty();
    Exchange<?> retry = bank.payout(secret).join();
    assertThat(retry.replayed()).isTrue();
    assertThat(retry.verdict()).isEqualTo("NOT_FOUND");
  }

  @Test
  void anUnknownIsLeftAloneAndOnceSettledLosesItsCauseAndEvidence() {
    String id = unknown(bank.ledger(), secret);
    rig.database.execute(
        "UPDATE opledger.operation SET cause = ? WHERE key_hash = sha256(?::bytea)",
        secret,
        secret);
    Operation unknown = get(olga, id);
    assertRedacts(byId(id), 0, 1);
    assertThat(get(olga, id)).isEqualTo(unknown);
    olga.resolveOperation(finding(unknown, true).setEvidence("paid " + secret).build());
    assertThat(tablesWith(secret)).containsExactly("event", "operation");

    assertRedacts(byId(id), 1, 0);

    assertThat(tablesWith(secret)).isEmpty();
    assertThat(get(olga, id).getHistoryList())
        .extracting(Event::getDetail)
        .containsExactly("(redacted)", "(redacted)", "(redacted)", "redacted: ticket 7");
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "the handler ended with INTERNAL, after an empty completion",
        "the handler did not end within the ledger's timeout"
      })
  void anUnknownLosesTheUpstreamsWordsWhateverTheLedgerSaidBeforeThem(String cause) {
    String id = unknown(bank.ledger(), secret);
    rig.database.execute(
        "UPDATE opledger.operation SET cause = ?, actor = NULL WHERE key_hash = sha256(?::bytea)",
        cause + ": card (" + secret + "): " + secret,
        secret);
    assertThat(tablesWith(secret)).containsExactly("event", "operation");

    assertRedacts(byId(id), 0, 1);

    assertThat(tablesWith(secret)).isEmpty();
    Operation after = get(olga, id);
    assertThat(after.getCause()).isEqualTo(cause + " (redacted: ticket 7)");
    assertRedacts(byId(id), 0, 1);
    assertThat(get(olga, id)).isEqualTo(after);
  }

  @Test
  void aStepWaitsForItsParentAndThenGoesWithIt() {
    StoredOrder order =
        StoredOrder.claim(rig.database, secret)
            .step("charge", State.COMMITTED)
            .step("notify", State.RELEASED);
    assertRedacts(byId(order.id("charge")), 0, 1);
    order.end(State.RELEASED);
    assertRedacts(byId(order.id()), 0, 3);
    assertRedacts(byCaller(secret), 0, 3);
    assertThat(get(olga, order.id("charge")).getOutcome().hasResponseBytes()).isTrue();

    olga.resolveOperation(finding(get(olga, order.id()), true).build());
    assertRedacts(byId(order.id()), 3, 0);
    assertThat(tablesWith(order.key())).isEmpty();

    rig.database.execute(order.ending("notify", State.COMMITTED));
    assertRedacts(byId(order.id()), 1, 0);
    assertThat(tablesWith(order.key())).isEmpty();
  }

  @Test
  void anIdReachesNoOtherOperationWithTheSameKey() {
    List<String> ids =
        Stream.of("alice a.B/C", "alice a.B/D", "bob a.B/C")
            .map(who -> who.split(" "))
            .map(who -> Command.of(Effect.EXTERNAL, who[0], who[1], secret, new byte[0]))
            .map(command -> bank.ledger().runOnce(command, attempt -> new byte[1]).operationId())
            .toList();

    assertRedacts(byId(ids.get(0)), 1, 0);

    assertThat(ids)
        .map(id -> get(olga, id).getOutcome().hasResponseBytes())
        .containsExactly(false, true, true);
  }

  /** There are enough rows for several slices of the primary key, and several batches in each. */
  @Test
  void aCallerIsFoundAllOverALargeTableAndNobodyElseIsTouched() {
    rig.database.execute(
        """
        INSERT INTO opledger.operation (
          claim_time, deadline, complete_time, expire_time, retention_millis, lease_millis,
          owner_instance, owner_call, owner_sending, state, effect,
          key_hash, caller, method, request_digest, outcome)
        SELECT now(), now(), now(), now() + interval '1 day', 1, 1, 1, n, 1, 'COMMITTED', 'EXTERNAL',
          sha256((n / 4)::text::bytea), sha256(CASE WHEN n % 100 < 2 THEN 'zoe' ELSE 'yan' END::bytea),
          'many/' || n % 4, sha256(''), ?
        FROM generate_series(1, 45000) n
        """,
        Outcome.success(new byte[1]).encode());
    try {
      assertRedacts(byCaller("zoe"), 900, 0);

      assertThat(
              rig.database.queryStrings(
                  "SELECT DISTINCT (caller = sha256('zoe')) = (length(outcome) = 18)"
                      + " FROM opledger.operation WHERE method LIKE 'many/%'"))
          .containsExactly("t");
      assertRedacts(byCaller("zoe"), 0, 0);
      assertThatThrownBy(() -> assertRedacts(byCaller("nobody"), 0, 0))
          .hasMessageContaining("NOT_FOUND");
    } finally {
      rig.database.execute("DELETE FROM opledger.operation WHERE method LIKE 'many/%'");
    }
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "state = 'REJECTED'",
        "expire_time = now()",
        "request_digest = sha256('other')",
        "owner_call = owner_call + 1",
        "parent_method = 'a.B/C'"
      })
  void theDatabaseRefusesAnyOtherChangeMadeTogetherWithARedaction(String change) {
    succeed(bank.ledger(), secret, "p");
    String where = " WHERE key_hash = sha256('" + secret + "')";
    String redaction =
        "UPDATE opledger.operation SET redact_time = now(), cause = 'c', actor = 'a',"
            + " outcome = '\\x010000000000ffffffff00000000ffffffff'";

    assertRefused(redaction + ", " + change + where);
    assertRefused(redaction.replace("x0100", "x0109") + where);
    assertRefused(redaction.replace("'c'", "NULL") + where);

    assertThat(rig.database.execute(redaction + where)).isOne();
    assertRefused("UPDATE opledger.operation SET " + change + where);
    assertRefused("UPDATE opledger.operation SET cause = 'another'" + where);
  }

  @Test
  void aRequestNeedsATargetAReasonAndAName() {
    String id = succeed(bank.ledger(), secret, secret).operationId();

    assertInvalid("reason", byId(id).setReason(" \n"));
    assertInvalid("reason", byId(id).setReason("r".repeat(1025)));
    assertInvalid("id", byId("op1_"));
    assertInvalid("id", byId(id).clearTarget());
    assertInvalid("caller", byCaller(""));
    assertFails(Code.NOT_FOUND, () -> olga.redactOperations(byId("op1_" + "0".repeat(44)).build()));
    OperationsBlockingStub nameless = rig.operator(bank.ledger(), "");
    assertFails(Code.UNAUTHENTICATED, () -> nameless.redactOperations(byId(id).build()));

    assertThat(get(nameless, id).getOutcome().hasResponse()).isTrue();
  }

  @Test
  void readsOfAResponseAndRedactionsAreLoggedWithTheOperatorAndNotTheCaller() {
    Command command = Command.of(Effect.EXTERNAL, secret, "a.B/C", secret, new byte[0]);
    String id = bank.ledger().runOnce(command, attempt -> secret.getBytes(UTF_8)).operationId();
    PrintStream original = System.err;
    ByteArrayOutputStream log = new ByteArrayOutputStream();
    System.setErr(new PrintStream(log, true, UTF_8));
    try {
      get(olga, id);
      assertRedacts(byCaller(secret), 1, 0);
      get(olga, id);
    } finally {
      System.setErr(original);
    }

    assertThat(log.toString(UTF_8)).doesNotContain(secret);
    assertThat(log.toString(UTF_8).lines().filter(line -> line.contains("by=\"olga\"")))
        .satisfiesExactly(
            read -> assertThat(read).contains("Response read", id),
            redaction -> assertThat(redaction).contains("redacted=1"));
  }

  @Test
  void anActorSupplierThatRefusesWritersDoesNotStopReading() {
    String id = succeed(bank.ledger(), secret, "p").operationId();
    OperationsBlockingStub reader =
        rig.operator(
            OperationsService.builder(bank.ledger())
                .actor(
                    () -> {
                      throw Status.PERMISSION_DENIED.asRuntimeException();
                    }));

    assertFails(Code.PERMISSION_DENIED, () -> reader.redactOperations(byId(id).build()));
    assertThat(get(reader, id).getOutcome().hasResponseBytes()).isTrue();
  }

  private Metadata note() {
    Metadata metadata = new Metadata();
    metadata.put(NOTE, secret);
    return metadata;
  }

  /** The ledger's tables in which any column holds the text, as text or as bytes. */
  private static List<String> tablesWith(String text) {
    String pattern = text + "|" + HexFormat.of().formatHex(text.getBytes(UTF_8));
    return rig
        .database
        .queryStrings("SELECT tablename FROM pg_tables WHERE schemaname = 'opledger' ORDER BY 1")
        .stream()
        .filter(
            table ->
                rig.database.queryLong(
                        "SELECT count(*) FROM opledger." + table + " t WHERE t::text ~ ?", pattern)
                    > 0)
        .toList();
  }

  private static RedactOperationsRequest.Builder byId(String id) {
    return RedactOperationsRequest.newBuilder().setId(id).setReason("ticket 7");
  }

  private static RedactOperationsRequest.Builder byCaller(String caller) {
    return byId("").setCaller(caller);
  }

  private static void assertRedacts(
      RedactOperationsRequest.Builder request, long redacted, long unsettled) {
    assertThat(olga.redactOperations(request.build()))
        .isEqualTo(
            RedactOperationsResponse.newBuilder()
                .setRedacted(redacted)
                .setUnsettled(unsettled)
                .build());
  }

  private static void assertInvalid(String field, RedactOperationsRequest.Builder request) {
    assertThat(assertFails(Code.INVALID_ARGUMENT, () -> olga.redactOperations(request.build())))
        .startsWith(field + ": ");
  }

  private static void assertRefused(String sql) {
    assertThatThrownBy(() -> rig.database.execute(sql))
        .rootCause()
        .hasMessageContaining("a COMMITTED operation cannot be changed");
  }
}
