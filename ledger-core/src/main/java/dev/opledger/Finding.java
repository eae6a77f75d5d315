package dev.opledger;

import java.util.Objects;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/** What was found out about an operation whose completion is unknown. Immutable. */
public final class Finding {
  private static final int MAX_EVIDENCE_LENGTH = 4096;

  private final boolean applied;
  private final String evidence;
  private final byte @Nullable [] response;
  private final String outcomeReference;

  private Finding(
      boolean applied, String evidence, byte @Nullable [] response, String outcomeReference) {
    if (evidence.isBlank() || evidence.length() > MAX_EVIDENCE_LENGTH) {
      throw new IllegalArgumentException(
          "a finding must say what was checked, in 1 to " + MAX_EVIDENCE_LENGTH + " characters");
    }
    this.applied = applied;
    this.evidence = evidence;
    this.response = response;
    this.outcomeReference = outcomeReference;
  }

  /**
   * The effect happened. Unless a response is added, duplicates get {@link
   * Reason#APPLIED_WITHOUT_RESPONSE}.
   *
   * @param evidence what was checked, kept in the history
   * @throws IllegalArgumentException if the evidence is blank or over 4,096 characters
   */
  public static Finding applied(String evidence) {
    return new Finding(true, evidence, null, "");
  }

  /**
   * The effect did not happen and no longer can, so the key may run again.
   *
   * @param evidence what was checked, kept in the history
   * @throws IllegalArgumentException if the evidence is blank or over 4,096 characters
   */
  public static Finding notApplied(String evidence) {
    return new Finding(false, evidence, null, "");
  }

  /**
   * Adds the serialized response that duplicates will get.
   *
   * @throws IllegalStateException if this finding is "not applied"
   */
  public Finding withResponse(byte[] response) {
    requireApplied();
    return new Finding(true, evidence, response.clone(), outcomeReference);
  }

  /**
   * Adds the name of what was made, as {@link Attempt#setOutcomeReference} would have.
   *
   * @throws IllegalStateException if this finding is "not applied"
   */
  public Finding withOutcomeReference(String reference) {
    requireApplied();
    return new Finding(true, evidence, response, Objects.requireNonNull(reference, "reference"));
  }

  /** Whether the effect happened. */
  public boolean isApplied() {
    return applied;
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

  private void requireApplied() {
    if (!applied) {
      throw new IllegalStateException("an operation that was not applied has no outcome");
    }
  }
}
