package dev.opledger.grpc;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.opledger.demo.v1.BankGrpc;
import dev.opledger.demo.v1.PayoutRequest;
import dev.opledger.demo.v1.PayoutResponse;
import dev.opledger.fixtures.Exchange;
import io.grpc.Context;
import io.grpc.Contexts;
import io.grpc.ManagedChannel;
import io.grpc.Metadata;
import io.grpc.MethodDescriptor;
import io.grpc.MethodDescriptor.MethodType;
import io.grpc.Server;
import io.grpc.ServerCall;
import io.grpc.ServerCallHandler;
import io.grpc.ServerInterceptor;
import io.grpc.ServerInterceptors;
import io.grpc.ServerServiceDefinition;
import io.grpc.inprocess.InProcessChannelBuilder;
import io.grpc.inprocess.InProcessServerBuilder;
import java.io.IOException;
import java.util.List;
import java.util.function.UnaryOperator;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** Which calls the interceptor takes, and what of their context reaches the handler. */
class InterceptorScopeTest extends SharedBank {
  private static final Context.Key<String> USER = Context.key("user");
  private static final MethodDescriptor<PayoutRequest, PayoutResponse> PAYOUT =
      BankGrpc.getPayoutMethod();

  @ParameterizedTest
  @EnumSource(names = {"CLIENT_STREAMING", "SERVER_STREAMING", "BIDI_STREAMING"})
  void streamTakesNoKey(MethodType type) throws IOException {
    var stream = PAYOUT.toBuilder().setType(type).build();

    assertThat(call(stream, builder -> builder, Exchange.keyed(key)).verdict())
        .isEqualTo("STREAMING_UNSUPPORTED");
    assertThat(call(stream, builder -> builder, new Metadata()).verdict()).isEqualTo("OK");
    assertThat(bank.starts).hasValue(1);
  }

  @Test
  void methodsWithoutSideEffectsAndSkippedOnesPassThroughKeyOrNot() throws IOException {
    var safe = PAYOUT.toBuilder().setSafe(true).build();
    var health = PAYOUT.toBuilder().setFullMethodName("grpc.health.v1.Health/Check").build();

    assertThat(
            List.of(
                call(safe, builder -> builder, Exchange.keyed("")),
                call(health, builder -> builder, Exchange.keyed(key)),
                call(PAYOUT, builder -> builder.skip(PAYOUT), Exchange.keyed(key))))
        .allMatch(answer -> answer.status().isOk() && answer.operationId() == null);
    assertThat(bank.states(key)).isEmpty();
  }

  @Test
  void callerComesFromTheContextWhichFollowsTheHandler() throws IOException {
    Metadata ann = Exchange.keyed(key);
    ann.put(TestBank.CALLER, "ann");

    assertThat(call(PAYOUT, builder -> builder, ann).message().getPayoutId()).isEqualTo("ann");
    assertThat(call(PAYOUT, builder -> builder, Exchange.keyed(key)).verdict())
        .isEqualTo("CALLER_UNKNOWN");
  }

  @Test
  void methodThatCannotBeProtectedIsRefusedAtSetUp() {
    var builder = IdempotencyInterceptor.builder(bank.ledger(), CallerResolver.singleCaller());

    assertThatThrownBy(() -> builder.transactional(BankGrpc.getGetAccountMethod()))
        .hasMessageContaining("passes through");
    assertThatThrownBy(
            () -> builder.requireKey(PAYOUT.toBuilder().setType(MethodType.BIDI_STREAMING).build()))
        .hasMessageContaining("not unary");
  }

  private Exchange<PayoutResponse> call(
      MethodDescriptor<PayoutRequest, PayoutResponse> method,
      UnaryOperator<IdempotencyInterceptor.Builder> settings,
      Metadata headers)
      throws IOException {
    ServerServiceDefinition service =
        ServerServiceDefinition.builder(method.getServiceName())
            .addMethod(
                method,
                (call, sent) -> {
                  bank.starts.incrementAndGet();
                  TestBank.answer(
                      call,
                      PayoutResponse.newBuilder().setPayoutId(String.valueOf(USER.get())).build());
                  return new ServerCall.Listener<>() {};
                })
            .build();
    ServerInterceptor authentication =
        new ServerInterceptor() {
          @Override
          public <Q, T> ServerCall.Listener<Q> interceptCall(
              ServerCall<Q, T> call, Metadata sent, ServerCallHandler<Q, T> next) {
            return Contexts.interceptCall(
                Context.current().withValue(USER, sent.get(TestBank.CALLER)), call, sent, next);
          }
        };
    ServerInterceptor ledger =
        settings
            .apply(IdempotencyInterceptor.builder(bank.ledger(), CallerResolver.fromContext(USER)))
            .build();
    String name = InProcessServerBuilder.generateName();
    Server server =
        InProcessServerBuilder.forName(name)
            .addService(ServerInterceptors.interceptForward(service, authentication, ledger))
            .build()
            .start();
    ManagedChannel channel = InProcessChannelBuilder.forName(name).build();
    try {
      return Exchange.send(channel, method, headers, PayoutRequest.getDefaultInstance()).join();
    } finally {
      channel.shutdownNow();
      server.shutdownNow();
    }
  }
}
