package dev.opledger.server.options;

import dev.opledger.grpc.OperatorAccess;
import dev.opledger.grpc.TokenFile;
import dev.opledger.server.startup.HostPort;
import dev.opledger.server.startup.ReloadedFile;
import dev.opledger.server.startup.StartupException;
import dev.opledger.server.tls.Authorities;
import dev.opledger.server.tls.Identity;
import dev.opledger.server.tls.RotatingTls;
import io.grpc.InsecureServerCredentials;
import io.grpc.netty.shaded.io.grpc.netty.NettyServerBuilder;
import java.net.InetSocketAddress;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Option;

/** Where an instance listens, and who may connect. */
@SuppressWarnings("NullAway.Init") // picocli sets the fields that have a default.
public final class PortOptions {
  @Option(
      names = "--listen",
      paramLabel = "HOST:PORT",
      defaultValue = "127.0.0.1:50051",
      description = "Where clients call. Port 0 takes a free port, and prints it.")
  public HostPort listen;

  @Option(
      names = "--admin-listen",
      paramLabel = "HOST:PORT",
      defaultValue = "127.0.0.1:50052",
      description =
          "Where the Operations service listens. Beyond loopback it needs --admin-token-file or"
              + " mutual TLS, which on a proxy means --admin-client-ca.")
  public HostPort adminListen;

  @Option(
      names = "--metrics-listen",
      paramLabel = "HOST:PORT",
      description = "Where /metrics, /healthz and /readyz are served.%n  Default: off")
  public @Nullable HostPort metricsListen;

  @Option(
      names = "--tls-cert",
      paramLabel = "FILE",
      description =
          "The certificate chain of the service and admin ports, in PEM.%n  Default: plaintext")
  public @Nullable Path tlsCert;

  @Option(
      names = "--tls-key",
      paramLabel = "FILE",
      description = "The certificate's private key, in unencrypted PEM.%n  Default: none")
  @Nullable Path tlsKey;

  @Option(
      names = "--tls-client-ca",
      paramLabel = "FILE",
      description =
          "Requires a client certificate issued by one of these authorities, in PEM.%n"
              + "  Default: none is required")
  public @Nullable Path tlsClientCa;

  @Option(
      names = "--admin-client-ca",
      paramLabel = "FILE",
      description =
          "The same for the admin port, so that a client is not also an operator.%n"
              + "  Default: --tls-client-ca")
  @Nullable Path adminClientCa;

  @Option(
      names = "--admin-token-file",
      paramLabel = "FILE",
      description =
          "Bearer tokens for the Operations service, one a line: TOKEN, NAME TOKEN, or NAME TOKEN read-only."
              + " The name goes into the history. Changes need no restart.%n  Default: none is required")
  public @Nullable Path adminTokenFile;

  // Both ports share these, so that a file is read, and its change logged, once.
  private @Nullable Supplier<Identity> identity;
  private final Map<String, Supplier<Authorities>> authorities = new HashMap<>();

  public void requireFreePorts() {
    listen.requireFree("--listen");
    adminListen.requireFree("--admin-listen");
    if (metricsListen != null) {
      metricsListen.requireFree("--metrics-listen");
    }
  }

  /** Throws {@link StartupException} if the service port's TLS files cannot be used. */
  public void checkServiceTls() {
    var unused = serviceTls(RotatingTls.Use.GRPC);
  }

  /** Null for plaintext. */
  public @Nullable RotatingTls serviceTls(RotatingTls.Use use) {
    return tls(use, "--tls-client-ca", tlsClientCa);
  }

  public NettyServerBuilder serviceServer() {
    return server(listen.resolve("--listen"), "--tls-client-ca", tlsClientCa);
  }

  public NettyServerBuilder adminServer() {
    InetSocketAddress address = adminListen.resolve("--admin-listen");
    if (!address.getAddress().isLoopbackAddress()
        && adminTokenFile == null
        && !adminUsesMutualTls()) {
      throw new StartupException(
          "The admin port can settle operations, so --admin-listen "
              + adminListen
              + " needs --admin-token-file, --admin-client-ca or --tls-client-ca");
    }
    return adminClientCa == null
        ? server(address, "--tls-client-ca", tlsClientCa)
        : server(address, "--admin-client-ca", adminClientCa);
  }

  /** With no tokens, {@link #adminServer} has made sure of mutual TLS or loopback. */
  public OperatorAccess operatorAccess() {
    if (adminTokenFile == null) {
      return OperatorAccess.forAnyoneConnected();
    }
    String flag = "--admin-token-file";
    try {
      return OperatorAccess.byToken(
          ReloadedFile.watch(
                  flag,
                  adminTokenFile,
                  bytes -> TokenFile.parse(flag + " " + adminTokenFile, bytes))
              .whenBad(TokenFile::stillIn));
    } catch (IllegalArgumentException e) {
      throw new StartupException(String.valueOf(e.getMessage()));
    }
  }

  /** A proxy's clients hold certificates from --tls-client-ca, and must not become operators. */
  public void requireOperatorsApartFromClients() {
    if (adminTokenFile == null
        && adminClientCa == null
        && !adminListen.resolve("--admin-listen").getAddress().isLoopbackAddress()) {
      throw new StartupException(
          "A proxy's clients must not settle operations, so --admin-listen "
              + adminListen
              + " needs --admin-token-file or --admin-client-ca");
    }
  }

  public boolean adminUsesMutualTls() {
    return adminClientCa != null || tlsClientCa != null;
  }

  private NettyServerBuilder server(InetSocketAddress address, String caFlag, @Nullable Path ca) {
    RotatingTls tls = tls(RotatingTls.Use.GRPC, caFlag, ca);
    // By gRPC's default, a client that vanished would hold its calls' places for two hours.
    return NettyServerBuilder.forAddress(
            address, tls == null ? InsecureServerCredentials.create() : tls.serverCredentials())
        .keepAliveTime(1, TimeUnit.MINUTES);
  }

  private @Nullable RotatingTls tls(RotatingTls.Use use, String caFlag, @Nullable Path ca) {
    if (tlsCert == null && tlsKey == null && ca == null) {
      return null;
    }
    if (tlsCert == null || tlsKey == null) {
      throw new StartupException("TLS needs both --tls-cert and --tls-key");
    }
    if (identity == null) {
      identity = Identity.watch("--tls", tlsCert, tlsKey);
    }
    return RotatingTls.server(
        use,
        identity,
        ca == null
            ? null
            : authorities.computeIfAbsent(caFlag, flag -> Authorities.watch(flag, ca)));
  }
}
