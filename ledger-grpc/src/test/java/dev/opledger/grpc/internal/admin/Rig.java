package dev.opledger.grpc.internal.admin;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.catchThrowable;

import dev.opledger.Command;
import dev.opledger.Effect;
import dev.opledger.Ledger;
import dev.opledger.Reason;
import dev.opledger.Result;
import dev.opledger.demo.v1.BankGrpc;
import dev.opledger.demo.v1.PayoutResponse;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.grpc.OperationsService;
import dev.opledger.jdbc.PostgresLedger;
import dev.opledger.v1.GetOperationRequest;
import dev.opledger.v1.Operation;
import dev.opledger.v1.OperationsGrpc;
import dev.opledger.v1.OperationsGrpc.OperationsBlockingStub;
import dev.opledger.v1.ResolveOperationRequest;
import io.grpc.Channel;
import io.grpc.ManagedChannel;
import io.grpc.Server;
import io.grpc.ServerServiceDefinition;
import io.grpc.Status;
import io.grpc.StatusRuntimeException;
import io.grpc.inprocess.InProcessChannelBuilder;
import io.grpc.inprocess.InProcessServerBuilder;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.function.UnaryOperator;
import org.assertj.core.api.ThrowableAssert.ThrowingCallable;
import org.awaitility.Awaitility;
import org.awaitility.core.ConditionFactory;

/** One database, and the ledgers, servers and threads that a test starts on it. */
public final class Rig implements AutoCloseable {
  public static final String PAYOUT = "opledger.demo.v1.Bank/Payout";

  public final TestDatabase database;
  public final ExecutorService threads = Executors.newCachedThreadPool();
  private final Deque<AutoCloseable> open = new ArrayDeque<>();

  public Rig() {
    this(TestDatabase.forStore());
  }

  public Rig(TestDatabase database) {
    this.database = database;
    open.push(database);
  }

  public PostgresLedger ledger() {
    return ledger(builder -> builder);
  }

  /** It never pauses, so that a test can fill the queue. */
  public PostgresLedger ledger(UnaryOperator<PostgresLedger.Builder> settings) {
    PostgresLedger ledger =
        settings.apply(PostgresLedger.builder(database.url()).pauseAfter(0)).start();
    open.push(ledger);
    return ledger;
  }

  public OperationsBlockingStub operator(Ledger ledger, String name) {
    return operator(
        OperationsService.builder(ledger)
            .services(BankGrpc.getServiceDescriptor())
            .actor(() -> name));
  }

  public OperationsBlockingStub operator(OperationsService.Builder service) {
    return OperationsGrpc.newBlockingStub(serve(service.build().bindService()));
  }

  public Channel serve(ServerServiceDefinition service) {
    String name = InProcessServerBuilder.generateName();
    try {
      Server server = InProcessServerBuilder.forName(name).addService(service).build().start();
      open.push(server::shutdownNow);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
    ManagedChannel channel = InProcessChannelBuilder.forName(name).build();
    open.push(channel::shutdownNow);
    return channel;
  }

  public void closeAtEnd(AutoCloseable resource) {
    open.push(resource);
  }

  public long operations() {
    return database.queryLong("SELECT count(*) FROM opledger.operation");
  }

  @Override
  public void close() throws Exception {
    threads.shutdownNow();
    while (!open.isEmpty()) {
      open.pop().close();
    }
  }

  public static ConditionFactory eventually() {
    return Awaitility.await()
        .pollInSameThread()
        .pollInterval(Duration.ofMillis(10))
        .atMost(Duration.ofMinutes(1));
  }

  public static Command command(String key) {
    return Command.of(Effect.EXTERNAL, "alice", PAYOUT, key, new byte[0]);
  }

  /** Sends the key with a block that answers with this payout id. */
  public static Result succeed(Ledger ledger, String key, String payoutId) {
    return ledger.runOnce(
        command(key),
        attempt -> PayoutResponse.newBuilder().setPayoutId(payoutId).build().toByteArray());
  }

  public static String unknown(Ledger ledger, String key) {
    return unknown(ledger, command(key));
  }

  /** Leaves an unknown whose owner has ended, and returns its id. */
  public static String unknown(Ledger ledger, Command command) {
    Result result =
        ledger.runOnce(
            command,
            attempt -> {
              throw new IOException("the provider hung up");
            });
    assertThat(result).isInstanceOf(Result.Unknown.class);
    return result.operationId();
  }

  /** Leaves the operation released. */
  public static void release(Ledger ledger, Command command) {
    assertNotApplied(
        ledger.runOnce(
            command,
            attempt -> {
              attempt.declareNotApplied();
              throw new IOException("the provider is closed");
            }));
  }

  public static void assertNotApplied(Result result) {
    assertThat(result)
        .isInstanceOfSatisfying(
            Result.Retry.class, retry -> assertThat(retry.reason()).isEqualTo(Reason.NOT_APPLIED));
  }

  public static Operation get(OperationsBlockingStub operator, String id) {
    return operator.getOperation(GetOperationRequest.newBuilder().setId(id).build());
  }

  public static ResolveOperationRequest.Builder finding(Operation operation, boolean applied) {
    return ResolveOperationRequest.newBuilder()
        .setId(operation.getId())
        .setEtag(operation.getEtag())
        .setFinding(
            applied
                ? ResolveOperationRequest.Finding.APPLIED
                : ResolveOperationRequest.Finding.NOT_APPLIED)
        .setEvidence("asked the provider");
  }

  /** Returns the failure's description. */
  public static String assertFails(Status.Code code, ThrowingCallable call) {
    Throwable thrown = catchThrowable(call);
    assertThat(thrown).isInstanceOf(StatusRuntimeException.class);
    Status status = Status.fromThrowable(thrown);
    assertThat(status.getCode()).as("%s", status).isEqualTo(code);
    return status.getDescription();
  }
}
