package dev.opledger.internal;

import dev.opledger.Effect;
import java.util.concurrent.Executor;

/**
 * One call, as a transport hands it to the engine.
 *
 * @param traceId empty if the call has none
 * @param requestBytes what the call holds in memory until it ends
 * @param patienceNanos how long the client will wait for an answer
 * @param executor where the handler starts; it may refuse, but must not queue for long
 */
public record Submission(
    Identity identity,
    RequestDigest digest,
    Effect effect,
    String traceId,
    int requestBytes,
    long patienceNanos,
    Executor executor,
    Handler handler) {

  /** The work behind a call. It starts at most once. */
  public interface Handler {
    /** Begins the work, which some thread ends with {@link OwnedAttempt#end}. */
    void start(OwnedAttempt attempt);
  }
}
