package dev.opledger.grpc.internal.wire;

import com.google.protobuf.Any;
import com.google.protobuf.util.Durations;
import com.google.rpc.ErrorInfo;
import com.google.rpc.RetryInfo;
import dev.opledger.Reason;
import dev.opledger.internal.decision.Answer;
import dev.opledger.internal.model.OperationId;
import io.grpc.Metadata;
import io.grpc.ServerCall;
import io.grpc.Status;
import io.grpc.Status.Code;
import java.util.concurrent.ThreadLocalRandom;
import org.jspecify.annotations.Nullable;

/** The ledger's own errors on the wire. They are trailers-only, so that built-in retries work. */
public final class Errors {
  public static final String DOMAIN = "opledger";
  public static final Metadata.Key<byte[]> DETAILS =
      Metadata.Key.of("grpc-status-details-bin", Metadata.BINARY_BYTE_MARSHALLER);

  private static final int PUSHBACK_MILLIS = 500;

  private Errors() {}

  /** Ends a call with the ledger's own error. */
  public static void close(
      ServerCall<?, ?> call, Answer.Declined declined, @Nullable OperationId id) {
    Reason reason = declined.reason();
    Code code = codeOf(reason);
    String message = declined.message(id);
    Metadata trailers = new Metadata();
    trailers.put(Headers.REASON, reason.name());
    ErrorInfo.Builder info = ErrorInfo.newBuilder().setDomain(DOMAIN).setReason(reason.name());
    if (id != null) {
      trailers.put(Headers.OPERATION_ID, id.text());
      info.putMetadata("operation_id", id.text());
    }
    if (reason == Reason.COMPLETION_UNKNOWN) {
      trailers.put(Headers.PUSHBACK, "-1");
      info.putMetadata("retryable", "false");
    }
    com.google.rpc.Status.Builder details =
        com.google.rpc.Status.newBuilder()
            .setCode(code.value())
            .setMessage(message)
            .addDetails(Any.pack(info.build()));
    if (reason == Reason.IN_PROGRESS || reason == Reason.OVERLOADED) {
      // Clients obey pushback exactly, so spreading them out falls to us.
      int millis = PUSHBACK_MILLIS + ThreadLocalRandom.current().nextInt(PUSHBACK_MILLIS);
      trailers.put(Headers.PUSHBACK, Integer.toString(millis));
      details.addDetails(
          Any.pack(RetryInfo.newBuilder().setRetryDelay(Durations.fromMillis(millis)).build()));
    }
    trailers.put(DETAILS, details.build().toByteArray());
    call.close(Status.fromCode(code).withDescription(message), trailers);
  }

  public static Code codeOf(Reason reason) {
    return switch (reason) {
      case KEY_MISSING, KEY_INVALID, KEY_REUSED, STREAMING_UNSUPPORTED -> Code.INVALID_ARGUMENT;
      case CALLER_UNKNOWN -> Code.UNAUTHENTICATED;
      case IN_PROGRESS -> Code.ABORTED;
      case LEDGER_UNAVAILABLE, NOT_APPLIED -> Code.UNAVAILABLE;
      case OVERLOADED -> Code.RESOURCE_EXHAUSTED;
      case COMPLETION_UNKNOWN -> Code.UNKNOWN;
      case APPLIED_WITHOUT_RESPONSE -> Code.ALREADY_EXISTS;
    };
  }
}
