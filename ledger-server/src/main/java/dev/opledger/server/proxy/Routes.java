package dev.opledger.server.proxy;

import com.google.protobuf.DescriptorProtos.MethodOptions.IdempotencyLevel;
import com.google.protobuf.Descriptors;
import dev.opledger.Effect;
import dev.opledger.grpc.internal.Headers;
import dev.opledger.grpc.internal.LedgerInterceptor;
import dev.opledger.grpc.internal.MethodPolicy;
import dev.opledger.internal.Engine;
import dev.opledger.server.Intake;
import io.grpc.ForwardingServerCallListener.SimpleForwardingServerCallListener;
import io.grpc.HandlerRegistry;
import io.grpc.Metadata;
import io.grpc.MethodDescriptor;
import io.grpc.MethodDescriptor.MethodType;
import io.grpc.ServerCall;
import io.grpc.ServerCallHandler;
import io.grpc.ServerMethodDefinition;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/** Finds, for each call, what is known of its method and how the ledger treats it. */
final class Routes extends HandlerRegistry {
  /**
   * Some servers read another spelling of a path as the same method, which would take a call past
   * --require-key, or run one key twice.
   */
  private static final Pattern METHOD = Pattern.compile("[\\w.-]+/[\\w.-]+");

  private final ProxySettings settings;
  private final Engine engine;
  private final Catalog catalog;
  private final Upstream upstream;
  private final Intake intake;

  Routes(ProxySettings settings, Engine engine, Catalog catalog, Upstream upstream, Intake intake) {
    this.settings = settings;
    this.engine = engine;
    this.catalog = catalog;
    this.upstream = upstream;
    this.intake = intake;
  }

  @Override
  public @Nullable ServerMethodDefinition<?, ?> lookupMethod(
      String name, @Nullable String authority) {
    if (!METHOD.matcher(name).matches()) {
      return null;
    }
    Descriptors.MethodDescriptor schema = catalog.find(name);
    MethodDescriptor<Frame, Frame> method =
        Frame.method(name, typeOf(schema)).setSafe(hasNoSideEffects(schema)).build();
    boolean passes = LedgerInterceptor.alwaysPassesThrough(method);
    if (schema == null && !passes && catalog.missed(name)) {
      upstream.lookSoon();
    }
    MethodPolicy policy =
        passes || settings.skip().match(name) ? MethodPolicy.SKIP : policyOf(method, schema);
    LedgerInterceptor ledger = new LedgerInterceptor(engine, settings.callers(), unused -> policy);
    ServerCallHandler<Frame, Frame> relay =
        (call, headers) -> Relay.start(upstream, engine.scheduler(), call, headers);
    return ServerMethodDefinition.create(
        method,
        (call, headers) ->
            intake.admit(
                call,
                headers,
                !policy.skipped() && headers.containsKey(Headers.KEY),
                (admitted, same) ->
                    new ReadableOnly(admitted, ledger.interceptCall(admitted, same, relay))));
  }

  private MethodPolicy policyOf(
      MethodDescriptor<?, ?> method, Descriptors.@Nullable MethodDescriptor schema) {
    // A stream cannot have a key, so requiring one would shut it off.
    boolean keyRequired =
        method.getType() == MethodType.UNKNOWN
            && settings.requireKey().match(method.getFullMethodName());
    return new MethodPolicy(
        false,
        Effect.EXTERNAL,
        keyRequired,
        settings.notAppliedCodes(),
        new FrameRequests(schema == null ? null : schema.getInputType()));
  }

  /**
   * A unary method is served as one of unknown kind. gRPC would otherwise hold back its headers and
   * count its responses, and the client would not see what the upstream sent.
   */
  private static MethodType typeOf(Descriptors.@Nullable MethodDescriptor schema) {
    return schema != null && (schema.isClientStreaming() || schema.isServerStreaming())
        ? MethodType.BIDI_STREAMING
        : MethodType.UNKNOWN;
  }

  private static boolean hasNoSideEffects(Descriptors.@Nullable MethodDescriptor schema) {
    return schema != null
        && schema.getOptions().getIdempotencyLevel() == IdempotencyLevel.NO_SIDE_EFFECTS;
  }

  /** Ends a call at a request that could not be inflated. */
  private static final class ReadableOnly extends SimpleForwardingServerCallListener<Frame> {
    private final ServerCall<Frame, Frame> call;
    private boolean refused;

    ReadableOnly(ServerCall<Frame, Frame> call, ServerCall.Listener<Frame> next) {
      super(next);
      this.call = call;
    }

    @Override
    public void onMessage(Frame request) {
      if (request.unreadable != null) {
        refused = true;
        call.close(request.unreadable, new Metadata());
      } else if (!refused) {
        super.onMessage(request);
      }
    }

    @Override
    public void onHalfClose() {
      if (!refused) {
        super.onHalfClose();
      }
    }
  }
}
