package dev.opledger.grpc.internal.admin;

import static dev.opledger.grpc.internal.admin.Rig.assertFails;
import static dev.opledger.grpc.internal.admin.Rig.command;
import static dev.opledger.grpc.internal.admin.Rig.eventually;
import static dev.opledger.grpc.internal.admin.Rig.finding;
import static dev.opledger.grpc.internal.admin.Rig.get;
import static dev.opledger.grpc.internal.admin.Rig.succeed;
import static dev.opledger.grpc.internal.admin.Rig.unknown;
import static org.assertj.core.api.Assertions.assertThat;

import com.google.protobuf.ByteString;
import com.google.protobuf.Value;
import com.google.protobuf.util.JsonFormat;
import dev.opledger.Command;
import dev.opledger.Effect;
import dev.opledger.Result;
import dev.opledger.demo.v1.TransferResponse;
import dev.opledger.fixtures.Slow;
import dev.opledger.jdbc.PostgresLedger;
import dev.opledger.v1.Event;
import dev.opledger.v1.GetStatsRequest;
import dev.opledger.v1.ListOperationsRequest;
import dev.opledger.v1.Operation;
import dev.opledger.v1.OperationsGrpc.OperationsBlockingStub;
import dev.opledger.v1.ResolveOperationRequest;
import io.grpc.Status;
import java.io.IOException;
import java.time.Duration;
import java.time.Instant;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Future;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** What {@code ResolveOperation} accepts, and what it refuses. */
@Tag(Slow.TAG)
class FindingsTest {
  private static final Command TRANSFER =
      Command.of(Effect.EXTERNAL, "alice", "opledger.demo.v1.Bank/Transfer", "k", new byte[0]);

  @AutoClose private final Rig rig = new Rig();
  private final PostgresLedger ledger = rig.ledger(builder -> builder.maxStoredResponseBytes(1000));
  private final OperationsBlockingStub olga = rig.operator(ledger, "olga");

  @Test
  void appliedGivesTheRetryTheTypedResponseAndMayBeRepeated() throws IOException {
    Operation unknown = get(olga, unknown(ledger, TRANSFER));
    ResolveOperationRequest request =
        finding(unknown, true)
            .setOutcomeReference("transfers/42")
            .setResponse(json("{'transfer_id': 42, 'fromBalance': '9007199254740993'}"))
            .build();

    Operation settled = olga.resolveOperation(request);

    assertThat(settled.getState()).isEqualTo(Operation.State.COMMITTED);
    assertThat(settled.getOutcomeReference()).isEqualTo("transfers/42");
    assertThat(settled.getHistoryList())
        .extracting(Event::getState)
        .containsExactly(Operation.State.COMPLETION_UNKNOWN, Operation.State.COMMITTED);
    assertThat(settled.getHistory(1).getActor()).isEqualTo("olga");
    assertThat(settled.getHistory(1).getDetail()).isEqualTo("asked the provider");
    assertThat(olga.resolveOperation(request)).isEqualTo(settled);
    Result.Applied retry = (Result.Applied) ledger.runOnce(TRANSFER, attempt -> new byte[0]);
    assertThat(TransferResponse.parseFrom(retry.response().orElseThrow()))
        .isEqualTo(
            TransferResponse.newBuilder()
                .setTransferId(42)
                .setFromBalance(9007199254740993L)
                .build());
  }

  @Test
  void aNumberTypedForAStringFieldKeepsItsSpelling() throws IOException {
    Operation unknown = get(olga, unknown(ledger, "k"));

    Operation settled =
        olga.resolveOperation(
            finding(unknown, true).setResponse(json("{'payout_id': 42}")).build());

    assertThat(settled.getOutcome().getResponse()).isEqualTo(json("{'payoutId': '42'}"));
  }

  @Test
  void anEmptyResponseIsReplayedAndAnAbsentOneIsNotInvented() throws IOException {
    olga.resolveOperation(
        finding(get(olga, unknown(ledger, "empty")), true).setResponse(json("{}")).build());
    olga.resolveOperation(finding(get(olga, unknown(ledger, "absent")), true).build());

    assertThat(((Result.Applied) succeed(ledger, "empty", "again")).response().orElseThrow())
        .isEmpty();
    assertThat(((Result.Applied) succeed(ledger, "absent", "again")).response()).isEmpty();
  }

  @Test
  void aFindingAboutAnEarlierAttemptCannotSettleALaterOne() {
    String id = unknown(ledger, "k");
    ResolveOperationRequest first = finding(get(olga, id), false).build();
    assertThat(olga.resolveOperation(first)).isEqualTo(olga.resolveOperation(first));
    unknown(ledger, "k");

    assertThat(assertFails(Status.Code.ABORTED, () -> olga.resolveOperation(first)))
        .contains("etag");

    Operation second = get(olga, id);
    assertThat(second.getAttempt()).isEqualTo(2);
    assertThat(second.getState()).isEqualTo(Operation.State.COMPLETION_UNKNOWN);
  }

  @Test
  void onlyAnUnknownCanBeResolved() {
    String id =
        ledger
            .runOnce(
                command("k"),
                attempt -> {
                  assertRefusedAs("IN_PROGRESS", attempt.operationId());
                  return new byte[0];
                })
            .operationId();

    assertRefusedAs("COMMITTED", id);
  }

  @Test
  void notAppliedWaitsUntilTheAttemptShouldBeOverAndSaysWhen() throws Exception {
    PostgresLedger hasty =
        rig.ledger(builder -> builder.timeout(Duration.ofSeconds(2)).lease(Duration.ofHours(1)));
    CountDownLatch end = new CountDownLatch(1);
    rig.closeAtEnd(end::countDown);
    Future<Result> owner =
        rig.threads.submit(
            () ->
                hasty.runOnce(
                    command("k"),
                    attempt -> {
                      end.await();
                      return new byte[0];
                    }));
    eventually()
        .until(
            () -> olga.getStats(GetStatsRequest.getDefaultInstance()).getCompletionUnknown() == 1);
    Operation unknown =
        olga.listOperations(ListOperationsRequest.getDefaultInstance()).getOperations(0);

    String why =
        assertFails(
            Status.Code.FAILED_PRECONDITION,
            () -> olga.resolveOperation(finding(unknown, false).build()));

    Matcher time = Pattern.compile("allowed from (\\S+Z)").matcher(why);
    assertThat(time.find()).as(why).isTrue();
    assertThat(Instant.parse(time.group(1)).getEpochSecond() - unknown.getClaimTime().getSeconds())
        .isBetween(3601L, 3603L);
    rig.database.execute(
        "UPDATE opledger.operation SET deadline = (deadline AT TIME ZONE 'UTC' - interval '2 hours') AT TIME ZONE 'UTC'");
    assertThat(olga.resolveOperation(finding(unknown, false).build()).getState())
        .isEqualTo(Operation.State.RELEASED);
    assertThat(owner).isNotDone();
  }

  @Test
  void aMalformedFindingIsRefusedNamingItsFieldAndChangesNothing() throws IOException {
    Operation unknown = get(olga, unknown(ledger, TRANSFER));

    assertInvalid("id", finding(unknown, true).setId("k"));
    assertInvalid("etag", finding(unknown, true).clearEtag());
    assertInvalid("finding", finding(unknown, true).clearFinding());
    assertInvalid("finding", finding(unknown, true).setFindingValue(7));
    assertInvalid("evidence", finding(unknown, true).setEvidence(" "));
    assertInvalid("evidence", finding(unknown, false).setEvidence("e".repeat(4097)));
    for (String response :
        List.of(
            "{'payout_id': 'p'}",
            "{'transfer_id': 'many'}",
            "{'transfer_id': 1.5}",
            "{'transfer_id': 9007199254740993}",
            "{'" + "x".repeat(100_000) + "': 1}",
            "'text'",
            "[]",
            "null")) {
      assertInvalid("response", finding(unknown, true).setResponse(json(response)));
    }
    assertInvalid("response", finding(unknown, false).setResponse(json("{}")));
    assertInvalid("outcome_reference", finding(unknown, false).setOutcomeReference("r"));
    assertInvalid(
        "response_bytes", finding(unknown, true).setResponseBytes(ByteString.fromHex("ff")));
    assertInvalid(
        "response_bytes",
        finding(unknown, true).setResponseBytes(ByteString.fromHex("0801".repeat(501))));
    assertFails(
        Status.Code.UNAUTHENTICATED,
        () -> rig.operator(ledger, null).resolveOperation(finding(unknown, true).build()));

    assertThat(get(olga, unknown.getId())).isEqualTo(unknown);
  }

  @Test
  void aMethodWithNoDescriptorTakesItsResponseAsBytes() throws IOException {
    Operation unknown =
        get(olga, unknown(ledger, Command.of(Effect.EXTERNAL, "alice", "a.B/C", "k", new byte[0])));
    ByteString bytes = ByteString.fromHex("ff");

    assertInvalid("response", finding(unknown, true).setResponse(json("{}")));
    Operation settled =
        olga.resolveOperation(finding(unknown, true).setResponseBytes(bytes).build());

    assertThat(settled.getOutcome().getResponseBytes()).isEqualTo(bytes);
  }

  private void assertRefusedAs(String state, String id) {
    Operation before = get(olga, id);
    for (boolean applied : List.of(true, false)) {
      ResolveOperationRequest request = finding(before, applied).build();
      assertThat(assertFails(Status.Code.FAILED_PRECONDITION, () -> olga.resolveOperation(request)))
          .contains("is " + state);
    }
    assertThat(get(olga, id)).isEqualTo(before);
  }

  private void assertInvalid(String field, ResolveOperationRequest.Builder request) {
    assertThat(
            assertFails(Status.Code.INVALID_ARGUMENT, () -> olga.resolveOperation(request.build())))
        .startsWith(field + ": ")
        .hasSizeLessThan(500);
  }

  private static Value json(String singleQuoted) throws IOException {
    Value.Builder value = Value.newBuilder();
    JsonFormat.parser().merge(singleQuoted.replace('\'', '"'), value);
    return value.build();
  }
}
