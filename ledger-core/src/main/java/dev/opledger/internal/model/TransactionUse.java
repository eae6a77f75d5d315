package dev.opledger.internal.model;

/** What a handler has done in its attempt's transaction. */
public enum TransactionUse {
  UNUSED,
  /** It has run statements, none of which plainly changes rows. */
  READ,
  WRITTEN
}
