package dev.opledger.grpc.internal;

import dev.opledger.grpc.CallerResolver;
import dev.opledger.internal.Engine;
import io.grpc.Metadata;
import io.grpc.MethodDescriptor;
import io.grpc.ServerCall;
import io.grpc.ServerCallHandler;
import io.grpc.ServerInterceptor;
import java.util.Set;
import java.util.function.Function;

/**
 * Decides which calls the ledger takes. A call that it takes goes on to {@link KeyedCall}, and from
 * there, if it wins its claim, to {@link HandlerRun}.
 */
public final class LedgerInterceptor implements ServerInterceptor {
  /** Tools such as grpcurl send their headers to these too. */
  private static final Set<String> INFRASTRUCTURE =
      Set.of(
          "grpc.reflection.v1.ServerReflection",
          "grpc.reflection.v1alpha.ServerReflection",
          "grpc.health.v1.Health");

  private final Engine engine;
  private final CallerResolver callers;
  private final Function<MethodDescriptor<?, ?>, MethodPolicy> policies;

  /** {@code policies} is asked once for each call. */
  public LedgerInterceptor(
      Engine engine,
      CallerResolver callers,
      Function<MethodDescriptor<?, ?>, MethodPolicy> policies) {
    this.engine = engine;
    this.callers = callers;
    this.policies = policies;
  }

  /** Generated code marks a {@code NO_SIDE_EFFECTS} method as safe. */
  public static boolean alwaysPassesThrough(MethodDescriptor<?, ?> method) {
    return method.isSafe() || INFRASTRUCTURE.contains(String.valueOf(method.getServiceName()));
  }

  @Override
  public <ReqT, RespT> ServerCall.Listener<ReqT> interceptCall(
      ServerCall<ReqT, RespT> call, Metadata headers, ServerCallHandler<ReqT, RespT> next) {
    Outcomes.dropLedgerMetadata(headers);
    MethodDescriptor<ReqT, RespT> method = call.getMethodDescriptor();
    MethodPolicy policy = alwaysPassesThrough(method) ? MethodPolicy.SKIP : policies.apply(method);
    boolean keyed =
        headers.containsKey(Headers.KEY) || policy.keyRequired() || policy.requests().hasKeyField();
    if (policy.skipped() || !keyed) {
      return next.startCall(call, headers);
    }
    KeyedCall<ReqT, RespT> keyedCall =
        new KeyedCall<>(engine, callers, policy, call, headers, next);
    keyedCall.start();
    return keyedCall;
  }
}
