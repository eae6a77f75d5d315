package dev.opledger.grpc;

import static dev.opledger.grpc.RetryGuard.SENT_KEY;

import dev.opledger.grpc.internal.wire.Headers;
import dev.opledger.internal.model.Text;
import io.grpc.CallOptions;
import io.grpc.Channel;
import io.grpc.ClientCall;
import io.grpc.ClientInterceptor;
import io.grpc.ForwardingClientCall.SimpleForwardingClientCall;
import io.grpc.ForwardingClientCallListener.SimpleForwardingClientCallListener;
import io.grpc.ManagedChannelBuilder;
import io.grpc.Metadata;
import io.grpc.MethodDescriptor;
import io.grpc.Status;
import io.grpc.stub.AbstractStub;
import java.util.LinkedHashSet;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.UUID;

/**
 * Gives each logical call of the named methods one idempotency key, which gRPC's built-in retries
 * then share.
 *
 * <pre>{@code
 * ManagedChannel channel =
 *     IdempotencyClientInterceptor.forMethods(BankGrpc.getTransferMethod())
 *         .configure(Grpc.newChannelBuilder(target, credentials))
 *         .build();
 * }</pre>
 *
 * <p>Calling the stub again is a new logical call with a new key, and so a second effect. To repeat
 * a call yourself, send the same key with {@link #withKey}: your own, or the one that {@link
 * #keyOf} reads from the failure.
 *
 * <p>That key is in the failure's trailers. A server that rethrows the failure as it is passes the
 * key to its own caller, unless a ledger protects that call too and drops it.
 *
 * <p>A server with no ledger ignores the key, so the interceptor learns from the answers, for each
 * channel and method, whether there is one. An error that is not the ledger's is retried only once
 * a ledger has answered. After a success with no ledger, no request that may have arrived is sent
 * again.
 *
 * <p>Instances are thread-safe, and one can serve several channels.
 */
public final class IdempotencyClientInterceptor implements ClientInterceptor {
  private final Set<String> methods;
  private final RetryGuard retries = new RetryGuard();

  private IdempotencyClientInterceptor(Set<String> methods) {
    this.methods = methods;
  }

  /**
   * Keys and retries these methods and no others. Name only methods that the server runs behind a
   * ledger. Anywhere else a key is ignored, and until a call has succeeded and shown that, the
   * retry after a lost connection can repeat the effect.
   *
   * @throws IllegalArgumentException if there is no method, or one is not unary
   */
  public static IdempotencyClientInterceptor forMethods(MethodDescriptor<?, ?>... methods) {
    if (methods.length == 0) {
      throw new IllegalArgumentException("Name at least one method");
    }
    Set<String> names = new LinkedHashSet<>();
    for (MethodDescriptor<?, ?> method : methods) {
      if (method.getType() != MethodDescriptor.MethodType.UNARY) {
        throw new IllegalArgumentException(
            method.getFullMethodName() + " is not unary, so it cannot take an idempotency key");
      }
      names.add(method.getFullMethodName());
    }
    return new IdempotencyClientInterceptor(names);
  }

  /**
   * Returns a stub whose calls carry this key in place of a generated one. Use it for one request
   * and its repeats. It works on any channel; of several keys, the last one given counts.
   *
   * @throws IllegalArgumentException unless the key is 1 to 255 printable ASCII characters
   */
  public static <S extends AbstractStub<S>> S withKey(S stub, String key) {
    // gRPC would send '?' for any other character, and so make different keys equal.
    if (key.isBlank() || key.length() > 255 || !Text.isPrintableAscii(key)) {
      throw new IllegalArgumentException(
          "An idempotency key is 1 to 255 printable ASCII characters");
    }
    return stub.withInterceptors(
        new ClientInterceptor() {
          @Override
          public <Q, R> ClientCall<Q, R> interceptCall(
              MethodDescriptor<Q, R> method, CallOptions options, Channel next) {
            return new KeySender<>(next.newCall(method, options), key);
          }
        });
  }

  /** Returns the key that a failed call was sent with, whether or not it reached the server. */
  public static Optional<String> keyOf(Throwable failure) {
    return Optional.ofNullable(Status.trailersFromThrowable(failure))
        .map(trailers -> trailers.get(SENT_KEY));
  }

  /**
   * Installs this interceptor and {@link #serviceConfig()}, which replaces any default service
   * config that the builder had. A service config from the name resolver takes precedence.
   */
  public <B extends ManagedChannelBuilder<?>> B configure(B builder) {
    builder.intercept(this).defaultServiceConfig(serviceConfig()).enableRetry();
    return builder;
  }

  /**
   * Returns a fresh copy of the shipped retry service config for exactly these methods, to merge
   * with a config of your own.
   */
  public Map<String, ?> serviceConfig() {
    return RetryServiceConfig.forMethods(methods);
  }

  @Override
  public <Q, R> ClientCall<Q, R> interceptCall(
      MethodDescriptor<Q, R> method, CallOptions options, Channel next) {
    return methods.contains(method.getFullMethodName())
        ? new KeySender<>(retries.newCall(method, options, next), UUID.randomUUID().toString())
        : next.newCall(method, options);
  }

  /** Adds its key unless the call has one, and notes the key on a failure. */
  private static final class KeySender<Q, R> extends SimpleForwardingClientCall<Q, R> {
    private final String defaultKey;

    KeySender(ClientCall<Q, R> call, String defaultKey) {
      super(call);
      this.defaultKey = defaultKey;
    }

    @Override
    public void start(Listener<R> listener, Metadata headers) {
      String given = headers.get(Headers.KEY);
      String key = given == null ? defaultKey : given;
      if (given == null) {
        headers.put(Headers.KEY, key);
      }
      super.start(
          new SimpleForwardingClientCallListener<>(listener) {
            @Override
            public void onClose(Status status, Metadata trailers) {
              if (!status.isOk()) {
                trailers.discardAll(SENT_KEY);
                trailers.put(SENT_KEY, key);
              }
              super.onClose(status, trailers);
            }
          },
          headers);
    }
  }
}
