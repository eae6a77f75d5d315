package dev.opledger.grpc.internal.admin;

import static dev.opledger.grpc.internal.admin.Rig.assertFails;
import static dev.opledger.grpc.internal.admin.Rig.finding;
import static dev.opledger.grpc.internal.admin.Rig.get;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.fail;
import static org.assertj.core.api.Assertions.within;

import com.google.protobuf.ByteString;
import dev.opledger.Command;
import dev.opledger.Effect;
import dev.opledger.Ledger;
import dev.opledger.Result;
import dev.opledger.fixtures.Waiting;
import dev.opledger.internal.Engine;
import dev.opledger.internal.model.OperationId;
import dev.opledger.internal.model.Outcome;
import dev.opledger.internal.model.State;
import dev.opledger.internal.store.Inspection;
import dev.opledger.jdbc.LedgerMetrics;
import dev.opledger.jdbc.PostgresLedger;
import dev.opledger.v1.GetStatsRequest;
import dev.opledger.v1.ListOperationsRequest;
import dev.opledger.v1.ListOperationsResponse;
import dev.opledger.v1.Operation;
import dev.opledger.v1.OperationsGrpc.OperationsBlockingStub;
import dev.opledger.v1.ResolveOperationRequest.Finding;
import io.grpc.Status.Code;
import io.micrometer.core.instrument.simple.SimpleMeterRegistry;
import java.io.IOException;
import java.sql.Connection;
import java.sql.SQLException;
import java.sql.Statement;
import java.time.Duration;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.List;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;

/** Steps as operators see them, and findings on an operation that has some. */
class UnfinishedTest {
  @AutoClose private static final Rig rig = new Rig();
  private static PostgresLedger ledger;
  private static OperationsBlockingStub olga;

  @BeforeAll
  static void start() {
    ledger =
        rig.ledger(
            builder ->
                builder.transactions(rig.database.pool(1)).databaseTimeout(Duration.ofMinutes(1)));
    olga = rig.operator(ledger, "olga");
  }

  @ParameterizedTest
  @CsvSource({
    "COMMITTED, true",
    "IN_PROGRESS, true",
    "COMPLETION_UNKNOWN, true",
    "REJECTED, false",
    "RELEASED, false"
  })
  void aReleasedOperationIsUnfinishedIfAStepMayHaveActed(State step, boolean unfinished) {
    long before = count();
    StoredOrder order = order().step("charge", step);
    assertUnfinished(order, false);

    order.end(State.RELEASED);

    assertUnfinished(order, unfinished);
    assertThat(count()).isEqualTo(before + (unfinished ? 1 : 0));
    assertThat(get(olga, order.id()).hasExpireTime()).isEqualTo(!unfinished);
  }

  @Test
  void theGaugeCountsThem() {
    unfinished();
    SimpleMeterRegistry registry = new SimpleMeterRegistry();
    new LedgerMetrics(ledger).bindTo(registry);

    assertThat(registry.get("opledger.unfinished").gauge().value())
        .isPositive()
        .isEqualTo((double) count());
  }

  @Test
  void stepsNameTheirParentAndAreListedByIt() {
    StoredOrder order = order().step("reserve", State.COMMITTED).step("charge", State.REJECTED);
    unfinished();
    var steps = ListOperationsRequest.newBuilder().setParentId(order.id()).setPageSize(1);

    ListOperationsResponse first = olga.listOperations(steps.build());
    assertThat(first.getOperationsList())
        .extracting(Operation::getId)
        .containsExactly(order.id("charge"));
    assertThat(ids(steps.clone().setPageToken(first.getNextPageToken())))
        .containsExactly(order.id("reserve"));
    assertThat(ids(steps.clone().setMethod("shop.Shop.PlaceOrder#reserve")))
        .containsExactly(order.id("reserve"));
    assertThat(ids(steps.clone().setIdempotencyKey("another"))).isEmpty();
    assertThat(ids(steps.clone().setParentId(order.id("charge")))).isEmpty();
    assertThat(assertFails(Code.INVALID_ARGUMENT, () -> ids(steps.setParentId("op1_"))))
        .startsWith("parent_id");

    Operation step = get(olga, order.id("reserve"));
    assertThat(step.getParentId()).isEqualTo(order.id());
    assertThat(step.hasExpireTime()).isFalse();
    assertThat(step.getOutcome().getResponseBytes().toStringUtf8()).isEqualTo(order.key());
    assertThat(get(olga, order.id()).getParentId()).isEmpty();
  }

  @ParameterizedTest
  @EnumSource(names = {"NOT_APPLIED", "REJECTED"})
  void itStopsBeingUnfinishedWhenItsLastStepTurnsOutToHaveHadNoEffect(Finding finding) {
    StoredOrder order =
        order()
            .step("a", State.COMPLETION_UNKNOWN)
            .step("b", State.COMPLETION_UNKNOWN)
            .end(State.RELEASED);

    resolve(order.id("a"), finding);
    assertUnfinished(order, true);
    resolve(order.id("b"), finding);

    assertUnfinished(order, false);
    assertThat(Instant.ofEpochSecond(get(olga, order.id()).getExpireTime().getSeconds()))
        .isCloseTo(Instant.now().plus(Duration.ofHours(1)), within(10, ChronoUnit.MINUTES));
    assertFails(Code.FAILED_PRECONDITION, () -> resolve(order.id(), Finding.APPLIED));
  }

  @Test
  void aStepsLateSuccessMakesItUnfinishedAgain() {
    StoredOrder order = order().step("charge", State.RELEASED).end(State.RELEASED);

    rig.database.execute(order.ending("charge", State.COMMITTED));

    assertUnfinished(order, true);
  }

  @Test
  void aReleaseThatWaitedForAStepsClaimSeesTheStep() throws Exception {
    StoredOrder order = order();

    behind(order.claiming("charge"), () -> order.end(State.RELEASED)).get();

    assertUnfinished(order, true);
  }

  @Test
  void aParentAndItsStepThatAreReleasedAtOnceLeaveNothingUnfinished() throws Exception {
    StoredOrder one = order().step("charge", State.IN_PROGRESS);
    behind(
            one.ending(State.RELEASED),
            () -> rig.database.execute(one.ending("charge", State.RELEASED)))
        .get();
    assertUnfinished(one, false);

    StoredOrder other = order().step("charge", State.IN_PROGRESS);
    behind(other.ending("charge", State.RELEASED), () -> other.end(State.RELEASED)).get();
    assertUnfinished(other, false);
  }

  @Test
  void aFindingOfAppliedFinishesIt() {
    StoredOrder order = unfinished();

    Operation settled =
        olga.resolveOperation(
            finding(get(olga, order.id()), true)
                .setResponseBytes(ByteString.copyFromUtf8("by hand"))
                .build());

    assertThat(settled.getState()).isEqualTo(Operation.State.COMMITTED);
    assertThat(settled.hasExpireTime()).isTrue();
    assertUnfinished(order, false);
    assertThat(((Result.Applied) retry(order)).response().orElseThrow())
        .asString()
        .isEqualTo("by hand");
  }

  @Test
  void aFindingOfRejectedKeepsARetryFromUsingTheRefundedCharge() {
    StoredOrder order = unfinished();

    assertThat(resolve(order.id(), Finding.REJECTED).getState())
        .isEqualTo(Operation.State.REJECTED);

    assertUnfinished(order, false);
    assertThat(retry(order)).isInstanceOf(Result.Rejected.class);
  }

  @Test
  void itCannotBeFoundNotApplied() {
    StoredOrder order = unfinished();

    assertThat(
            assertFails(Code.FAILED_PRECONDITION, () -> resolve(order.id(), Finding.NOT_APPLIED)))
        .contains("unfinished", "APPLIED or REJECTED");

    assertUnfinished(order, true);
  }

  @ParameterizedTest
  @CsvSource({
    "IN_PROGRESS, APPLIED",
    "IN_PROGRESS, REJECTED",
    "COMPLETION_UNKNOWN, APPLIED",
    "COMPLETION_UNKNOWN, REJECTED"
  })
  void aFindingIsRefusedWhileAStepIsRunningOrUnknown(State step, Finding finding) {
    StoredOrder order =
        order().step("reserve", State.COMMITTED).step("charge", step).end(State.RELEASED);
    var request = finding(get(olga, order.id()), true).setFinding(finding);

    for (boolean validateOnly : List.of(true, false)) {
      request.setValidateOnly(validateOnly);
      assertThat(
              assertFails(Code.FAILED_PRECONDITION, () -> olga.resolveOperation(request.build())))
          .contains(order.id("charge"), "#charge");
    }
    // The write has the same condition, since a failover can undo what was read before it.
    Inspection inspection = Engine.of(ledger).inspection();
    var parent = inspection.find(OperationId.parse(order.id())).orElseThrow().operation();
    assertThat(inspection.settle(parent, Outcome.refusal("no"), "", "evidence", "olga")).isFalse();
    assertUnfinished(order, true);

    rig.database.execute(order.ending("charge", State.COMMITTED));
    assertThat(olga.resolveOperation(request.build()).getUnfinished()).isFalse();
  }

  @Test
  void aFindingLosesToARetryThatClaimsFirstEvenIfThatIsReleasedAgain() throws Exception {
    StoredOrder order = unfinished();
    String wholeRetry =
        order.claimingAgain() + order.claiming("ship") + order.ending(State.RELEASED);

    behind(wholeRetry, () -> assertFails(Code.ABORTED, () -> resolve(order.id(), Finding.REJECTED)))
        .get();

    assertUnfinished(order, true);
  }

  @Test
  void anUnknownParentKeepsItsStepsThroughAFindingOfNotApplied() {
    StoredOrder order = order().step("charge", State.COMPLETION_UNKNOWN);
    rig.database.execute(
        "UPDATE opledger.operation SET effect = 'EXTERNAL' WHERE key_hash = sha256(?::bytea)",
        order.key());
    order.end(State.COMPLETION_UNKNOWN);
    assertFails(Code.FAILED_PRECONDITION, () -> resolve(order.id(), Finding.REJECTED));

    assertThat(resolve(order.id(), Finding.NOT_APPLIED).getUnfinished()).isTrue();
    assertThat(resolve(order.id(), Finding.NOT_APPLIED).getHistoryList()).hasSize(2);
  }

  @Test
  void aHandlersUnknownChargeIsFoundThroughItsParentAndARetryFinishesTheOrder() {
    Command command = Command.of(Effect.TRANSACTIONAL, "alice", "shop.Shop/Buy", "k", new byte[0]);
    AtomicInteger charges = new AtomicInteger();
    Ledger.Block charge =
        step -> {
          charges.incrementAndGet();
          throw new IOException("the provider hung up");
        };
    Ledger.Block handler = attempt -> attempt.step("charge", "10 EUR", charge);
    String id = ledger.runOnce(command, handler).operationId();
    assertThat(ids(ListOperationsRequest.newBuilder().setUnfinished(true))).contains(id);
    assertFails(Code.FAILED_PRECONDITION, () -> resolve(id, Finding.REJECTED));

    String step = ids(ListOperationsRequest.newBuilder().setParentId(id)).get(0);
    olga.resolveOperation(
        finding(get(olga, step), true).setResponseBytes(ByteString.copyFromUtf8("ch_1")).build());
    Operation seen = get(olga, id);
    assertThat(seen.getUnfinished()).isTrue();
    Result retry = ledger.runOnce(command, handler);

    assertThat(((Result.Applied) retry).response().orElseThrow()).asString().isEqualTo("ch_1");
    assertThat(charges).hasValue(1);
    assertThat(get(olga, id).getUnfinished()).isFalse();
    var refund = finding(seen, true).setFinding(Finding.REJECTED).build();
    assertFails(Code.ABORTED, () -> olga.resolveOperation(refund));
  }

  /**
   * Starts {@code second} while {@code first} is uncommitted, and commits once it waits or ends.
   */
  private static Future<?> behind(String first, Runnable second) throws SQLException {
    try (Connection open = rig.database.connect();
        Statement statement = open.createStatement()) {
      open.setAutoCommit(false);
      statement.execute(first);
      Future<?> started = rig.threads.submit(second);
      Waiting.until(
          () -> started.isDone() || rig.database.sessions("wait_event_type = 'Lock'") > 0);
      open.commit();
      return started;
    }
  }

  private static StoredOrder order() {
    return StoredOrder.claim(rig.database, "alice");
  }

  private static StoredOrder unfinished() {
    return order().step("charge", State.COMMITTED).end(State.RELEASED);
  }

  private static Operation resolve(String id, Finding finding) {
    return olga.resolveOperation(finding(get(olga, id), true).setFinding(finding).build());
  }

  private static Result retry(StoredOrder order) {
    return ledger.runOnce(order.command(), attempt -> fail("it ran again"));
  }

  private static long count() {
    return olga.getStats(GetStatsRequest.getDefaultInstance()).getUnfinished();
  }

  private static List<String> ids(ListOperationsRequest.Builder request) {
    return olga.listOperations(request.build()).getOperationsList().stream()
        .map(Operation::getId)
        .toList();
  }

  private static void assertUnfinished(StoredOrder order, boolean unfinished) {
    var listing = ListOperationsRequest.newBuilder().setUnfinished(true);
    assertThat(get(olga, order.id()).getUnfinished()).isEqualTo(unfinished);
    assertThat(ids(listing).contains(order.id())).isEqualTo(unfinished);
    assertThat(ids(listing.setIdempotencyKey(order.key()))).hasSize(unfinished ? 1 : 0);
  }
}
