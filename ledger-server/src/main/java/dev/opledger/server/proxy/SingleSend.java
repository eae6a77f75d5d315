package dev.opledger.server.proxy;

import dev.opledger.grpc.internal.ExecutableApi;
import io.grpc.Attributes;
import io.grpc.CallOptions;
import io.grpc.ClientStreamTracer;
import io.grpc.Metadata;
import io.grpc.Status;
import java.nio.channels.ClosedChannelException;
import java.util.List;
import java.util.concurrent.atomic.AtomicReference;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/**
 * Watches one sending of a call, and says what its ending proves.
 *
 * <p>A status code proves nothing: gRPC makes up UNAVAILABLE for a connection that broke after the
 * upstream had acted. There are two proofs that the upstream has not seen a request. Either its
 * headers had not left, and the request is written only after they have. Or HTTP/2 refused the
 * stream unprocessed, as happens when an upstream shuts down.
 */
final class SingleSend extends ClientStreamTracer {
  /**
   * How gRPC words a refusal, which is its only sign while its own retries are off. Were the
   * wording to change, such a call would count as one that may have run.
   */
  private static final List<String> REFUSALS =
      List.of(
          "RST_STREAM closed stream. HTTP/2 error code: REFUSED_STREAM",
          "Abrupt GOAWAY closed sent stream. HTTP/2 error code: NO_ERROR");

  /** How gRPC words an answer that was not gRPC. */
  private static final Pattern HTTP_STATUS = Pattern.compile("(?m)^HTTP status code (\\d{3})$");

  private enum Stage {
    WAITING,
    SENT,
    WITHHELD
  }

  private final AtomicReference<Stage> stage = new AtomicReference<>(Stage.WAITING);
  private volatile boolean connected;
  private volatile boolean answered;
  private volatile @Nullable Metadata receivedTrailers;

  CallOptions watch(CallOptions options) {
    return tracedBy(this, options);
  }

  static CallOptions tracedBy(ClientStreamTracer tracer, CallOptions options) {
    return options.withStreamTracerFactory(
        new Factory() {
          @Override
          public ClientStreamTracer newClientStreamTracer(StreamInfo stream, Metadata headers) {
            return tracer;
          }
        });
  }

  @Override
  public void streamCreated(Attributes transport, Metadata headers) {
    connected = true;
  }

  /** Not called while the stream waits at the upstream's limit for one connection. */
  @Override
  public void outboundHeaders() {
    stage.compareAndSet(Stage.WAITING, Stage.SENT);
  }

  @Override
  public void inboundHeaders(Metadata headers) {
    answered = true;
  }

  @Override
  public void inboundTrailers(Metadata trailers) {
    answered = true;
    receivedTrailers = trailers;
  }

  /** Whether it was given to a connection, though it may have got no further. */
  boolean foundConnection() {
    return connected;
  }

  /** Whether its headers have left, so that its request may follow. */
  boolean hasLeft() {
    return stage.get() == Stage.SENT;
  }

  /** Makes sure that the request never leaves. False if it is too late for that. */
  boolean withhold() {
    stage.compareAndSet(Stage.WAITING, Stage.WITHHELD);
    return !hasLeft();
  }

  /** gRPC reports a broken connection as UNKNOWN if a write was the first to meet it. */
  static Status corrected(Status status) {
    Throwable cause = status.getCause();
    return cause instanceof ClosedChannelException
        ? Status.UNAVAILABLE.withDescription(status.getDescription()).withCause(cause)
        : status;
  }

  /** Whether it ended with proof that the upstream has not acted on it, and never will. */
  boolean wasUnprocessed(Status status) {
    String description = String.valueOf(status.getDescription());
    // An upstream's own status can have any words, such as those of a call that it made.
    return !answered && (withhold() || REFUSALS.stream().anyMatch(description::startsWith));
  }

  /** Returns the upstream's own status as it is, and marks one that was made up on this side. */
  @SuppressWarnings("ReferenceEquality") // A failure on this side comes with trailers of its own.
  Status judge(Status status, Metadata trailers) {
    if (status.isOk() || (trailers == receivedTrailers && !isInferred(status))) {
      return status;
    }
    if (wasUnprocessed(status)) {
      return ExecutableApi.neverSent(
          connected ? "the upstream was not taking calls" : "the upstream could not be reached");
    }
    return ExecutableApi.unanswered(whyUnanswered(status));
  }

  /** Holds no text of the upstream's, since it is logged. */
  private static String whyUnanswered(Status status) {
    Matcher http = HTTP_STATUS.matcher(String.valueOf(status.getDescription()));
    if (http.find()) {
      return "a balancer or the upstream answered HTTP " + http.group(1) + ", with no gRPC status";
    }
    if (status.getCode() == Status.Code.RESOURCE_EXHAUSTED) {
      return "the upstream's answer could not be read, and may be over --max-relayed-bytes";
    }
    return status.getCode() == Status.Code.UNAVAILABLE
        ? "the connection to the upstream broke"
        : "the call to the upstream broke off with " + status.getCode();
  }

  /**
   * Whether gRPC guessed this status for an answer that had no {@code grpc-status}. It strips that
   * trailer before anyone sees the rest, so its description is the only sign.
   */
  static boolean isInferred(Status status) {
    String description = status.getDescription();
    return description != null && description.contains("missing GRPC status");
  }
}
