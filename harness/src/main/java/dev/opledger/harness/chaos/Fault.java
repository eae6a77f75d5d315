package dev.opledger.harness.chaos;

/**
 * One fault that was injected.
 *
 * @param instance the ledger instance that it was aimed at, in hex; empty for the database
 * @param committingKey the key whose transaction was seen inside COMMIT just before, or empty
 */
record Fault(Kind kind, long startMillis, long endMillis, String instance, String committingKey) {
  enum Kind {
    TERMINATE_BACKEND,
    TERMINATE_BACKEND_IN_COMMIT,
    CUT_CONNECTION_IN_COMMIT,
    LATE_HANDLER_COMMIT,
    LATE_LEDGER_WRITE,
    FAST_SHUTDOWN,
    IMMEDIATE_SHUTDOWN,
    KILL_INSTANCE,
    FREEZE_INSTANCE,
    BLACK_HOLE,
    /** The provider fails every call, and its health checks go on passing. */
    PROVIDER_OUTAGE,
    SILENT_HOST,
    PROMOTION,
    KILL_WORKER,
    /** The coordinator crashed, and left prepared transactions that it had not committed itself. */
    KILL_COORDINATOR_AFTER_PREPARE,
    /** The same with some that it had, which must now commit on the workers too. */
    KILL_COORDINATOR_AFTER_DECISION
  }
}
