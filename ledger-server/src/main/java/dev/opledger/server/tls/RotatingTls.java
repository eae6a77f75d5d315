package dev.opledger.server.tls;

import static java.util.Objects.requireNonNull;

import com.google.common.base.Throwables;
import dev.opledger.server.startup.StartupException;
import io.grpc.ChannelCredentials;
import io.grpc.ServerCredentials;
import io.grpc.netty.shaded.io.grpc.netty.GrpcSslContexts;
import io.grpc.netty.shaded.io.grpc.netty.NettySslContextChannelCredentials;
import io.grpc.netty.shaded.io.grpc.netty.NettySslContextServerCredentials;
import io.grpc.netty.shaded.io.netty.buffer.ByteBufAllocator;
import io.grpc.netty.shaded.io.netty.handler.ssl.ClientAuth;
import io.grpc.netty.shaded.io.netty.handler.ssl.JdkSslContext;
import io.grpc.netty.shaded.io.netty.handler.ssl.SslContext;
import io.grpc.netty.shaded.io.netty.handler.ssl.SslContextBuilder;
import io.grpc.netty.shaded.io.netty.handler.ssl.SslProvider;
import java.util.List;
import java.util.function.Supplier;
import javax.net.ssl.SSLContext;
import javax.net.ssl.SSLEngine;
import javax.net.ssl.SSLException;
import javax.net.ssl.SSLSessionContext;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * TLS in which each new connection gets the files' latest good contents. Thread-safe.
 *
 * <p>A change replaces Netty's whole context. gRPC's {@code AdvancedTlsX509KeyManager} and its
 * trust manager change the inside of one, which keeps too much: the list of authorities that a
 * server tells its clients, and the sessions that a peer may resume with no check of a certificate.
 */
public final class RotatingTls extends SslContext {
  private static final Logger log = LoggerFactory.getLogger(RotatingTls.class);

  /** What the connections speak. */
  public enum Use {
    GRPC,
    /** HTTP/1.1, on the JDK's own TLS. */
    HTTP
  }

  private record Material(@Nullable Identity own, @Nullable Authorities trusted) {}

  private final Use use;
  private final boolean client;
  private final Supplier<Material> files;
  private Material material;
  private SslContext context;
  private int changes;

  private RotatingTls(
      Use use,
      boolean client,
      @Nullable Supplier<Identity> own,
      @Nullable Supplier<Authorities> trusted) {
    this.use = use;
    this.client = client;
    files =
        () -> new Material(own == null ? null : own.get(), trusted == null ? null : trusted.get());
    material = files.get();
    context = build(material);
  }

  /** With {@code clients}, it requires a certificate from one of them. */
  public static RotatingTls server(
      Use use, Supplier<Identity> own, @Nullable Supplier<Authorities> clients) {
    return new RotatingTls(use, false, own, clients);
  }

  /** With no {@code servers}, it trusts the JDK's. The host's name is checked either way. */
  public static RotatingTls client(
      Use use, @Nullable Supplier<Identity> own, @Nullable Supplier<Authorities> servers) {
    return new RotatingTls(use, true, own, servers);
  }

  public ServerCredentials serverCredentials() {
    return NettySslContextServerCredentials.create(this);
  }

  /** For {@link Use#HTTP}: the context for the next connection. */
  public SSLContext jdkContext() {
    return ((JdkSslContext) latest()).context();
  }

  public synchronized boolean hasAuthorities() {
    return material.trusted() != null;
  }

  public ChannelCredentials channelCredentials() {
    return NettySslContextChannelCredentials.create(this);
  }

  /** A number that grows when the files' contents are replaced. */
  public synchronized int changes() {
    latest();
    return changes;
  }

  private synchronized SslContext latest() {
    Material now = files.get();
    if (!now.equals(material)) {
      // In this order, a context that cannot be built is tried once, and the old one stays.
      material = now;
      try {
        context = build(now);
        changes++;
      } catch (RuntimeException e) {
        log.warn("The last good TLS files stay in use. {}", e.getMessage());
      }
    }
    return context;
  }

  private SslContext build(Material material) {
    Identity own = material.own();
    SslContextBuilder builder =
        client
            ? SslContextBuilder.forClient()
            : SslContextBuilder.forServer(requireNonNull(own).key, own.chain);
    if (client && own != null) {
      builder.keyManager(own.key, own.chain);
    }
    if (material.trusted() != null) {
      builder.trustManager(material.trusted().certificates()).clientAuth(ClientAuth.REQUIRE);
    }
    try {
      return (use == Use.GRPC
              ? GrpcSslContexts.configure(builder)
              : builder.sslProvider(SslProvider.JDK))
          .build();
    } catch (SSLException e) {
      throw new StartupException("Cannot set up TLS", Throwables.getRootCause(e));
    }
  }

  @Override
  public SSLEngine newEngine(ByteBufAllocator allocator) {
    return latest().newEngine(allocator);
  }

  @Override
  public SSLEngine newEngine(ByteBufAllocator allocator, String host, int port) {
    return latest().newEngine(allocator, host, port);
  }

  @Override
  public boolean isClient() {
    return client;
  }

  @Override
  public List<String> cipherSuites() {
    return latest().cipherSuites();
  }

  @Override
  @SuppressWarnings("deprecation") // It is abstract, and gRPC calls it.
  public io.grpc.netty.shaded.io.netty.handler.ssl.ApplicationProtocolNegotiator
      applicationProtocolNegotiator() {
    return latest().applicationProtocolNegotiator();
  }

  @Override
  public SSLSessionContext sessionContext() {
    return latest().sessionContext();
  }
}
