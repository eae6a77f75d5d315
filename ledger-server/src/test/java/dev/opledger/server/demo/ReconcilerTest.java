package dev.opledger.server.demo;

import static dev.opledger.grpc.IdempotencyClientInterceptor.withKey;
import static dev.opledger.grpc.internal.admin.Rig.command;
import static dev.opledger.grpc.internal.admin.Rig.eventually;
import static dev.opledger.grpc.internal.admin.Rig.get;
import static dev.opledger.grpc.internal.admin.Rig.succeed;
import static dev.opledger.grpc.internal.admin.Rig.unknown;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.catchThrowable;

import dev.opledger.Command;
import dev.opledger.Effect;
import dev.opledger.Finding;
import dev.opledger.Reason;
import dev.opledger.Reconciler;
import dev.opledger.Result;
import dev.opledger.demo.v1.BankGrpc;
import dev.opledger.demo.v1.BankGrpc.BankBlockingStub;
import dev.opledger.demo.v1.PayoutRequest;
import dev.opledger.demo.v1.PayoutResponse;
import dev.opledger.fixtures.Slow;
import dev.opledger.grpc.CallerResolver;
import dev.opledger.grpc.IdempotencyInterceptor;
import dev.opledger.grpc.LedgerError;
import dev.opledger.grpc.internal.admin.Rig;
import dev.opledger.jdbc.PostgresLedger;
import dev.opledger.v1.Event;
import dev.opledger.v1.Operation;
import dev.opledger.v1.OperationsGrpc.OperationsBlockingStub;
import io.grpc.ForwardingServerCall.SimpleForwardingServerCall;
import io.grpc.Metadata;
import io.grpc.ServerCall;
import io.grpc.ServerCallHandler;
import io.grpc.ServerInterceptor;
import io.grpc.ServerInterceptors;
import io.grpc.Status;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.time.Instant;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;
import javax.sql.DataSource;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

@Tag(Slow.TAG)
class ReconcilerTest {
  /** Background work runs five times a lease. */
  private static final Duration LEASE = Duration.ofSeconds(1);

  @AutoClose private final Rig rig = new Rig();
  @TempDir private Path directory;

  @Test
  void thePayoutLogSettlesAnUnknownWithNoPersonInvolved() throws Exception {
    Path payoutLog = directory.resolve("payouts.log");
    Reconciler reconciler =
        operationId -> {
          if (Files.readAllLines(payoutLog).stream()
              .noneMatch(line -> line.startsWith(operationId))) {
            return Optional.empty();
          }
          byte[] response =
              PayoutResponse.newBuilder().setPayoutId(operationId).build().toByteArray();
          return Optional.of(Finding.applied("payouts.log has this id").withResponse(response));
        };
    PostgresLedger ledger =
        rig.ledger(builder -> builder.reconciler("opledger.demo.v1.Bank.Payout", reconciler));
    DataSource pool = rig.database.pool(1);
    BankBlockingStub bank =
        withKey(
            BankGrpc.newBlockingStub(
                rig.serve(
                    ServerInterceptors.intercept(
                        DemoBank.create(pool, pool, directory),
                        new LosesTheProvidersAnswer(),
                        IdempotencyInterceptor.builder(ledger, CallerResolver.singleCaller())
                            .build()))),
            "wages");
    PayoutRequest request = PayoutRequest.newBuilder().setPayee("carol").setAmount(5).build();

    LedgerError error = LedgerError.from(catchThrowable(() -> bank.payout(request))).orElseThrow();

    assertThat(error.reason()).isEqualTo(Reason.COMPLETION_UNKNOWN);
    String id = error.operationId().orElseThrow();
    OperationsBlockingStub operator = rig.operator(ledger, "olga");
    Operation settled = eventually().until(() -> get(operator, id), Operation::hasOutcome);
    assertThat(settled.getHistory(1).getActor()).startsWith("reconciler");
    assertThat(bank.payout(request).getPayoutId()).isEqualTo(id);
    assertThat(Files.readAllLines(payoutLog)).hasSize(1);
  }

  @Test
  void instancesAskOneAtATimeWithGrowingPausesAndOnlyAboutTheirMethod() throws Exception {
    List<Instant> asked = new CopyOnWriteArrayList<>();
    Set<String> ids = ConcurrentHashMap.newKeySet();
    Reconciler reconciler =
        id -> {
          ids.add(id);
          asked.add(Instant.now());
          // Slow enough for the other instances to look for work meanwhile.
          Thread.sleep(LEASE.toMillis() / 2);
          return switch (asked.size()) {
            case 1 -> throw new IOException("the provider is down");
            case 2 -> Optional.empty();
            default -> Optional.of(Finding.notApplied("the provider has voided this id"));
          };
        };
    PostgresLedger owner = rig.ledger();
    for (int i = 0; i < 3; i++) {
      rig.ledger(builder -> builder.lease(LEASE).reconciler(Rig.PAYOUT, reconciler));
    }
    unknown(owner, Command.of(Effect.EXTERNAL, "alice", "a.B/C", "k", new byte[0]));
    String id = unknown(owner, "k");

    OperationsBlockingStub operator = rig.operator(owner, "olga");
    eventually().until(() -> get(operator, id).getState() == Operation.State.RELEASED);

    assertThat(ids).containsExactly(id);
    assertThat(asked).hasSize(3);
    assertThat(Duration.between(asked.get(0), asked.get(1))).isGreaterThan(Duration.ofSeconds(1));
    assertThat(Duration.between(asked.get(1), asked.get(2))).isGreaterThan(Duration.ofSeconds(2));
    assertThat(((Result.Applied) succeed(owner, "k", "p")).replayed()).isFalse();
  }

  @Test
  void notAppliedIsSetAsideWhileTheAttemptMayStillAct() throws Exception {
    AtomicInteger asked = new AtomicInteger();
    Reconciler hasty =
        id -> {
          asked.incrementAndGet();
          return Optional.of(Finding.notApplied("not there yet"));
        };
    PostgresLedger ledger =
        rig.ledger(
            builder ->
                builder
                    .timeout(Duration.ofSeconds(2))
                    .lease(Duration.ofHours(1))
                    .reconciler(Rig.PAYOUT, hasty));

    String id =
        ledger
            .runOnce(
                command("k"),
                attempt -> {
                  eventually().until(() -> asked.get() >= 2);
                  return new byte[0];
                })
            .operationId();

    OperationsBlockingStub operator = rig.operator(ledger, "olga");
    assertThat(eventually().until(() -> get(operator, id), Operation::hasOutcome).getHistoryList())
        .extracting(Event::getState)
        .containsExactly(Operation.State.COMPLETION_UNKNOWN, Operation.State.COMMITTED);
  }

  @Test
  void aReconcilerThatHangsIsInterruptedAndTheNextUnknownGetsItsTurn() {
    AtomicBoolean first = new AtomicBoolean(true);
    Reconciler reconciler =
        id -> {
          if (first.getAndSet(false)) {
            new CountDownLatch(1).await();
          }
          return Optional.of(Finding.applied("found"));
        };
    PostgresLedger owner = rig.ledger();
    List<String> ids = List.of(unknown(owner, "one"), unknown(owner, "two"));

    rig.ledger(
        builder ->
            builder
                .lease(LEASE)
                .timeout(Duration.ofMillis(200))
                .reconciler(Rig.PAYOUT, reconciler));

    OperationsBlockingStub operator = rig.operator(owner, "olga");
    eventually()
        .untilAsserted(() -> assertThat(ids).allMatch(id -> get(operator, id).hasOutcome()));
  }

  /** Stands between the ledger and the handler, which has paid by the time it answers. */
  private static final class LosesTheProvidersAnswer implements ServerInterceptor {
    @Override
    public <Q, R> ServerCall.Listener<Q> interceptCall(
        ServerCall<Q, R> call, Metadata headers, ServerCallHandler<Q, R> next) {
      return next.startCall(
          new SimpleForwardingServerCall<>(call) {
            @Override
            public void sendMessage(R message) {}

            @Override
            public void close(Status status, Metadata trailers) {
              super.close(Status.UNAVAILABLE, trailers);
            }
          },
          headers);
    }
  }
}
