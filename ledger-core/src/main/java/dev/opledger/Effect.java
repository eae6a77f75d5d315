package dev.opledger;

/** Where a handler's effect happens, which decides what the ledger can promise about it. */
public enum Effect {
  /**
   * Every effect goes through the ledger's transaction. Exactly one commits for each key, through
   * any crash, with no operator.
   */
  TRANSACTIONAL,
  /** Anything else. The handler starts again only after proof that it had no effect. */
  EXTERNAL
}
