package dev.opledger;

import dev.opledger.internal.decision.HttpStatuses;
import java.util.Objects;
import java.util.Optional;
import java.util.OptionalInt;
import org.jspecify.annotations.Nullable;

/** What was found out about an operation that is unknown or unfinished. Immutable. */
public final class Finding {
  private static final int MAX_EVIDENCE_LENGTH = 4096;

  private enum Kind {
    APPLIED,
    NOT_APPLIED,
    REJECTED
  }

  private final Kind kind;
  private final String evidence;
  private final byte @Nullable [] response;
  private final String outcomeReference;
  private final String message;
  private final int httpStatus;

  private Finding(
      Kind kind,
      String evidence,
      byte @Nullable [] response,
      String outcomeReference,
      String message,
      int httpStatus) {
    if (evidence.isBlank() || evidence.length() > MAX_EVIDENCE_LENGTH) {
      throw new IllegalArgumentException(
          "a finding must say what was checked, in 1 to " + MAX_EVIDENCE_LENGTH + " characters");
    }
    this.kind = kind;
    this.evidence = evidence;
    this.response = response;
    this.outcomeReference = outcomeReference;
    this.message = message;
    this.httpStatus = httpStatus;
  }

  /**
   * The effect happened. Unless a response is added, duplicates get {@link
   * Reason#APPLIED_WITHOUT_RESPONSE}.
   *
   * @param evidence what was checked, kept in the history
   * @throws IllegalArgumentException if the evidence is blank or over 4,096 characters
   */
  public static Finding applied(String evidence) {
    return new Finding(Kind.APPLIED, evidence, null, "", "", 0);
  }

  /**
   * The effect did not happen and no longer can, so the key may run again.
   *
   * @param evidence what was checked, kept in the history
   * @throws IllegalArgumentException if the evidence is blank or over 4,096 characters
   */
  public static Finding notApplied(String evidence) {
    return new Finding(Kind.NOT_APPLIED, evidence, null, "", "", 0);
  }

  /**
   * The effect did not happen and no longer can, and the key must not run again. Duplicates get a
   * refusal with the code FAILED_PRECONDITION, or the HTTP status 400. It needs the same proof as
   * {@link #notApplied}.
   *
   * @param evidence what was checked, kept in the history and never shown to callers
   * @throws IllegalArgumentException if the evidence is blank or over 4,096 characters
   */
  public static Finding rejected(String evidence) {
    return new Finding(Kind.REJECTED, evidence, null, "", "", 0);
  }

  /**
   * Adds the serialized response that duplicates will get.
   *
   * @throws IllegalStateException unless this finding is "applied"
   */
  public Finding withResponse(byte[] response) {
    requireApplied();
    return new Finding(kind, evidence, response.clone(), outcomeReference, message, httpStatus);
  }

  /**
   * Adds the name of what was made, as {@link Attempt#setOutcomeReference} would have.
   *
   * @throws IllegalStateException unless this finding is "applied"
   */
  public Finding withOutcomeReference(String reference) {
    requireApplied();
    return new Finding(
        kind,
        evidence,
        response,
        Objects.requireNonNull(reference, "reference"),
        message,
        httpStatus);
  }

  /**
   * Adds what duplicates will be told, in place of a general sentence.
   *
   * @throws IllegalStateException unless this finding is "rejected"
   */
  public Finding withMessage(String message) {
    if (!isRejected()) {
      throw new IllegalStateException("only a rejection has a message");
    }
    return new Finding(
        kind, evidence, null, "", Objects.requireNonNull(message, "message"), httpStatus);
  }

  /**
   * Adds the status that an HTTP operation's duplicates will get, in place of 200 after "applied"
   * or 400 after "rejected".
   *
   * @throws IllegalArgumentException unless a handler's answer with this status would mean the same
   */
  public Finding withHttpStatus(int status) {
    if (!(isApplied() && HttpStatuses.isSuccess(status))
        && !(isRejected() && HttpStatuses.isRefusal(status))) {
      throw new IllegalArgumentException(
          "APPLIED takes a status of 2xx or 301 to 303, and REJECTED one of 4xx but 408, 425 and 429");
    }
    return new Finding(kind, evidence, response, outcomeReference, message, status);
  }

  /** The status for an HTTP operation's duplicates, if one was added. */
  public OptionalInt httpStatus() {
    return httpStatus == 0 ? OptionalInt.empty() : OptionalInt.of(httpStatus);
  }

  /** Whether the effect happened. */
  public boolean isApplied() {
    return kind == Kind.APPLIED;
  }

  /** Whether the effect did not happen, and the key must not run again. */
  public boolean isRejected() {
    return kind == Kind.REJECTED;
  }

  /** What was checked. */
  public String evidence() {
    return evidence;
  }

  /** A copy of the response, if one was added. */
  public Optional<byte[]> response() {
    return Optional.ofNullable(response).map(byte[]::clone);
  }

  /** The name of what was made, or an empty string. */
  public String outcomeReference() {
    return outcomeReference;
  }

  /** What duplicates of a rejection are told, or an empty string. */
  public String message() {
    return message;
  }

  private void requireApplied() {
    if (!isApplied()) {
      throw new IllegalStateException("an operation that was not applied has no outcome");
    }
  }
}
