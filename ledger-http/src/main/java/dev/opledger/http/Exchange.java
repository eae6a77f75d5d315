package dev.opledger.http;

import jakarta.servlet.ServletException;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;

/**
 * One request at an {@link IdempotencyFilter}, for a framework that must do some work of its own
 * before the claim, such as binding arguments and checking rights. That work holds for a replay
 * too. If it fails, do not call {@link #run}, and answer on the container's own response. Do not
 * implement this.
 */
public interface Exchange {
  /** Whether the ledger takes the request. If not, {@link #run} only runs the handler. */
  boolean isKeyed();

  /** The request for the handler, whose body can still be read. */
  HttpServletRequest request();

  /** The response for the handler, which is held until the outcome is stored. */
  HttpServletResponse response();

  /**
   * Claims the key, runs the handler on this thread if the claim wins, and sends the answer. Call
   * it at most once. It throws the handler's exception only if the key may run again.
   */
  void run(Handler handler) throws IOException, ServletException;

  /**
   * For a handler that has done its work and set its status, but cannot write its body. A success
   * then reaches the client as {@code APPLIED_WITHOUT_RESPONSE}.
   */
  default void dropBody() {}

  /**
   * Sets what runs in place of an asynchronous dispatch that can no longer happen, as after an
   * HTTP/2 client has left. It sets only the status, and must not use the request. A success is
   * then stored without its body, and anything else counts as a failure. With none, such an attempt
   * times out.
   */
  default void inPlaceOfLostDispatch(Handler handler) {}

  /** The work to do once. */
  @FunctionalInterface
  interface Handler {
    /** Writes the whole response, or starts asynchronous work that will. */
    void handle() throws IOException, ServletException;
  }
}
