package dev.opledger.grpc;

import dev.opledger.grpc.internal.wire.Headers;
import io.grpc.CallOptions;
import io.grpc.Channel;
import io.grpc.ClientCall;
import io.grpc.ClientStreamTracer;
import io.grpc.ForwardingClientCall;
import io.grpc.ForwardingClientCallListener.SimpleForwardingClientCallListener;
import io.grpc.Metadata;
import io.grpc.MethodDescriptor;
import io.grpc.Status;
import java.util.Objects;
import java.util.concurrent.atomic.AtomicReference;
import org.jspecify.annotations.Nullable;

/**
 * One keyed call, which watches each of its sendings and stops a retry that could repeat an effect.
 *
 * <p>gRPC retries below the interceptors, where only a stream tracer sees the single sendings. The
 * tracer gets an answer's trailers before gRPC judges them, and adds the pushback that means "do
 * not retry". A lost connection has no trailers. There the call is cancelled as gRPC prepares the
 * retry, which is before it sends the request again, and the application gets the first failure.
 */
final class GuardedCall<Q, R> extends ForwardingClientCall<Q, R> {
  private static final String DO_NOT_RETRY = "-1";

  private final ClientCall<Q, R> call;
  private final AtomicReference<LedgerPresence> presence;
  private volatile @Nullable Q request;
  private volatile @Nullable Sending latest;

  /** The failure whose retry was stopped by cancelling the call. */
  private volatile @Nullable Status stoppedAfter;

  GuardedCall(
      MethodDescriptor<Q, R> method,
      CallOptions options,
      Channel channel,
      AtomicReference<LedgerPresence> presence) {
    this.presence = presence;
    this.call = channel.newCall(method, options.withStreamTracerFactory(new Sendings()));
  }

  @Override
  protected ClientCall<Q, R> delegate() {
    return call;
  }

  @Override
  public void start(Listener<R> listener, Metadata headers) {
    call.start(
        new SimpleForwardingClientCallListener<>(listener) {
          @Override
          public void onClose(Status status, Metadata trailers) {
            Sending last = latest;
            if (last != null) {
              learn(last.reply, status);
              if (last.addedPushback) {
                // The application could pass it on to a caller of its own.
                trailers.remove(Headers.PUSHBACK, DO_NOT_RETRY);
              }
            }
            super.onClose(Objects.requireNonNullElse(stoppedAfter, status), trailers);
          }
        },
        headers);
  }

  @Override
  public void sendMessage(Q message) {
    request = message;
    call.sendMessage(message);
  }

  @Override
  public void halfClose() {
    try {
      call.halfClose();
    } catch (IllegalStateException e) {
      // The connection can break, and this class cancel the call, just after the request has left.
      if (stoppedAfter == null) {
        throw e;
      }
    }
  }

  private boolean allowsRetryAfter(ServerReply reply) {
    return Objects.requireNonNull(presence.get()).allowsRetryAfter(reply);
  }

  private void learn(ServerReply reply, Status status) {
    presence.updateAndGet(known -> known.after(reply, status.isOk()));
  }

  private final class Sendings extends ClientStreamTracer.Factory {
    @Override
    public ClientStreamTracer newClientStreamTracer(
        ClientStreamTracer.StreamInfo info, Metadata headers) {
      Sending previous = latest;
      // gRPC makes a transparent retry only if it knows that no handler saw the sending before it.
      if (previous != null
          && previous.lostWith != null
          && !info.isTransparentRetry()
          && !allowsRetryAfter(ServerReply.NONE)) {
        stoppedAfter = previous.lostWith;
        call.cancel("no ledger protects this method, so the request is not sent again", null);
      }
      Sending next = new Sending(Objects.requireNonNullElse(headers.get(Headers.KEY), ""));
      latest = next;
      return next;
    }
  }

  private final class Sending extends ClientStreamTracer {
    private final String key;
    private volatile boolean requestLeft;
    private volatile ServerReply reply = ServerReply.NONE;
    private volatile boolean addedPushback;

    /** Set if the request may have arrived, and the sending ended with no answer. */
    private volatile @Nullable Status lostWith;

    Sending(String key) {
      this.key = key;
    }

    @Override
    public void outboundMessage(int number) {
      requestLeft = true;
    }

    @Override
    public void inboundTrailers(Metadata trailers) {
      reply = ServerReply.of(trailers, key, request);
      if (!allowsRetryAfter(reply)) {
        // Of several values gRPC reads the last, so this overrules a server that asks for a retry.
        trailers.put(Headers.PUSHBACK, DO_NOT_RETRY);
        addedPushback = true;
      }
    }

    @Override
    public void streamClosed(Status status) {
      if (reply == ServerReply.LEDGER_FOR_THIS_KEY) {
        // Other replies count only if the call ends with them, or it would lose its own retries.
        learn(reply, status);
      } else if (reply == ServerReply.NONE && requestLeft) {
        lostWith = status;
      }
    }
  }
}
