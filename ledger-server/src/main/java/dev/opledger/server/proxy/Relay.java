package dev.opledger.server.proxy;

import static dev.opledger.server.proxy.InflatingListener.ENCODING;
import static dev.opledger.server.proxy.InflatingListener.GZIP;

import dev.opledger.grpc.internal.ExecutableApi;
import dev.opledger.server.runtime.MemoryBudget;
import dev.opledger.server.runtime.PortLimits;
import io.grpc.CallOptions;
import io.grpc.ClientCall;
import io.grpc.Context;
import io.grpc.Deadline;
import io.grpc.Metadata;
import io.grpc.ServerCall;
import io.grpc.Status;
import java.time.Duration;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * One call on its way to the upstream and back. It asks either side for a message only when the
 * other can take one, so a slow reader slows the writer. The deadline and cancellation travel in
 * the {@link Context}: the client's for a call that passes through, the ledger's for a keyed one.
 */
final class Relay extends ServerCall.Listener<RawMessage> {
  private static final Logger log = LoggerFactory.getLogger(Relay.class);

  private static final Duration NO_TIMEOUT = Duration.ofNanos(Long.MAX_VALUE);

  private final ServerCall<RawMessage, RawMessage> client;
  private final Upstream target;
  private final UpstreamCall upstream;
  private final boolean keyed;
  private final MemoryBudget.Account account = PortLimits.account();
  private final AtomicBoolean requestsPaused = new AtomicBoolean();
  private final AtomicBoolean responsesPaused = new AtomicBoolean();

  static ServerCall.Listener<RawMessage> start(
      Upstream target, ServerCall<RawMessage, RawMessage> client, Metadata headers) {
    // The interceptor drops a client's own header of this name.
    boolean keyed = headers.containsKey(ExecutableApi.OPERATION_ID);
    if (keyed) {
      if (target.isKnownToBeDown()) {
        client.close(ExecutableApi.neverSent("the upstream is not serving"), new Metadata());
        return new ServerCall.Listener<>() {};
      }
      MeshHeaders.forbidRetries(headers);
    }
    Relay relay = new Relay(target, keyed, client, headers);
    // Only a keyed call's timeout leaves an unknown, so only that may hurry other clients.
    Deadline deadline = Context.current().getDeadline();
    relay.account.workStarted(
        relay.keyed && deadline != null
            ? Duration.ofNanos(deadline.timeRemaining(TimeUnit.NANOSECONDS))
            : NO_TIMEOUT);
    relay.upstream.start();
    client.request(1);
    return relay;
  }

  private Relay(
      Upstream target, boolean keyed, ServerCall<RawMessage, RawMessage> client, Metadata headers) {
    this.target = target;
    this.client = client;
    this.keyed = keyed;
    CallOptions options =
        GZIP.equals(headers.get(ENCODING))
            ? CallOptions.DEFAULT.withCompression(GZIP)
            : CallOptions.DEFAULT;
    String name = client.getMethodDescriptor().getFullMethodName();
    this.upstream = new UpstreamCall(target, keyed, name, options, headers, account, new Answers());
  }

  @Override
  public void onMessage(RawMessage request) {
    upstream.send(request);
    requestsPaused.set(true);
    resumeRequests();
  }

  @Override
  public void onHalfClose() {
    upstream.halfClose();
  }

  @Override
  public void onReady() {
    if (client.isReady() && responsesPaused.compareAndSet(true, false)) {
      // A keyed call's response is only on its way to being stored.
      if (!keyed) {
        account.responsePassedOn();
      }
      upstream.readNextResponse();
    }
  }

  /** A keyed call hears this only once the ledger has stored its answer. */
  @Override
  public void onComplete() {
    account.workDone();
  }

  @Override
  public void onCancel() {
    account.workDone();
  }

  private void resumeRequests() {
    if (upstream.isReady() && requestsPaused.compareAndSet(true, false)) {
      client.request(1);
    }
  }

  private final class Answers extends ClientCall.Listener<RawMessage> {
    private volatile boolean dropping;

    @Override
    public void onHeaders(Metadata headers) {
      if (GZIP.equals(headers.get(ENCODING))) {
        client.setCompression(GZIP);
      }
      client.sendHeaders(headers);
    }

    @Override
    public void onMessage(RawMessage response) {
      dropping = dropping || account.mustDropResponse();
      if (dropping) {
        account.responsePassedOn();
        upstream.readNextResponse();
        return;
      }
      client.setMessageCompression(response.compressed);
      client.sendMessage(response);
      responsesPaused.set(true);
      Relay.this.onReady();
    }

    @Override
    public void onReady() {
      resumeRequests();
    }

    @Override
    public void onClose(Status status, Metadata trailers) {
      account.answerComplete();
      if (keyed && (status.getCode() == Status.Code.UNAVAILABLE || status.getCause() != null)) {
        target.lookSoon();
      }
      if (dropping && status.isOk()) {
        String method = client.getMethodDescriptor().getFullMethodName();
        log.warn(
            "Dropped the response of a call to {}: no memory for it came free in time", method);
        client.close(ExecutableApi.responseDropped(), new Metadata());
        return;
      }
      client.close(keyed ? status : explained(status), trailers);
    }
  }

  /** gRPC's bare "io exception" would read as the client's own connection failing. */
  private static Status explained(Status status) {
    return status.getCode() == Status.Code.UNAVAILABLE && status.getCause() != null
        ? status.withDescription(
            "the proxy's connection to its upstream failed: " + status.getDescription())
        : status;
  }
}
