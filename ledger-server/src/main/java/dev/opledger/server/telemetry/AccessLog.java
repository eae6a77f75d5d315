package dev.opledger.server.telemetry;

import dev.opledger.grpc.internal.ExecutableApi;
import io.grpc.ForwardingServerCall.SimpleForwardingServerCall;
import io.grpc.ForwardingServerCallListener.SimpleForwardingServerCallListener;
import io.grpc.Metadata;
import io.grpc.ServerCall;
import io.grpc.ServerCallHandler;
import io.grpc.ServerInterceptor;
import io.grpc.Status;
import io.grpc.health.v1.HealthGrpc;
import java.util.concurrent.TimeUnit;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Logs one line for each call when it is over, health checks aside. The line has no header but the
 * trace id, no address and no status message. Thread-safe.
 */
public final class AccessLog implements ServerInterceptor {
  private static final Logger log = LoggerFactory.getLogger("dev.opledger.access");

  /** A call that passes through brings whatever trailers its upstream wrote. */
  private static final Pattern WORD = Pattern.compile("[\\w./-]{1,256}");

  @Override
  public <ReqT, RespT> ServerCall.Listener<ReqT> interceptCall(
      ServerCall<ReqT, RespT> call, Metadata headers, ServerCallHandler<ReqT, RespT> next) {
    if (HealthGrpc.SERVICE_NAME.equals(call.getMethodDescriptor().getServiceName())) {
      return next.startCall(call, headers);
    }
    Logged<ReqT, RespT> logged = new Logged<>(call, ExecutableApi.traceId(headers));
    ServerCall.Listener<ReqT> listener = next.startCall(logged, headers);
    // Not when the call is closed: that happens on threads which must not wait for the log.
    return new SimpleForwardingServerCallListener<>(listener) {
      @Override
      public void onComplete() {
        logged.write();
        super.onComplete();
      }

      @Override
      public void onCancel() {
        logged.write();
        super.onCancel();
      }
    };
  }

  /** Logs a call that is over. */
  public static void write(
      String method,
      String code,
      @Nullable String result,
      @Nullable String operation,
      String trace,
      long startNanos) {
    log.info(
        "method={} code={} result={} operation={} trace={} millis={}",
        word(method),
        code,
        word(result),
        word(operation),
        word(trace),
        TimeUnit.NANOSECONDS.toMillis(System.nanoTime() - startNanos));
  }

  private static String word(@Nullable String text) {
    return text != null && WORD.matcher(text).matches() ? text : "-";
  }

  private record End(Status.Code code, @Nullable String result, @Nullable String operation) {}

  private static final class Logged<ReqT, RespT> extends SimpleForwardingServerCall<ReqT, RespT> {
    private final long startNanos = System.nanoTime();
    private final String trace;
    private volatile End end = new End(Status.Code.CANCELLED, "cancelled", null);

    Logged(ServerCall<ReqT, RespT> call, String trace) {
      super(call);
      this.trace = trace;
    }

    @Override
    public void close(Status status, Metadata trailers) {
      end =
          new End(
              status.getCode(),
              ExecutableApi.resultOf(trailers),
              trailers.get(ExecutableApi.OPERATION_ID));
      super.close(status, trailers);
    }

    void write() {
      End seen = end;
      AccessLog.write(
          getMethodDescriptor().getFullMethodName(),
          seen.code().name(),
          seen.result(),
          seen.operation(),
          trace,
          startNanos);
    }
  }
}
