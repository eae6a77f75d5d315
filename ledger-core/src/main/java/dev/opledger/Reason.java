package dev.opledger;

/**
 * Why the ledger answered a call itself. On the wire this is the trailer {@code opledger-reason}.
 * Later versions may add reasons.
 */
public enum Reason {
  /** The method requires a key and the call had none. */
  KEY_MISSING,
  /** The key is not 1 to 255 printable ASCII characters, or the call had two different keys. */
  KEY_INVALID,
  /** The key belongs to a different request. */
  KEY_REUSED,
  /** A key was sent on a streaming call. */
  STREAMING_UNSUPPORTED,
  /** The caller could not be identified. */
  CALLER_UNKNOWN,
  /** An earlier call with this key is still running. Send the same key again. */
  IN_PROGRESS,
  /** This call ran nothing, because the ledger could not be used. Send the same key again. */
  LEDGER_UNAVAILABLE,
  /** This attempt provably had no effect. Send the same key again. */
  NOT_APPLIED,
  /** This call ran nothing, because the ledger is at a limit. Send the same key again. */
  OVERLOADED,
  /**
   * The effect may or may not have happened. Never use a new key; the same key is safe, and runs
   * again only after proof of no effect.
   */
  COMPLETION_UNKNOWN,
  /** The effect happened, but no response is stored. Treat the call as done. */
  APPLIED_WITHOUT_RESPONSE
}
