package dev.opledger.grpc;

import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.demo.v1.BankGrpc;
import dev.opledger.demo.v1.PayoutRequest;
import dev.opledger.demo.v1.PayoutResponse;
import dev.opledger.fixtures.Exchange;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Waiting;
import dev.opledger.grpc.internal.wire.Headers;
import dev.opledger.jdbc.PostgresLedger;
import io.grpc.Context;
import io.grpc.ForwardingServerCall.SimpleForwardingServerCall;
import io.grpc.ManagedChannel;
import io.grpc.Metadata;
import io.grpc.Server;
import io.grpc.ServerCall;
import io.grpc.ServerCallHandler;
import io.grpc.ServerInterceptor;
import io.grpc.ServerInterceptors;
import io.grpc.ServerServiceDefinition;
import io.grpc.Status;
import io.grpc.inprocess.InProcessChannelBuilder;
import io.grpc.inprocess.InProcessServerBuilder;
import java.io.IOException;
import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import java.util.function.Consumer;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** The application's code that blocks holds up its own call, and no other. */
@Tag(Slow.TAG)
class SharedThreadsTest {
  @AutoClose private final TestDatabase database = TestDatabase.create();
  @AutoClose private final PostgresLedger ledger = PostgresLedger.builder(database.url()).start();
  private final CompletableFuture<Void> blocked = new CompletableFuture<>();
  private final CompletableFuture<Void> freed = new CompletableFuture<>();

  private Server server;

  @AutoClose("shutdownNow")
  private ManagedChannel channel;

  @AfterEach
  void free() {
    freed.complete(null);
    server.shutdownNow();
  }

  @Test
  void interceptorThatBlocksOnAnAnswerDelaysNoOtherCall() throws IOException {
    serve(Duration.ofMinutes(1), call -> TestBank.answer(call, TestBank.payoutReceipt()));
    var first = payout("block");
    Waiting.until(blocked::isDone);

    var other = payout("other");

    Waiting.until(other::isDone);
    assertThat(other.join().verdict()).isEqualTo("OK");
    Waiting.until(() -> database.queryLong("SELECT count(outcome) FROM opledger.operation") == 2);
    assertThat(first).isNotDone();
  }

  @Test
  void contextListenerThatBlocksAtTheDeadlineStopsNoOtherTimeout() throws IOException {
    serve(
        Duration.ofSeconds(2),
        call -> Context.current().addListener(over -> block(), Runnable::run));
    var first = payout("first");
    Waiting.until(blocked::isDone);

    var other = payout("other");

    Waiting.until(() -> first.isDone() && other.isDone());
    assertThat(other.join().verdict()).isEqualTo("COMPLETION_UNKNOWN");
  }

  private void block() {
    blocked.complete(null);
    freed.join();
  }

  private CompletableFuture<Exchange<PayoutResponse>> payout(String key) {
    return Exchange.send(
        channel,
        BankGrpc.getPayoutMethod(),
        Exchange.keyed(key),
        PayoutRequest.getDefaultInstance());
  }

  private void serve(Duration timeout, Consumer<ServerCall<PayoutRequest, PayoutResponse>> handler)
      throws IOException {
    ServerServiceDefinition service =
        ServerServiceDefinition.builder(BankGrpc.SERVICE_NAME)
            .addMethod(
                BankGrpc.getPayoutMethod(),
                (call, headers) -> {
                  handler.accept(call);
                  return new ServerCall.Listener<>() {};
                })
            .build();
    ServerInterceptor idempotency =
        IdempotencyInterceptor.builder(ledger, CallerResolver.singleCaller())
            .timeout(BankGrpc.getPayoutMethod(), timeout)
            .build();
    String name = InProcessServerBuilder.generateName();
    server =
        InProcessServerBuilder.forName(name)
            .addService(ServerInterceptors.intercept(service, idempotency, new Blocker()))
            .build()
            .start();
    channel = InProcessChannelBuilder.forName(name).build();
  }

  private final class Blocker implements ServerInterceptor {
    @Override
    public <Q, T> ServerCall.Listener<Q> interceptCall(
        ServerCall<Q, T> call, Metadata headers, ServerCallHandler<Q, T> next) {
      ServerCall<Q, T> blocking =
          new SimpleForwardingServerCall<>(call) {
            @Override
            public void close(Status status, Metadata trailers) {
              block();
              super.close(status, trailers);
            }
          };
      return next.startCall("block".equals(headers.get(Headers.KEY)) ? blocking : call, headers);
    }
  }
}
