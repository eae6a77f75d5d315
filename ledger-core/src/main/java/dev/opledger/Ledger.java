package dev.opledger;

/**
 * Runs each operation once and gives its outcome to every duplicate. Thread-safe; a process needs
 * one. Get it from {@code PostgresLedger.builder}.
 */
public interface Ledger {
  /**
   * Runs {@code block} on the calling thread, unless this command's key has run already or is
   * running now.
   *
   * <p>The call blocks while it claims the key, waits for a running duplicate and stores the
   * outcome. Each of those waits is bounded, and none is cut short by an interrupt, whose flag is
   * kept. Trouble in the database or the block is reported in the result, never thrown.
   *
   * @throws IllegalStateException if the command is transactional and the ledger was given no data
   *     source for transactions
   */
  Result runOnce(Command command, Block block);

  /** The work to do once. */
  @FunctionalInterface
  interface Block {
    /**
     * Does the work and returns the response that duplicates will get.
     *
     * @throws RejectedException to refuse the command for good
     * @throws Exception for any other failure: a transactional attempt is rolled back and may run
     *     again; an external one is unknown, unless it called {@link Attempt#declareNotApplied}
     */
    byte[] run(Attempt attempt) throws Exception;
  }
}
