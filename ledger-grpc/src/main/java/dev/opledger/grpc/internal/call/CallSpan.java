package dev.opledger.grpc.internal.call;

import dev.opledger.internal.model.OperationId;
import io.grpc.Metadata;
import io.grpc.MethodDescriptor;
import io.grpc.ServerCall;
import io.grpc.ServerCallHandler;
import io.opentelemetry.api.GlobalOpenTelemetry;

/**
 * The span of one keyed call. This class stands for no span, and loads without OpenTelemetry, which
 * is an optional dependency.
 */
class CallSpan {
  static final CallSpan NONE = new CallSpan();

  private static final boolean HAS_API = hasApi();

  /** Starts a span if the application traces, and makes it the parent that the headers name. */
  static CallSpan start(MethodDescriptor<?, ?> method, Metadata headers) {
    return HAS_API ? OpenTelemetrySpan.startIfTraced(method, headers) : NONE;
  }

  void name(OperationId id) {}

  /** Returns a call whose closing ends the span. */
  <ReqT, RespT> ServerCall<ReqT, RespT> endedBy(ServerCall<ReqT, RespT> call) {
    return call;
  }

  /** Returns a handler that runs with the span as its current one. */
  <ReqT, RespT> ServerCallHandler<ReqT, RespT> around(ServerCallHandler<ReqT, RespT> handler) {
    return handler;
  }

  /** Ends the span of a call whose client has gone. */
  void cancel() {}

  /** An API older than 1.57 fails to link as a missing one does, and must not fail any call. */
  private static boolean hasApi() {
    try {
      var unused = GlobalOpenTelemetry.isSet();
      return true;
    } catch (LinkageError missing) {
      return false;
    }
  }
}
