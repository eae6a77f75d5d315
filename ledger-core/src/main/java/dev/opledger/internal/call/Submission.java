package dev.opledger.internal.call;

import dev.opledger.internal.decision.Ending;
import dev.opledger.internal.model.Claim;
import dev.opledger.internal.model.Hash;
import dev.opledger.internal.model.Identity;
import dev.opledger.internal.model.Labels;
import dev.opledger.internal.model.MethodPolicy;
import dev.opledger.internal.model.RequestDigest;
import dev.opledger.internal.model.Row;
import dev.opledger.internal.model.State;
import org.jspecify.annotations.Nullable;

/**
 * One call, as a transport hands it to the engine.
 *
 * @param traceId empty if the call has none
 * @param requestBytes what the call holds in memory until it ends
 * @param clientWaitNanos how long the client will wait for an answer
 * @param parent null unless this is a step
 */
public record Submission(
    Identity identity,
    RequestDigest digest,
    Labels labels,
    MethodPolicy policy,
    String traceId,
    int requestBytes,
    long clientWaitNanos,
    HandlerThread thread,
    Handler handler,
    Claim.@Nullable Parent parent) {

  private static final Hash NO_INPUT = Hash.sha256();

  /** Where a call's handler starts. */
  public enum HandlerThread {
    /** On the thread that brings the call, which waits until it can run or is answered. */
    CALLERS,
    /** The same, but a duplicate gives that thread up while it waits, and then cannot run. */
    CALLERS_UNLESS_DUPLICATE,
    /** On one of the ledger's, for a handler that is not the application's code. */
    LEDGERS
  }

  /** The work behind a call. It starts at most once. */
  public interface Handler {
    /** Begins the work, which some thread ends with {@link OwnedAttempt#end}. */
    void start(OwnedAttempt attempt) throws Exception;

    /** Says what an exception of the work, or of a wrapper, means. */
    Ending endingOf(Throwable thrown);

    /** Runs the attempt, or its end on another thread, in the transport's context for the call. */
    default void runInContext(Runnable part) {
      part.run();
    }

    /** The call is answered, and nothing remains to be stored for it. Must not block. */
    default void onLeft() {}
  }

  /** The identity by which the gate knows it. All of a service's HTTP routes are one method. */
  Identity gated() {
    return policy.route().isEmpty()
        ? identity
        : new Identity(
            identity.keyHash(), identity.caller(), identity.method() + " " + policy.route());
  }

  /**
   * Whether a row is about this request. A step's input matters only once the step may have acted.
   */
  boolean matches(Row row) {
    boolean takesAnyInput =
        parent != null
            && (row.state() == State.RELEASED
                || row.state() == State.REJECTED
                || row.digest().primary().equals(NO_INPUT));
    return takesAnyInput || row.digest().matches(digest);
  }
}
