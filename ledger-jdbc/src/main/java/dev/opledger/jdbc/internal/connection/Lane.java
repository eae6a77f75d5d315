package dev.opledger.jdbc.internal.connection;

/** Whom a transaction works for. That decides which connections it may take, and its patience. */
public enum Lane {
  /** A batch of calls, or the lease. Each of their threads has a connection. */
  CALLS,
  /**
   * One item of a batch that failed. Hundreds of locked rows may be in line, so it hardly waits.
   */
  ASIDE,
  /** Upkeep, or an operator's work on one operation, on the two connections set aside for that. */
  BACKGROUND
}
