package dev.opledger.server.runtime;

import dev.opledger.grpc.internal.ExecutableApi;
import io.grpc.CallOptions;
import io.grpc.Channel;
import io.grpc.ClientCall;
import io.grpc.ForwardingServerCallListener.SimpleForwardingServerCallListener;
import io.grpc.Metadata;
import io.grpc.ServerCall;
import io.grpc.ServerCallHandler;
import io.grpc.ServerInterceptor;
import io.grpc.Status;
import io.grpc.health.v1.HealthCheckRequest;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/**
 * Passes a health check or watch on to the upstream, if it is for a name that this port does not
 * know, such as {@code readiness}.
 */
final class OthersHealth implements ServerInterceptor {
  private final Predicate<String> ownNames;
  private final Channel upstream;

  OthersHealth(Predicate<String> ownNames, Channel upstream) {
    this.ownNames = ownNames;
    this.upstream = upstream;
  }

  @Override
  public <Q, R> ServerCall.Listener<Q> interceptCall(
      ServerCall<Q, R> call, Metadata headers, ServerCallHandler<Q, R> next) {
    // The port's own service says nothing until it has the whole request.
    return new SimpleForwardingServerCallListener<>(next.startCall(call, headers)) {
      private @Nullable Answers<Q, R> passedOn;
      private boolean answeredHere;

      @Override
      public void onMessage(Q request) {
        if (passedOn != null) {
          return;
        }
        if (!answeredHere
            && request instanceof HealthCheckRequest check
            && !ownNames.test(check.getService())) {
          passedOn = new Answers<>(call, upstream);
          passedOn.ask(headers, request);
        } else {
          answeredHere = true;
          super.onMessage(request);
        }
      }

      @Override
      public void onHalfClose() {
        if (passedOn == null) {
          super.onHalfClose();
        }
      }

      @Override
      public void onReady() {
        if (passedOn == null) {
          super.onReady();
        } else {
          passedOn.readOnIfReady();
        }
      }
    };
  }

  /** The client's deadline and cancellation reach the upstream through the context. */
  private static final class Answers<Q, R> extends ClientCall.Listener<R> {
    private final ServerCall<Q, R> client;
    private final ClientCall<Q, R> upstream;
    private final AtomicBoolean paused = new AtomicBoolean();

    Answers(ServerCall<Q, R> client, Channel channel) {
      this.client = client;
      this.upstream = channel.newCall(client.getMethodDescriptor(), CallOptions.DEFAULT);
    }

    void ask(Metadata headers, Q request) {
      ExecutableApi.dropMetadata(headers, name -> name.startsWith("opledger-"));
      upstream.start(this, headers);
      // A unary call's end is not heard until a second response has been asked for.
      upstream.request(2);
      upstream.sendMessage(request);
      upstream.halfClose();
    }

    void readOnIfReady() {
      if (client.isReady() && paused.compareAndSet(true, false)) {
        upstream.request(1);
      }
    }

    @Override
    public void onHeaders(Metadata headers) {
      client.sendHeaders(new Metadata());
    }

    @Override
    public void onMessage(R response) {
      client.sendMessage(response);
      paused.set(true);
      readOnIfReady();
    }

    @Override
    public void onClose(Status status, Metadata trailers) {
      client.close(status, new Metadata());
    }
  }
}
