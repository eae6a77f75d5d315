package dev.opledger;

import java.util.Optional;

/**
 * Runs each operation once and gives its outcome to every duplicate. Thread-safe; a process needs
 * one. Get it from {@code PostgresLedger.builder}. A test may stand in for it, but the gRPC classes
 * accept only a real one, and it may gain default methods.
 */
public interface Ledger {
  /**
   * Runs {@code block} on the calling thread, unless this command's key has run already or is
   * running now.
   *
   * <p>The call blocks while it claims the key, waits for a running duplicate and stores the
   * outcome. Each of those waits is bounded, and none is cut short by an interrupt, whose flag is
   * kept. Trouble in the database and the block's exceptions are reported in the result, never
   * thrown. An {@link Error} from the block ends the attempt as an exception would, and is thrown.
   *
   * @throws IllegalStateException if the command is transactional and the ledger was given no data
   *     source for transactions, or if it is called in a {@code TRANSACTIONAL} attempt, from which
   *     it would commit apart
   */
  Result runOnce(Command command, Block block);

  /**
   * Like {@link #runOnce(Command, Block)}, for a value that {@code codec} stores.
   *
   * @throws IllegalArgumentException if the codec cannot decode the response. The effect has
   *     happened.
   */
  default <T> TypedResult<T> runOnce(Command command, Codec<T> codec, TypedBlock<T> block) {
    Result result = runOnce(command, attempt -> codec.encode(block.run(attempt)));
    return new TypedResult<>(
        result,
        result instanceof Result.Applied applied
            ? applied.response().map(codec::decode)
            : Optional.empty());
  }

  /**
   * A {@link Block} that returns a value in place of bytes.
   *
   * @param <T> the type of the value
   */
  @FunctionalInterface
  interface TypedBlock<T> {
    /** Does the work, as {@link Block#run} does. */
    T run(Attempt attempt) throws Exception;
  }

  /** The work to do once. */
  @FunctionalInterface
  interface Block {
    /**
     * Does the work and returns the response that duplicates will get, which may be empty but not
     * null. The attempt is bound to the thread meanwhile. The ledger's timeout does not interrupt
     * it.
     *
     * @throws RejectedException to refuse the command for good
     * @throws Exception for any other failure: a transactional attempt is rolled back and may run
     *     again; an external one is unknown, unless it called {@link Attempt#declareNotApplied}
     */
    byte[] run(Attempt attempt) throws Exception;
  }
}
