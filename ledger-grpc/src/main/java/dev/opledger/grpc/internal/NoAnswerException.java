package dev.opledger.grpc.internal;

/**
 * As the cause of a handler's status, says that the work may have left this process and no answer
 * came back. The status was made up on this side, so its code proves nothing.
 */
public final class NoAnswerException extends Exception {
  private static final long serialVersionUID = 1L;

  /** The message is logged and shown to the caller. */
  public NoAnswerException(String message) {
    super(message, null, false, false);
  }
}
