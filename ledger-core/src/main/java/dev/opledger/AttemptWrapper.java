package dev.opledger;

/**
 * Runs around a whole attempt, its commit included, on the handler's thread. Use it to tie a
 * framework's transaction to the attempt's. A step is an attempt too. A replay has none, and is not
 * wrapped.
 */
@FunctionalInterface
public interface AttemptWrapper {
  /**
   * Called just before an attempt, on its thread.
   *
   * @param method such as {@code pkg.Service/Method}, or {@code pkg.Service/Method#name} for a step
   */
  Around prepare(String method);

  /**
   * Whether to run around this attempt. A wrapped handler that answers later, from another thread,
   * holds its first thread until then, so pass over the attempts that you have no use for.
   */
  default boolean wraps(Attempt attempt) {
    return true;
  }

  /** What runs around one call's attempt. */
  @FunctionalInterface
  interface Around {
    /**
     * Must call {@link Stages#runHandler} once, on this thread, to which the attempt is bound.
     *
     * @throws Exception which counts as the handler's own: until {@link Stages#finish} is called it
     *     rolls a {@code TRANSACTIONAL} attempt back, whatever the handler answered
     */
    void run(Attempt attempt, Stages stages) throws Exception;
  }

  /** The two parts of an attempt. */
  interface Stages {
    /**
     * Runs the handler, and waits until it has answered and returned, or its timeout has passed. It
     * does not throw what the handler throws. If the timeout has passed already, the handler does
     * not start and the attempt is released.
     *
     * @return whether the handler succeeded, or refused and {@linkplain Attempt#keepWritesOnRefusal
     *     keeps its writes}
     */
    boolean runHandler();

    /**
     * Commits or rolls back as the handler's answer requires, and waits, within a bound, to learn
     * how that ended. A second call gives the same result. The ledger does this by itself if no
     * wrapper has.
     */
    Completion finish();
  }

  /** What happened to an attempt. Its caller may be told otherwise, as of another attempt. */
  enum Completion {
    /** Its effect stands: it succeeded, or committed its writes with a refusal. */
    APPLIED,
    /** It failed or refused, and its transaction, if it had one, was rolled back. */
    NOT_APPLIED,
    /** Its effect may or may not stand. */
    UNKNOWN
  }
}
