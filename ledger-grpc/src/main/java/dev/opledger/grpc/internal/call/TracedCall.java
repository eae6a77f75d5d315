package dev.opledger.grpc.internal.call;

import dev.opledger.grpc.internal.wire.Headers;
import dev.opledger.internal.report.CallSpan;
import io.grpc.ForwardingServerCall.SimpleForwardingServerCall;
import io.grpc.Metadata;
import io.grpc.MethodDescriptor;
import io.grpc.ServerCall;
import io.grpc.Status;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/** A call with a span, which its closing ends. The names are OpenTelemetry's for gRPC. */
final class TracedCall<ReqT, RespT> extends SimpleForwardingServerCall<ReqT, RespT> {
  private static final Set<Status.Code> SERVERS_FAULTS =
      Set.of(
          Status.Code.UNKNOWN,
          Status.Code.DEADLINE_EXCEEDED,
          Status.Code.UNIMPLEMENTED,
          Status.Code.INTERNAL,
          Status.Code.UNAVAILABLE,
          Status.Code.DATA_LOSS);

  final CallSpan span;

  TracedCall(ServerCall<ReqT, RespT> call, Metadata headers) {
    super(call);
    MethodDescriptor<?, ?> method = call.getMethodDescriptor();
    this.span =
        CallSpan.start(
            method.getFullMethodName(),
            () ->
                Map.of(
                    "rpc.system", "grpc",
                    "rpc.service", String.valueOf(method.getServiceName()),
                    "rpc.method", String.valueOf(method.getBareMethodName())),
            new TextMetadata(headers));
  }

  @Override
  public void close(Status status, Metadata trailers) {
    if (span != CallSpan.NONE) {
      endSpan(status.getCode(), Headers.resultOf(trailers));
    }
    super.close(status, trailers);
  }

  /** Ends the span of a call whose client has gone. */
  void cancelSpan() {
    endSpan(Status.Code.CANCELLED, "cancelled");
  }

  private void endSpan(Status.Code code, @Nullable String result) {
    span.end("rpc.grpc.status_code", code.value(), SERVERS_FAULTS.contains(code), result);
  }

  private record TextMetadata(Metadata headers) implements CallSpan.TextHeaders {
    @Override
    public Iterable<String> names() {
      return headers.keys();
    }

    @Override
    public @Nullable String get(String name) {
      String lower = name.toLowerCase(Locale.ROOT);
      return Headers.isValid(lower) && !Headers.isBinary(lower)
          ? headers.get(Headers.ascii(lower))
          : null;
    }

    @Override
    public void replace(String name, String value) {
      headers.discardAll(Headers.ascii(name));
      headers.put(Headers.ascii(name), value);
    }
  }
}
