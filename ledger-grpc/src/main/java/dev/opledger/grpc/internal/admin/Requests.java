package dev.opledger.grpc.internal.admin;

import com.google.protobuf.Timestamp;
import com.google.protobuf.util.Timestamps;
import dev.opledger.Finding;
import dev.opledger.internal.model.Identity;
import dev.opledger.internal.model.Labels;
import dev.opledger.internal.model.OperationId;
import dev.opledger.internal.model.State;
import dev.opledger.internal.model.Text;
import dev.opledger.internal.store.Inspection.Filter;
import dev.opledger.v1.ListOperationsRequest;
import dev.opledger.v1.RedactOperationsRequest;
import dev.opledger.v1.ResolveOperationRequest;
import io.grpc.Status;
import io.grpc.StatusRuntimeException;
import java.time.Instant;
import java.util.Optional;
import java.util.function.Function;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * Reads the fields of operators' requests. A refusal begins with the name of the field at fault.
 */
final class Requests {
  private static final int MAX_REASON_LENGTH = 1024;

  private Requests() {}

  static OperationId id(String typed) {
    return checked("id", () -> OperationId.parse(typed));
  }

  static Filter filter(ListOperationsRequest request) {
    Instant start = request.hasStartTime() ? time("start_time", request.getStartTime()) : null;
    Instant end = request.hasEndTime() ? time("end_time", request.getEndTime()) : null;
    if (start != null && end != null && end.isBefore(start)) {
      throw invalid("end_time", "it is before start_time");
    }
    return new Filter(
        ifGiven("idempotency_key", request.getIdempotencyKey(), Identity::hashKey),
        ifGiven("caller", request.getCaller(), Identity::fingerprint),
        ifGiven("method", request.getMethod(), Identity::methodName),
        state(request),
        start,
        end,
        ifGiven("parent_id", request.getParentId(), OperationId::parse),
        request.getUnfinished(),
        checked("labels", () -> Labels.of(request.getLabelsMap())));
  }

  private static Instant time(String field, Timestamp time) {
    if (!Timestamps.isValid(time)) {
      throw invalid(field, "it is not a time in the years 1 to 9999");
    }
    return Instant.ofEpochSecond(time.getSeconds(), time.getNanos());
  }

  private static @Nullable State state(ListOperationsRequest request) {
    return switch (request.getState()) {
      case STATE_UNSPECIFIED -> null;
      case UNRECOGNIZED -> throw invalid("state", "there is no state " + request.getStateValue());
      default -> State.valueOf(request.getState().name());
    };
  }

  /** Asks for the response's type only if the finding has a response. */
  static Finding finding(
      ResolveOperationRequest request, Supplier<Optional<ResponseForm>> responseType) {
    Finding finding =
        switch (request.getFinding()) {
          case APPLIED -> applied(request, responseType);
          case NOT_APPLIED -> {
            requireNoMessage(request);
            yield withoutEffect(request, Finding::notApplied);
          }
          case REJECTED ->
              withoutEffect(request, Finding::rejected).withMessage(request.getMessage());
          default -> throw invalid("finding", "it must be APPLIED, NOT_APPLIED or REJECTED");
        };
    return request.getHttpStatus() == 0
        ? finding
        : checked("http_status", () -> finding.withHttpStatus(request.getHttpStatus()));
  }

  private static Finding applied(
      ResolveOperationRequest request, Supplier<Optional<ResponseForm>> responseType) {
    requireNoMessage(request);
    Finding finding =
        checked("evidence", () -> Finding.applied(request.getEvidence()))
            .withOutcomeReference(request.getOutcomeReference());
    if (!hasBody(request)) {
      return finding;
    }
    Optional<ResponseForm> type = responseType.get();
    if (request.hasResponseBytes()) {
      byte[] bytes = request.getResponseBytes().toByteArray();
      type.ifPresent(known -> checked("response_bytes", () -> known.check(bytes)));
      return finding.withResponse(bytes);
    }
    String unknown = "this method's descriptor is not known here; send response_bytes";
    ResponseForm known = type.orElseThrow(() -> invalid("response", unknown));
    return finding.withResponse(checked("response", () -> known.read(request.getResponse())));
  }

  private static Finding withoutEffect(
      ResolveOperationRequest request, Function<String, Finding> fromEvidence) {
    if (hasBody(request) || !request.getOutcomeReference().isEmpty()) {
      throw invalid(
          hasBody(request) ? answerField(request) : "outcome_reference",
          "an operation that was not applied has none");
    }
    return checked("evidence", () -> fromEvidence.apply(request.getEvidence()));
  }

  private static void requireNoMessage(ResolveOperationRequest request) {
    if (!request.getMessage().isEmpty()) {
      throw invalid("message", "only a finding of REJECTED has one");
    }
  }

  private static boolean hasBody(ResolveOperationRequest request) {
    return request.hasResponse() || request.hasResponseBytes();
  }

  /** The field that holds what duplicates will get. */
  static String answerField(ResolveOperationRequest request) {
    return switch (request.getBodyCase()) {
      case RESPONSE -> "response";
      case RESPONSE_BYTES -> "response_bytes";
      case BODY_NOT_SET -> "message";
    };
  }

  static String reason(RedactOperationsRequest request) {
    String reason = Text.oneLine(request.getReason());
    if (reason.isBlank() || reason.length() > MAX_REASON_LENGTH) {
      throw invalid("reason", "it must say why, in 1 to " + MAX_REASON_LENGTH + " characters");
    }
    return reason;
  }

  static <T> @Nullable T ifGiven(String field, String typed, Function<String, T> parser) {
    return typed.isEmpty() ? null : checked(field, () -> parser.apply(typed));
  }

  static <T> T checked(String field, Supplier<T> parser) {
    try {
      return parser.get();
    } catch (IllegalArgumentException e) {
      throw invalid(field, e.getMessage());
    }
  }

  static StatusRuntimeException invalid(String field, @Nullable String why) {
    return Status.INVALID_ARGUMENT.withDescription(field + ": " + why).asRuntimeException();
  }
}
