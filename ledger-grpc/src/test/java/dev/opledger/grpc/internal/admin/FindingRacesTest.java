package dev.opledger.grpc.internal.admin;

import static dev.opledger.grpc.internal.admin.Rig.assertFails;
import static dev.opledger.grpc.internal.admin.Rig.command;
import static dev.opledger.grpc.internal.admin.Rig.eventually;
import static dev.opledger.grpc.internal.admin.Rig.finding;
import static dev.opledger.grpc.internal.admin.Rig.get;
import static dev.opledger.grpc.internal.admin.Rig.succeed;
import static dev.opledger.grpc.internal.admin.Rig.unknown;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.catchThrowable;

import com.google.protobuf.ByteString;
import dev.opledger.Result;
import dev.opledger.demo.v1.PayoutResponse;
import dev.opledger.fixtures.Slow;
import dev.opledger.internal.model.Identity;
import dev.opledger.jdbc.LedgerMetrics;
import dev.opledger.jdbc.PostgresLedger;
import dev.opledger.v1.Event;
import dev.opledger.v1.ListOperationsRequest;
import dev.opledger.v1.Operation;
import dev.opledger.v1.OperationsGrpc.OperationsBlockingStub;
import io.grpc.Status;
import io.micrometer.core.instrument.MeterRegistry;
import io.micrometer.core.instrument.simple.SimpleMeterRegistry;
import java.sql.Connection;
import java.sql.SQLException;
import java.sql.Statement;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Future;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/**
 * Races are staged under a row lock, so that each side has decided on its write before either can
 * land.
 */
@Tag(Slow.TAG)
class FindingRacesTest {
  private static final ByteString OWNERS =
      PayoutResponse.newBuilder().setPayoutId("owner").build().toByteString();
  private static final ByteString OPERATORS =
      PayoutResponse.newBuilder().setPayoutId("operator").build().toByteString();

  @AutoClose private final Rig rig = new Rig();
  private final PostgresLedger ledger =
      rig.ledger(builder -> builder.databaseTimeout(Duration.ofMinutes(1)));
  private final OperationsBlockingStub olga = rig.operator(ledger, "olga");
  private final CountDownLatch providerAnswers = new CountDownLatch(1);
  private PostgresLedger overdue;

  @Test
  void ofTwoOppositeFindingsOneWinsAndTheOtherIsToldWhy() throws Exception {
    OperationsBlockingStub omar = rig.operator(ledger, "omar");
    for (boolean firstSaysApplied : List.of(true, false)) {
      Operation unknown = get(olga, unknown(ledger, "k-" + firstSaysApplied));
      Future<Operation> first;
      Future<String> second;
      try (Connection lock = lockOperation("k-" + firstSaysApplied)) {
        first =
            rig.threads.submit(
                () -> olga.resolveOperation(finding(unknown, firstSaysApplied).build()));
        awaitWaitingFindings(1);
        second =
            rig.threads.submit(
                () ->
                    assertFails(
                        Status.Code.FAILED_PRECONDITION,
                        () -> omar.resolveOperation(finding(unknown, !firstSaysApplied).build())));
        awaitWaitingFindings(2);
        lock.rollback();
      }

      Operation.State state =
          firstSaysApplied ? Operation.State.COMMITTED : Operation.State.RELEASED;
      assertThat(first.get().getState()).isEqualTo(state);
      assertThat(second.get()).contains(state.name(), "olga");
      assertThat(get(olga, unknown.getId())).isEqualTo(first.get());
    }
  }

  @Test
  void aLateOwnerAndAFindingNeverOverwriteEachOther() throws Exception {
    Future<Result> owner = startOverdueOwner();
    Operation unknown = theUnknown();
    Future<Throwable> refusal;
    try (Connection lock = lockOperation("k")) {
      refusal =
          rig.threads.submit(
              () ->
                  catchThrowable(
                      () ->
                          olga.resolveOperation(
                              finding(unknown, true).setResponseBytes(OPERATORS).build())));
      awaitWaitingFindings(1);
      providerAnswers.countDown();
      owner.get();
      lock.rollback();
    }

    ByteString winner = refusal.get() == null ? OPERATORS : OWNERS;
    assertThat(replay()).isEqualTo(winner);
    closeOwner();
    assertThat(replay()).isEqualTo(winner);
    assertThat(get(olga, unknown.getId()).getHistoryList())
        .extracting(Event::getState)
        .containsExactly(Operation.State.COMPLETION_UNKNOWN, Operation.State.COMMITTED);
  }

  @Test
  void aFindingAfterTheOwnersLateResultIsRefused() throws Exception {
    Future<Result> owner = startOverdueOwner();
    Operation unknown = theUnknown();
    providerAnswers.countDown();
    owner.get();
    eventually().until(() -> get(olga, unknown.getId()).hasOutcome());

    String why =
        assertFails(
            Status.Code.FAILED_PRECONDITION,
            () ->
                olga.resolveOperation(finding(unknown, true).setResponseBytes(OPERATORS).build()));

    assertThat(why).contains("COMMITTED", "its owner");
    assertThat(replay()).isEqualTo(OWNERS);
  }

  @Test
  void aLateResultThatContradictsAFindingIsRecordedAndCountedButChangesNothing() throws Exception {
    Future<Result> owner = startOverdueOwner();
    MeterRegistry registry = new SimpleMeterRegistry();
    new LedgerMetrics(overdue).bindTo(registry);
    Operation unknown = theUnknown();
    rig.database.execute(
        "UPDATE opledger.operation SET deadline = (deadline AT TIME ZONE 'UTC' - interval '1 hour') AT TIME ZONE 'UTC'");
    olga.resolveOperation(finding(unknown, false).build());
    succeed(ledger, "k", "operator");

    providerAnswers.countDown();
    owner.get();

    eventually()
        .untilAsserted(
            () ->
                assertThat(get(olga, unknown.getId()).getHistoryList())
                    .anyMatch(event -> event.getDetail().contains("contradicts")));
    assertThat(registry.get("opledger.contradictions").counter().count()).isEqualTo(1);
    assertThat(replay()).isEqualTo(OPERATORS);
  }

  private Future<Result> startOverdueOwner() {
    overdue = rig.ledger(builder -> builder.timeout(Duration.ofSeconds(2)));
    rig.closeAtEnd(providerAnswers::countDown);
    return rig.threads.submit(
        () ->
            overdue.runOnce(
                command("k"),
                attempt -> {
                  providerAnswers.await();
                  return OWNERS.toByteArray();
                }));
  }

  /** Closing waits until the owner's late write has been decided. */
  private void closeOwner() {
    overdue.close();
  }

  private Operation theUnknown() {
    ListOperationsRequest request =
        ListOperationsRequest.newBuilder().setState(Operation.State.COMPLETION_UNKNOWN).build();
    return eventually()
        .until(() -> olga.listOperations(request), page -> page.getOperationsCount() == 1)
        .getOperations(0);
  }

  private ByteString replay() {
    return ByteString.copyFrom(
        ((Result.Applied) succeed(ledger, "k", "again")).response().orElseThrow());
  }

  private Connection lockOperation(String key) throws SQLException {
    Connection connection = rig.database.connect();
    connection.setAutoCommit(false);
    try (Statement statement = connection.createStatement()) {
      statement.execute(
          "SELECT FROM opledger.operation WHERE key_hash = '\\x%s' FOR UPDATE"
              .formatted(Identity.hashKey(key)));
    }
    return connection;
  }

  private void awaitWaitingFindings(long count) {
    eventually().until(() -> rig.database.sessions("wait_event_type = 'Lock'") == count);
  }
}
