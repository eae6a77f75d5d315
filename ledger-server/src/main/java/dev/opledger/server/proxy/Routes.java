package dev.opledger.server.proxy;

import com.google.protobuf.DescriptorProtos.MethodOptions.IdempotencyLevel;
import com.google.protobuf.Descriptors;
import dev.opledger.grpc.internal.ExecutableApi;
import dev.opledger.server.policy.MethodSettings;
import dev.opledger.server.policy.RequestFields;
import dev.opledger.server.runtime.PortLimits;
import io.grpc.ForwardingServerCallListener.SimpleForwardingServerCallListener;
import io.grpc.HandlerRegistry;
import io.grpc.Metadata;
import io.grpc.MethodDescriptor;
import io.grpc.MethodDescriptor.MethodType;
import io.grpc.ServerCall;
import io.grpc.ServerCallHandler;
import io.grpc.ServerMethodDefinition;
import java.util.Optional;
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
  private final ExecutableApi ledger;
  private final UpstreamMethods methods;
  private final Upstream upstream;
  private final PortLimits portLimits;

  Routes(
      ProxySettings settings,
      ExecutableApi ledger,
      UpstreamMethods methods,
      Upstream upstream,
      PortLimits portLimits) {
    this.settings = settings;
    this.ledger = ledger;
    this.methods = methods;
    this.upstream = upstream;
    this.portLimits = portLimits;
  }

  @Override
  public @Nullable ServerMethodDefinition<?, ?> lookupMethod(
      String name, @Nullable String authority) {
    if (!METHOD.matcher(name).matches()) {
      return null;
    }
    Descriptors.MethodDescriptor schema = methods.find(name);
    MethodDescriptor<RawMessage, RawMessage> method = describe(name, schema);
    boolean passes = ExecutableApi.alwaysPassesThrough(method);
    if (schema == null && !passes && methods.missed(name)) {
      upstream.lookSoon();
    }
    MethodSettings wanted = methods.policy().of(name);
    // A stream cannot have a key, so requiring one would shut it off.
    boolean guarded = takesKeys(method) && !wanted.skipped();
    Descriptors.Descriptor type = schema == null ? null : schema.getInputType();
    Optional<RequestFields> found =
        guarded ? RequestFields.find(wanted, type) : Optional.of(RequestFields.NONE);
    RequestFields fields = found.orElse(RequestFields.NONE);
    ExecutableApi.Rule rule =
        new ExecutableApi.Rule(
            passes || wanted.skipped(),
            guarded && wanted.keyRequired(),
            wanted.notAppliedCodes(),
            new ExecutableApi.Requests(
                request -> ((RawMessage) request).bytes,
                type,
                methods.types(),
                fields.keyField(),
                fields.ignored(),
                fields.labels()),
            wanted.effect(),
            wanted.timeout(),
            wanted.retention(),
            wanted.storesResponse());
    ServerCallHandler<RawMessage, RawMessage> relay =
        ledger.protect(
            rule, settings.callers(), (call, headers) -> Relay.start(upstream, call, headers));
    // Whether such a call has a key is known only once it has been read, which the limits precede.
    boolean keyInField = guarded && !wanted.keyField().isEmpty();
    return ServerMethodDefinition.create(
        method,
        (call, headers) -> {
          boolean keyed = keyInField || (!rule.skipped() && headers.containsKey(ExecutableApi.KEY));
          if (keyed && schema != null) {
            ledger.noteExists(name);
          }
          ServerCallHandler<RawMessage, RawMessage> next =
              keyed && found.isEmpty() ? refusal(keyInField, type) : relay;
          return portLimits.admit(
              call,
              headers,
              keyed,
              (admitted, same) -> new ReadableOnly(admitted, next.startCall(admitted, same)));
        });
  }

  /** Going on without the fields could take a retry for a new call, or for another request. */
  private ServerCallHandler<RawMessage, RawMessage> refusal(
      boolean keyInField, Descriptors.@Nullable Descriptor type) {
    String why =
        type == null
            ? "the policy's %s needs this method's descriptors, from reflection or --descriptor-set"
                .formatted(keyInField ? "key-field" : "ignore-fields")
            : "the policy's key-field is not a string field of " + type.getFullName();
    return (call, headers) -> {
      ledger.refuseAsUnavailable(call, why);
      return new ServerCall.Listener<>() {};
    };
  }

  static MethodDescriptor<RawMessage, RawMessage> describe(
      String name, Descriptors.@Nullable MethodDescriptor schema) {
    return RawMessage.method(name, typeOf(schema)).setSafe(hasNoSideEffects(schema)).build();
  }

  static boolean takesKeys(MethodDescriptor<?, ?> method) {
    return method.getType() == MethodType.UNKNOWN && !ExecutableApi.alwaysPassesThrough(method);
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
  private static final class ReadableOnly extends SimpleForwardingServerCallListener<RawMessage> {
    private final ServerCall<RawMessage, RawMessage> call;
    private boolean refused;

    ReadableOnly(ServerCall<RawMessage, RawMessage> call, ServerCall.Listener<RawMessage> next) {
      super(next);
      this.call = call;
    }

    @Override
    public void onMessage(RawMessage request) {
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
