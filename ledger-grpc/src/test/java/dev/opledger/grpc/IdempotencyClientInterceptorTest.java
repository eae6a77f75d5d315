package dev.opledger.grpc;

import static dev.opledger.grpc.IdempotencyClientInterceptor.keyOf;
import static dev.opledger.grpc.IdempotencyClientInterceptor.withKey;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.catchThrowable;

import dev.opledger.Reason;
import dev.opledger.grpc.internal.wire.Headers;
import dev.opledger.internal.model.Identity;
import dev.opledger.v1.GetStatsRequest;
import dev.opledger.v1.OperationsGrpc;
import dev.opledger.v1.OperationsGrpc.OperationsBlockingStub;
import dev.opledger.v1.ResolveOperationRequest;
import io.grpc.ManagedChannel;
import io.grpc.Metadata;
import io.grpc.MethodDescriptor;
import io.grpc.Server;
import io.grpc.ServerCall;
import io.grpc.ServerCallHandler;
import io.grpc.ServerInterceptor;
import io.grpc.Status;
import io.grpc.inprocess.InProcessChannelBuilder;
import io.grpc.inprocess.InProcessServerBuilder;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.CompletionException;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.CopyOnWriteArrayList;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** Runs the client against a ledger's stand-in that fails as scripted, and then with NOT_FOUND. */
class IdempotencyClientInterceptorTest {
  private final Queue<Status.Code> script = new ConcurrentLinkedQueue<>();
  private final List<List<String>> keysSeen = new CopyOnWriteArrayList<>();
  private Server server;
  private ManagedChannel channel;
  private OperationsBlockingStub stub;

  @BeforeEach
  void start() throws IOException {
    String name = InProcessServerBuilder.generateName();
    server =
        InProcessServerBuilder.forName(name)
            .addService(new OperationsGrpc.OperationsImplBase() {})
            .intercept(new Scripted())
            .build()
            .start();
    channel =
        IdempotencyClientInterceptor.forMethods(OperationsGrpc.getResolveOperationMethod())
            .configure(InProcessChannelBuilder.forName(name))
            .build();
    stub = OperationsGrpc.newBlockingStub(channel);
  }

  @AfterEach
  void stop() {
    channel.shutdownNow();
    server.shutdownNow();
  }

  @ParameterizedTest
  @EnumSource(names = {"ABORTED", "RESOURCE_EXHAUSTED", "UNAVAILABLE"})
  void retriesShareOneKeyAndTheNextCallGetsAnother(Status.Code code) {
    script.add(code);

    Throwable first = call(stub);
    Throwable second = call(stub);

    assertThat(Status.fromThrowable(first).getCode()).isEqualTo(Status.Code.NOT_FOUND);
    List<String> key = List.of(keyOf(first).orElseThrow());
    List<String> next = List.of(keyOf(second).orElseThrow());
    assertThat(keysSeen).containsExactly(key, key, next);
    assertThat(next).isNotEqualTo(key);
  }

  @Test
  void unknownIsNotRetriedEvenWithoutPushback() {
    script.add(Status.Code.UNKNOWN);

    assertThat(Status.fromThrowable(call(stub)).getCode()).isEqualTo(Status.Code.UNKNOWN);
    assertThat(keysSeen).hasSize(1);
  }

  @Test
  void aMethodThatWasNotNamedGetsNeitherKeyNorRetry() {
    script.add(Status.Code.UNAVAILABLE);

    Throwable failure = catchThrowable(() -> stub.getStats(GetStatsRequest.getDefaultInstance()));

    assertThat(Status.fromThrowable(failure).getCode()).isEqualTo(Status.Code.UNAVAILABLE);
    assertThat(keysSeen).containsExactly(List.of());
    assertThat(keyOf(failure)).isEmpty();
  }

  @Test
  void theCallersLastKeyIsTheOnlyOneSent() {
    Throwable failure = call(withKey(withKey(stub, "first"), "invoice 7"));

    assertThat(keysSeen).containsExactly(List.of("invoice 7"));
    assertThat(keyOf(failure)).contains("invoice 7");
  }

  @Test
  void aKeyThatTheWireWouldAlterIsRefused() {
    for (String key : List.of("", " ", "façture", "a\nb", "k".repeat(256))) {
      assertThatIllegalArgumentException().isThrownBy(() -> withKey(stub, key));
    }
  }

  @Test
  void aStreamingMethodCannotBeNamed() {
    var streaming =
        OperationsGrpc.getGetStatsMethod().toBuilder()
            .setType(MethodDescriptor.MethodType.SERVER_STREAMING)
            .build();

    assertThatIllegalArgumentException()
        .isThrownBy(() -> IdempotencyClientInterceptor.forMethods(streaming))
        .withMessageContaining("GetStats");
  }

  @Test
  void theReasonIsReadThroughWrappersAndOnlyFromTheLedgersOwnErrors() {
    Metadata trailers = new Metadata();
    trailers.put(Headers.OPERATION_ID, "op");
    Throwable failure = new CompletionException(Status.UNKNOWN.asRuntimeException(trailers));
    assertThat(LedgerError.from(failure)).isEmpty();
    assertThat(LedgerError.from(new IOException())).isEmpty();

    trailers.put(Headers.REASON, "FROM_THE_FUTURE");
    assertThat(LedgerError.from(failure)).isEmpty();

    trailers.put(Headers.REASON, "COMPLETION_UNKNOWN");
    LedgerError error = LedgerError.from(failure).orElseThrow();
    assertThat(error.reason()).isEqualTo(Reason.COMPLETION_UNKNOWN);
    assertThat(error.operationId()).contains("op");
  }

  private static Throwable call(OperationsBlockingStub stub) {
    return catchThrowable(
        () -> stub.resolveOperation(ResolveOperationRequest.getDefaultInstance()));
  }

  private final class Scripted implements ServerInterceptor {
    @Override
    public <Q, R> ServerCall.Listener<Q> interceptCall(
        ServerCall<Q, R> call, Metadata headers, ServerCallHandler<Q, R> next) {
      List<String> keys = new ArrayList<>();
      Metadata trailers = new Metadata();
      if (headers.containsKey(Headers.KEY)) {
        headers.getAll(Headers.KEY).forEach(keys::add);
        trailers.put(Headers.OPERATION_ID, Identity.of(keys.get(0), "alice", "a.B/C").id().text());
      }
      keysSeen.add(keys);
      call.close(script.isEmpty() ? Status.NOT_FOUND : script.remove().toStatus(), trailers);
      return new ServerCall.Listener<>() {};
    }
  }
}
