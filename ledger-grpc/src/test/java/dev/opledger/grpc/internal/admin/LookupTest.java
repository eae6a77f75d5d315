package dev.opledger.grpc.internal.admin;

import static dev.opledger.grpc.internal.admin.Rig.assertFails;
import static dev.opledger.grpc.internal.admin.Rig.command;
import static dev.opledger.grpc.internal.admin.Rig.get;
import static dev.opledger.grpc.internal.admin.Rig.succeed;
import static dev.opledger.grpc.internal.admin.Rig.unknown;
import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.Command;
import dev.opledger.Effect;
import dev.opledger.RejectedException;
import dev.opledger.Result;
import dev.opledger.demo.v1.PayoutResponse;
import dev.opledger.grpc.OperationsService;
import dev.opledger.jdbc.PostgresLedger;
import dev.opledger.v1.GetStatsRequest;
import dev.opledger.v1.ListOperationsRequest;
import dev.opledger.v1.ListOperationsResponse;
import dev.opledger.v1.Operation;
import dev.opledger.v1.OperationsGrpc.OperationsBlockingStub;
import dev.opledger.v1.Stats;
import io.grpc.Status;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Optional;
import java.util.concurrent.atomic.AtomicBoolean;
import org.assertj.core.api.ThrowableAssert.ThrowingCallable;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;

/** On-call finds an operation with no more than a key or an id. */
class LookupTest {
  @AutoClose private final Rig rig = new Rig();
  private final PostgresLedger ledger = rig.ledger();
  private final OperationsBlockingStub operator = rig.operator(ledger, "olga");

  @Test
  void aKeyAloneFindsEveryCallersOperationsAndFiltersNarrowThem() {
    String alices = succeed(ledger, "rent", "p").operationId();
    String bobs = unknown(ledger, Command.of(Effect.EXTERNAL, "bob", "a.B/C", "rent", new byte[0]));
    String other = succeed(ledger, "Rent", "p").operationId();

    for (String key : List.of("rent", " rent ", "\"rent\"")) {
      assertThat(ids(list().setIdempotencyKey(key))).containsExactly(bobs, alices);
    }
    for (String method : List.of("a.B/C", "/a.B/C", "a.B.C")) {
      assertThat(ids(list().setMethod(method))).containsExactly(bobs);
    }
    assertThat(ids(list().setCaller("alice"))).containsExactly(other, alices);
    assertThat(ids(list().setIdempotencyKey("rent").setCaller("alice"))).containsExactly(alices);
    assertThat(ids(list().setState(Operation.State.COMPLETION_UNKNOWN))).containsExactly(bobs);
    assertThat(ids(list().setIdempotencyKey("rent' OR 1=1 --"))).isEmpty();
    assertThat(get(operator, " " + bobs.toUpperCase(Locale.ROOT) + "\n").getId()).isEqualTo(bobs);

    Stats stats = operator.getStats(GetStatsRequest.getDefaultInstance());
    assertThat(stats.getCompletionUnknown()).isEqualTo(1);
    assertThat(stats.getInProgress()).isZero();
    assertThat(stats.getLiveInstances()).isEqualTo(1);
    assertThat(stats.getOldestUnknownTime()).isEqualTo(get(operator, bobs).getClaimTime());
  }

  @Test
  void pagesNeitherSkipNorRepeatAcrossEqualTimesAndNewArrivals() {
    for (int i = 0; i < 12; i++) {
      unknown(ledger, "unknown-" + i);
    }
    rig.database.execute("UPDATE opledger.operation SET claim_time = now()");
    for (int i = 0; i < 8; i++) {
      succeed(ledger, "done-" + i, "p");
    }
    List<String> all = ids(list());

    List<String> paged = new ArrayList<>();
    String token = "";
    int pages = 0;
    do {
      ListOperationsResponse page =
          operator.listOperations(list().setPageSize(5).setPageToken(token).build());
      page.getOperationsList().forEach(operation -> paged.add(operation.getId()));
      assertThat(page.getOperationsList()).noneMatch(Operation::hasOutcome);
      token = page.getNextPageToken();
      succeed(ledger, "arrival-" + pages++, "p");
    } while (!token.isEmpty());

    assertThat(paged).hasSize(20).isEqualTo(all);
    assertThat(pages).isEqualTo(4);
  }

  @Test
  void aResponseShowsAsJsonOnceItsDescriptorIsKnownAndAsBytesOtherwise() {
    AtomicBoolean known = new AtomicBoolean();
    OperationsBlockingStub live =
        rig.operator(
            OperationsService.builder(ledger)
                .descriptors(
                    method ->
                        Optional.of(
                                PayoutResponse.getDescriptor()
                                    .getFile()
                                    .findServiceByName("Bank")
                                    .findMethodByName("Payout"))
                            .filter(unused -> known.get() && method.equals(Rig.PAYOUT))));
    String id = succeed(ledger, "k", "p-1").operationId();
    String garbled = ledger.runOnce(command("garbled"), attempt -> new byte[] {-1}).operationId();

    assertThat(get(live, id).getOutcome().getResponseBytes())
        .isEqualTo(PayoutResponse.newBuilder().setPayoutId("p-1").build().toByteString());
    known.set(true);
    assertThat(
            get(live, id)
                .getOutcome()
                .getResponse()
                .getStructValue()
                .getFieldsOrThrow("payoutId")
                .getStringValue())
        .isEqualTo("p-1");
    assertThat(get(live, garbled).getOutcome().getResponseBytes().toByteArray())
        .containsExactly(-1);
  }

  @Test
  void aRefusalShowsItsCodeAndMessage() {
    Result result =
        ledger.runOnce(
            command("k"),
            attempt -> {
              throw new RejectedException("no funds");
            });

    Operation operation = get(operator, result.operationId());
    assertThat(operation.getState()).isEqualTo(Operation.State.REJECTED);
    assertThat(operation.getOutcome().getCode()).isEqualTo("FAILED_PRECONDITION");
    assertThat(operation.getOutcome().getMessage()).isEqualTo("no funds");
  }

  @Test
  void malformedInputIsRefusedNamingItsField() {
    String id = unknown(ledger, "one");
    unknown(ledger, "two");
    String token = operator.listOperations(list().setPageSize(1).build()).getNextPageToken();

    for (String malformed : List.of("", "one", id.substring(1), id + "0", "x".repeat(100_000))) {
      assertInvalid("id", () -> get(operator, malformed));
    }
    for (String malformed : List.of("?", "AAAA", token.substring(0, token.length() - 4))) {
      assertInvalid("page_token", () -> ids(list().setPageToken(malformed)));
    }
    assertInvalid("page_token", () -> ids(list().setPageToken(token).setCaller("alice")));
    assertInvalid("page_size", () -> ids(list().setPageSize(-1)));
    assertInvalid("state", () -> ids(list().setStateValue(99)));
    assertInvalid("idempotency_key", () -> ids(list().setIdempotencyKey("k".repeat(256))));
    assertInvalid("method", () -> ids(list().setMethod("a.B/\0")));
    assertThat(ids(list().setPageSize(Integer.MAX_VALUE))).hasSize(2);
    assertFails(Status.Code.NOT_FOUND, () -> get(operator, "op1_" + "0".repeat(44)));
  }

  @Test
  void aDatabaseThatCannotBeUsedIsUnavailableRatherThanEmpty() {
    rig.database.execute("ALTER TABLE opledger.operation RENAME TO gone");

    assertFails(Status.Code.UNAVAILABLE, () -> ids(list()));
  }

  private static void assertInvalid(String field, ThrowingCallable call) {
    assertThat(assertFails(Status.Code.INVALID_ARGUMENT, call)).startsWith(field + ": ");
  }

  private static ListOperationsRequest.Builder list() {
    return ListOperationsRequest.newBuilder();
  }

  private List<String> ids(ListOperationsRequest.Builder request) {
    return operator.listOperations(request.build()).getOperationsList().stream()
        .map(Operation::getId)
        .toList();
  }
}
