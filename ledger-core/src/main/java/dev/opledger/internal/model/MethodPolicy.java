package dev.opledger.internal.model;

import dev.opledger.Effect;
import java.util.Set;

/**
 * How the ledger treats one method's calls, whatever their transport.
 *
 * @param upstream whether the work is another process's, which may complete the attempt itself
 * @param skipped whether its calls pass through, key or not
 * @param notAppliedCodes the statuses that prove that a call had no effect, by the transport's
 *     numbers
 * @param route names a part of the method that is paused and limited by itself, or is empty
 */
public record MethodPolicy(
    Effect effect,
    boolean upstream,
    Overrides overrides,
    boolean skipped,
    boolean keyRequired,
    Set<Integer> notAppliedCodes,
    String route) {

  /** For a block of Java code, which always has a key and has no statuses. */
  public static MethodPolicy forBlock(Effect effect, Overrides overrides) {
    return new MethodPolicy(effect, false, overrides, false, true, Set.of(), "");
  }

  /** Whether a call goes to its handler as if there were no ledger. */
  public boolean letsThrough(boolean hasKey) {
    return skipped || (!hasKey && !keyRequired);
  }
}
