package dev.opledger;

import dev.opledger.internal.concurrent.CurrentAttempt;
import java.util.concurrent.Callable;

/**
 * One run of a handler for one operation. Thread-safe. It is bound to the handler's thread, and
 * goes to other threads with gRPC's {@code Context} or with {@link #wrap}. Calls made after the
 * handler has answered change nothing, unless they say otherwise. Implement it only in tests: it
 * may gain default methods.
 */
public interface Attempt {
  /**
   * Returns the attempt bound to this thread.
   *
   * @throws IllegalStateException outside an attempt, as in a call that had no key
   */
  static Attempt current() {
    Attempt attempt = CurrentAttempt.get();
    if (attempt == null) {
      throw new IllegalStateException(
          "no attempt is bound to this thread: the call had no idempotency key, or the work moved"
              + " to another thread without gRPC's Context or Attempt.wrap");
    }
    return attempt;
  }

  /** Whether {@link #current} would return an attempt, for a method whose key is optional. */
  static boolean isActive() {
    return CurrentAttempt.get() != null;
  }

  /**
   * The operation's id, the same for all its attempts. Give it to the outside system, so that an
   * operator or a {@link Reconciler} can ask about it later.
   */
  String operationId();

  /** Where this attempt's effect happens. */
  default Effect effect() {
    return Effect.EXTERNAL;
  }

  /** Which of its operation's attempts this is, counting from 1. */
  default int number() {
    return 1;
  }

  /**
   * Has {@code callback} run once this attempt's success is committed: never on a replay, a refusal
   * or a rollback. It may be registered until the commit. It runs on a handler's thread with no
   * attempt bound, and what it throws does not change the outcome.
   *
   * <p>Callbacks are not stored. After a crash, or a commit whose result is not known in time, they
   * do not run at all. For work that must not be lost, write a row in the transaction.
   */
  default void afterCommit(Runnable callback) {
    throw new UnsupportedOperationException("afterCommit");
  }

  /**
   * Runs an outside effect, such as a card charge, at most once within a {@code TRANSACTIONAL}
   * attempt. The step is an {@code EXTERNAL} operation of its own, whose result is stored apart
   * from the handler's transaction. A later attempt gets that result without running the block, and
   * can neither run a new step nor store an outcome until it has asked for every step that was
   * applied.
   *
   * @param name 1 to 64 letters, digits, {@code _} or {@code -}, used once in an attempt
   * @param input names what the step is asked to do, such as {@code "1000 EUR"}. If it differs from
   *     the input with which an earlier attempt may have acted, this attempt is rolled back and its
   *     caller gets {@link Reason#COMPLETION_UNKNOWN}. Operators see it as the label {@code input}
   * @param block gets the step's own attempt, whose id the outside system should be given
   * @throws RejectedException if the block refused, now or in an earlier attempt
   * @throws StepException if there is no result for another reason
   * @throws IllegalArgumentException if the name is malformed or the input is empty
   * @throws IllegalStateException if this attempt is not {@code TRANSACTIONAL}, has answered, is
   *     running another step or has used this name, or the operation has 1,000 steps
   */
  default byte[] step(String name, String input, Ledger.Block block) throws RejectedException {
    throw new UnsupportedOperationException("step");
  }

  /** Like {@link #step(String, String, Ledger.Block)}, for a result that {@code codec} stores. */
  default <T> T step(String name, String input, Codec<T> codec, Ledger.TypedBlock<T> block)
      throws RejectedException {
    return codec.decode(step(name, input, step -> codec.encode(block.run(step))));
  }

  /**
   * Declares that the effects of this operation's steps have been undone, as by a refund, which
   * should be a step too. Without this, a refusal after an applied step is not stored, and the
   * caller gets {@link Reason#COMPLETION_UNKNOWN}.
   */
  default void declareStepsUndone() {}

  /**
   * Names what the handler made, such as {@code transfers/42}, for operators. It is cut to 1,024
   * characters, and control characters become spaces.
   */
  void setOutcomeReference(String reference);

  /**
   * Declares that this attempt had no effect and can have none, so that if it fails the key may run
   * again. A handler that goes on to succeed is recorded as a success all the same.
   */
  void declareNotApplied();

  /**
   * Has a {@code TRANSACTIONAL} attempt commit its writes together with a refusal, as for a count
   * of wrong PINs. Any other failure still rolls back. The refusal is then stored for good, even
   * one such as UNAUTHENTICATED, after which the key could otherwise run again.
   */
  default void keepWritesOnRefusal() {}

  /** Whether {@link #keepWritesOnRefusal} has been called. */
  default boolean keepsWritesOnRefusal() {
    return false;
  }

  /**
   * Returns a task that runs {@code task} with this attempt bound to its thread, and throws what it
   * throws. If the task gives the handler's answer, a {@code TRANSACTIONAL} attempt commits once it
   * has returned. The ledger waits for no other task. One that asks the ledger's data source for a
   * connection after the commit gets the pool's, and after a rollback an {@code SQLException}.
   */
  Runnable wrap(Runnable task);

  /** Like {@link #wrap(Runnable)}, for a task with a result. */
  <T> Callable<T> wrap(Callable<T> task);
}
