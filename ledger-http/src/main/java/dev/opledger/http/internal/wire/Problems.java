package dev.opledger.http.internal.wire;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.gson.JsonObject;
import dev.opledger.Reason;
import dev.opledger.internal.decision.Answer.Declined;
import dev.opledger.internal.model.OperationId;
import org.jspecify.annotations.Nullable;

/** The ledger's own answers, as RFC 9457 has them. */
public final class Problems {
  private Problems() {}

  /** {@code id} is null if the request names no operation. */
  public static Reply of(Declined declined, @Nullable OperationId id) {
    Reason reason = declined.reason();
    int status = statusOf(reason);
    JsonObject problem = new JsonObject();
    problem.addProperty("type", "urn:opledger:" + reason);
    problem.addProperty("title", reason.name());
    problem.addProperty("reason", reason.name());
    HeaderMap headers = new HeaderMap();
    headers.add(HeaderMap.REASON, reason.name());
    if (id != null) {
      problem.addProperty("operation_id", id.text());
    }
    switch (reason) {
      case IN_PROGRESS, OVERLOADED, LEDGER_UNAVAILABLE, NOT_APPLIED ->
          headers.add("Retry-After", "1");
      case COMPLETION_UNKNOWN -> problem.addProperty("retryable", false);
      // HTTP requires a challenge with 401, and some clients throw if there is none.
      case CALLER_UNKNOWN -> headers.add("WWW-Authenticate", "Bearer");
      default -> {}
    }
    return reply(status, declined.message(id), problem, headers);
  }

  /** An answer that has no {@link Reason}, such as that to a request over a limit. */
  public static Reply of(int status, String detail) {
    return reply(status, detail, new JsonObject(), new HeaderMap());
  }

  private static Reply reply(int status, String detail, JsonObject problem, HeaderMap headers) {
    problem.addProperty("status", status);
    problem.addProperty("detail", detail);
    headers.add(HeaderMap.CONTENT_TYPE, "application/problem+json");
    return new Reply(status, headers, problem.toString().getBytes(UTF_8));
  }

  private static int statusOf(Reason reason) {
    return switch (reason) {
      case KEY_MISSING, KEY_INVALID, STREAMING_UNSUPPORTED -> 400;
      case CALLER_UNKNOWN -> 401;
      case KEY_REUSED -> 422;
      case IN_PROGRESS -> 409;
      case OVERLOADED -> 429;
      case LEDGER_UNAVAILABLE, NOT_APPLIED -> 503;
      case COMPLETION_UNKNOWN -> 500;
      // Any error status would say that it failed.
      case APPLIED_WITHOUT_RESPONSE -> 208;
    };
  }
}
