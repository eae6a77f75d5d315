package dev.opledger;

import java.util.Optional;

/**
 * Settles a method's {@code COMPLETION_UNKNOWN} operations by asking the outside system.
 *
 * <p>One instance at a time asks about an operation, with a growing pause between questions. An
 * instance runs all its reconcilers on one thread, and interrupts a call that outlasts the ledger's
 * timeout.
 */
@FunctionalInterface
public interface Reconciler {
  /**
   * Returns what is known about an operation, or nothing if it is still unknown. An exception
   * counts as still unknown.
   *
   * <p>Return {@link Finding#notApplied} only if the effect did not happen <em>and no longer
   * can</em>, for instance because the outside system has now voided this id. "I cannot find it" is
   * not enough: a frozen owner or a request in flight can act later. The ledger sets such a finding
   * aside while the attempt is likely to be running, but that is a guard, not proof.
   *
   * @param operationId the {@link Attempt#operationId} that the handler saw
   */
  Optional<Finding> reconcile(String operationId) throws Exception;
}
