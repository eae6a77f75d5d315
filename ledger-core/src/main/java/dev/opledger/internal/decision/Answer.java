package dev.opledger.internal.decision;

import dev.opledger.Reason;
import dev.opledger.internal.model.OperationId;
import dev.opledger.internal.model.Outcome;
import dev.opledger.internal.model.Row;
import java.util.Locale;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/** What a call is told. */
public sealed interface Answer {
  /**
   * What this call's own handler said.
   *
   * @param isFinal whether it is the operation's outcome, so that a retry would get it again
   */
  record Executed(Ending ending, boolean isFinal) implements Answer {}

  /** The stored outcome of an earlier call. */
  record Replayed(Outcome outcome) implements Answer {}

  /**
   * The ledger's own error.
   *
   * @param detail what happened
   * @param advice what to do next
   */
  record Declined(Reason reason, String detail, String advice) implements Answer {
    private static final Pattern MESSAGE_END =
        Pattern.compile(" \\(operation " + OperationId.FORM.pattern() + "\\)");
    private static final String SEND_AGAIN = "Send the same request with the same key again.";

    public Declined(Reason reason, String detail) {
      this(reason, detail, usualAdvice(reason));
    }

    /** The whole text for the caller. {@code id} is null if the call names no operation. */
    public String message(@Nullable OperationId id) {
      return reason + ": " + detail + ". " + advice + (id == null ? "" : " (operation " + id + ")");
    }

    /** Whether a text has in it a whole {@link #message} with this reason and an operation id. */
    public static boolean isQuotedIn(String text, Reason reason) {
      int start = text.indexOf(reason + ": ");
      return start >= 0 && MESSAGE_END.matcher(text).find(start);
    }

    private static String usualAdvice(Reason reason) {
      return switch (reason) {
        case KEY_MISSING, KEY_INVALID ->
            "Send one idempotency-key header of 1 to 255 printable ASCII characters.";
        case KEY_REUSED ->
            "Use a new key for a new request; for a retry, send the original request.";
        case STREAMING_UNSUPPORTED -> "Send a key only on a unary call.";
        case CALLER_UNKNOWN ->
            "Authenticate and try again. If your credentials are good, this server may not be set up to"
                + " identify callers by them.";
        case IN_PROGRESS -> SEND_AGAIN;
        case LEDGER_UNAVAILABLE, OVERLOADED -> "This call ran nothing. " + SEND_AGAIN;
        case NOT_APPLIED -> "This attempt had no effect. " + SEND_AGAIN;
        case COMPLETION_UNKNOWN ->
            "It may have been applied, so never use a new key. The same key is safe, and runs again"
                + " only after proof of no effect.";
        case APPLIED_WITHOUT_RESPONSE -> "It was applied; treat it as done.";
      };
    }
  }

  /** What a call that is not going to run is told about a row. */
  static Answer toDuplicate(Row row, boolean sameRequest) {
    Outcome outcome = row.outcome();
    if (!sameRequest) {
      String detail =
          "this key was first sent with a different request"
              + (row.digest().scope() == null ? "" : " or scope");
      return outcome != null
          ? new Declined(Reason.KEY_REUSED, detail)
          : new Declined(
              Reason.KEY_REUSED,
              detail + ", which has no final result yet",
              "It may still take effect, so do not repeat it under another key. Send the original"
                  + " request with this key to learn how it ends.");
    }
    if (outcome != null) {
      return replay(outcome);
    }
    return switch (row.state()) {
      case IN_PROGRESS -> inProgress();
      case RELEASED -> sendAgain();
      default -> unknown("an attempt ended without a definite result");
    };
  }

  static Answer replay(Outcome outcome) {
    return outcome.isSuccess() && outcome.body() == null
        ? new Declined(Reason.APPLIED_WITHOUT_RESPONSE, "no response is stored for this operation")
        : new Replayed(outcome);
  }

  static Declined inProgress() {
    return new Declined(Reason.IN_PROGRESS, "an earlier call with this key is still running");
  }

  /** For a duplicate that cannot run. It is not "not applied", since a step may have been. */
  static Declined sendAgain() {
    return new Declined(Reason.IN_PROGRESS, "an earlier call with this key ended with no outcome");
  }

  static Declined unknown(String detail) {
    return new Declined(Reason.COMPLETION_UNKNOWN, detail);
  }

  static Declined shuttingDown() {
    return new Declined(Reason.LEDGER_UNAVAILABLE, "this instance is shutting down");
  }

  /** How metrics, logs and spans name it. */
  default String label() {
    if (this instanceof Declined declined) {
      return declined.reason().name().toLowerCase(Locale.ROOT);
    }
    return this instanceof Replayed ? "replayed" : "executed";
  }
}
