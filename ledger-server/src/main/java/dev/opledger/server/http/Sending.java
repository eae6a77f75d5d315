package dev.opledger.server.http;

import dev.opledger.http.internal.wire.HeaderMap;
import dev.opledger.http.internal.wire.RequestHead;
import dev.opledger.server.startup.OutOfMemory;
import java.io.IOException;
import java.time.Duration;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import org.eclipse.jetty.client.Request;
import org.eclipse.jetty.client.Result;
import org.eclipse.jetty.io.Content;
import org.jspecify.annotations.Nullable;

/**
 * One request on its way to the upstream. It tries another connection only while none of it has
 * been written, so it leaves at most once. Thread-safe.
 */
final class Sending {
  private static final Duration MAX_WAIT = Duration.ofSeconds(5);

  /** How long a request with no timeout, such as a stream, may be silent. */
  private static final Duration MAX_SILENCE = Duration.ofMinutes(10);

  /** Hears just one of these. */
  interface Listener {
    /** The body must be read to its end, or failed. */
    void onResponse(int status, HeaderMap headers, Content.Source body);

    /** {@code why} holds no user's data. */
    void onNoResponse(boolean mayHaveLeft, String why);
  }

  private enum Phase {
    WAITING,
    WITHHELD,
    LEFT,
    ANSWERED
  }

  private final HttpUpstream upstream;
  private final RequestHead head;
  private final Content.@Nullable Source body;
  private final @Nullable Duration timeout;
  private final Listener listener;
  private final long startNanos = System.nanoTime();

  // Guarded by this.
  private Phase phase = Phase.WAITING;

  /** The only try that may still leave. Jetty can report a failure while it is beginning one. */
  private @Nullable Request current;

  private Sending(
      HttpUpstream upstream,
      RequestHead head,
      Content.@Nullable Source body,
      @Nullable Duration timeout,
      Listener listener) {
    this.upstream = upstream;
    this.head = head;
    this.body = body;
    this.timeout = timeout;
    this.listener = listener;
  }

  static void start(
      HttpUpstream upstream,
      RequestHead head,
      Content.@Nullable Source body,
      @Nullable Duration timeout,
      Listener listener) {
    new Sending(upstream, head, body, timeout, listener).tryToLeave();
  }

  private void tryToLeave() {
    long elapsed = System.nanoTime() - startNanos;
    // A keyed request that waited to leave until its timeout would be taken for an unknown.
    long patience =
        Math.min(MAX_WAIT.toNanos(), timeout == null ? Long.MAX_VALUE : timeout.toNanos() / 2);
    Request request =
        upstream
            .newRequest(head)
            .idleTimeout(timeout == null ? MAX_SILENCE.toMillis() : 0, TimeUnit.MILLISECONDS);
    if (timeout != null) {
      request.timeout(Math.max(1, timeout.minusNanos(elapsed).toMillis()), TimeUnit.MILLISECONDS);
    }
    var timer =
        upstream
            .client
            .getScheduler()
            .schedule(
                () -> {
                  if (withhold("no connection to the upstream came in time")
                      || Handshakes.isUnfinished(request)) {
                    var unused = request.abort(new TimeoutException());
                  }
                },
                patience - elapsed,
                TimeUnit.NANOSECONDS);
    allow(request);
    request
        .body(body == null ? null : new Body(body))
        .onRequestBegin(
            begun -> {
              if (!upstream.tryUse(begun.getConnection()) || !tryLeave(begun)) {
                var unused = begun.abort(new IOException("it is not to leave on this connection"));
              }
            })
        .onResponseContentSource(
            (response, content) -> {
              if (body != null && response.getStatus() >= 300) {
                // The upstream may not have read the body, and be about to close.
                upstream.retire(request.getConnection());
              }
              if (move(Phase.LEFT, Phase.ANSWERED)) {
                listener.onResponse(
                    response.getStatus(), ClientSide.endToEnd(response.getHeaders()), content);
              }
            })
        .send(
            result -> {
              timer.cancel();
              if (result.isFailed()) {
                failed(result);
              }
            });
  }

  private synchronized void allow(@Nullable Request next) {
    current = next;
  }

  private synchronized boolean tryLeave(Request request) {
    return request.equals(current) && move(Phase.WAITING, Phase.LEFT);
  }

  private synchronized boolean move(Phase from, Phase to) {
    boolean isAtStart = phase == from;
    phase = isAtStart ? to : phase;
    return isAtStart;
  }

  private boolean withhold(String why) {
    boolean withheld = move(Phase.WAITING, Phase.WITHHELD);
    if (withheld) {
      upstream.onFailure.run();
      listener.onNoResponse(false, why);
    }
    return withheld;
  }

  private void failed(Result result) {
    Throwable failure = result.getFailure();
    OutOfMemory.exitIfCauseOf(failure);
    String cause = " (" + failure.getClass().getSimpleName() + ")";
    allow(null);
    if (move(Phase.LEFT, Phase.ANSWERED)) {
      upstream.onFailure.run();
      boolean noTls = Handshakes.keptRequestBack(result);
      listener.onNoResponse(
          !noTls,
          (noTls ? "TLS with the upstream failed" : "the upstream gave no readable answer")
              + cause);
    } else if (result.getRequest().getConnection() != null && mayTryAgain()) {
      upstream.client.getExecutor().execute(this::tryToLeave);
    } else {
      withhold("the upstream could not be reached" + cause);
    }
  }

  private synchronized boolean mayTryAgain() {
    return phase == Phase.WAITING && System.nanoTime() - startNanos < MAX_WAIT.toNanos();
  }

  /** A failure on one connection must leave the body for the next. */
  private record Body(Content.Source source) implements Request.Content {
    @Override
    public @Nullable String getContentType() {
      return null;
    }

    @Override
    public long getLength() {
      return source.getLength();
    }

    @Override
    public Content.Chunk read() {
      return source.read();
    }

    @Override
    public void demand(Runnable more) {
      source.demand(more);
    }

    @Override
    public void fail(Throwable failure) {}
  }
}
