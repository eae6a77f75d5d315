package dev.opledger.grpc;

import dev.opledger.grpc.internal.wire.Headers;
import io.grpc.CallOptions;
import io.grpc.Channel;
import io.grpc.ClientCall;
import io.grpc.Metadata;
import io.grpc.MethodDescriptor;
import java.util.Collections;
import java.util.Map;
import java.util.WeakHashMap;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicReference;
import org.jspecify.annotations.Nullable;

/**
 * Keeps gRPC's built-in retries away from methods that have no ledger. It remembers what each
 * channel's server has shown of each method, since one interceptor can serve several. Thread-safe.
 */
final class RetryGuard {
  /** The trailer in which a client notes, for its own application, the key of a failed call. */
  static final Metadata.Key<String> SENT_KEY = Headers.ascii("opledger-sent-key");

  /** A call that names its own authority can be routed to another server than the channel's. */
  private record Route(@Nullable String authority, String method) {}

  private final Map<Channel, Map<Route, AtomicReference<LedgerPresence>>> channels =
      Collections.synchronizedMap(new WeakHashMap<>());

  /** Makes a call that gRPC sends again only where {@link LedgerPresence} allows it. */
  <Q, R> ClientCall<Q, R> newCall(
      MethodDescriptor<Q, R> method, CallOptions options, Channel channel) {
    AtomicReference<LedgerPresence> presence =
        channels
            .computeIfAbsent(channel, unused -> new ConcurrentHashMap<>())
            .computeIfAbsent(
                new Route(options.getAuthority(), method.getFullMethodName()),
                unused -> new AtomicReference<>(LedgerPresence.UNKNOWN));
    return new GuardedCall<>(method, options, channel, presence);
  }
}
