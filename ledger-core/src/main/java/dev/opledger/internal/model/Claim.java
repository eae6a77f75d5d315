package dev.opledger.internal.model;

import dev.opledger.Effect;
import java.time.Duration;
import org.jspecify.annotations.Nullable;

/**
 * One sending of a claim.
 *
 * @param traceId empty if the call had none
 * @param replaces the {@code RELEASED} attempt that was read, or null to insert a new row
 * @param parent for a step, the attempt that must still own its operation for this claim to win
 */
public record Claim(
    Identity identity,
    Token token,
    Effect effect,
    RequestDigest digest,
    Labels labels,
    String traceId,
    Duration timeout,
    Duration retention,
    @Nullable Token replaces,
    @Nullable Parent parent) {

  /** The attempt that runs a step. Its key and caller are the step's. */
  public record Parent(String method, Token token) {}
}
