package dev.opledger.grpc.internal;

/** As the cause of a handler's status, says that the work provably never left this process. */
public final class NeverSentException extends Exception {
  private static final long serialVersionUID = 1L;

  /** The message is logged and shown to the caller. */
  public NeverSentException(String message) {
    super(message, null, false, false);
  }
}
