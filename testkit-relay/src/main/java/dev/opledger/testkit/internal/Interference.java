package dev.opledger.testkit.internal;

import java.util.concurrent.CompletableFuture;

/**
 * What a {@link PostgresRelay} does to one round trip.
 *
 * @param released completed by whoever lets a late or held request go on
 * @param answered completed by the relay once the server has answered the request or hung up
 */
public record Interference(
    Kind kind, CompletableFuture<Boolean> released, CompletableFuture<Boolean> answered) {

  /** How the request and its reply fare. */
  public enum Kind {
    /** The connection breaks, and the server never sees the request. */
    REQUEST_LOST,
    /** The server runs the request, and the connection breaks in place of its reply. */
    REPLY_LOST,
    /** The client's end breaks at once. The server gets the request when it is released. */
    REQUEST_LATE,
    /** Nothing breaks, but the request waits until it is released. */
    REQUEST_HELD
  }

  public Interference(Kind kind) {
    this(kind, new CompletableFuture<>(), new CompletableFuture<>());
  }
}
