package dev.opledger.grpc;

/** What a client has learnt of whether a ledger protects one method of one server. */
enum LedgerPresence {
  /** There is only the application's word, which it gave by naming the method. */
  UNKNOWN,
  /** A ledger has answered. */
  SEEN,
  /** A call has succeeded with no ledger, so its key was ignored. */
  ABSENT;

  /** Whether a request that may have reached the server can be sent again after this reply. */
  boolean allowsRetryAfter(ServerReply reply) {
    return switch (reply) {
      case LEDGER_FOR_THIS_KEY, LEDGER_FOR_NO_KEY, NONE -> this != ABSENT;
      case NOT_A_LEDGER -> this == SEEN;
      case LEDGER_FOR_ANOTHER_CALL -> false;
    };
  }

  /**
   * What is known once a call has ended with this reply. Only a success ends {@code ABSENT}: a
   * server with no ledger can hand its key to a dependency that has one, and pass on its errors.
   */
  LedgerPresence after(ServerReply reply, boolean succeeded) {
    if (this == ABSENT && !(succeeded && reply == ServerReply.LEDGER_FOR_THIS_KEY)) {
      return ABSENT;
    }
    return switch (reply) {
      case LEDGER_FOR_THIS_KEY -> SEEN;
      case LEDGER_FOR_NO_KEY, NONE -> this;
      case LEDGER_FOR_ANOTHER_CALL -> UNKNOWN;
      case NOT_A_LEDGER -> succeeded ? ABSENT : UNKNOWN;
    };
  }
}
