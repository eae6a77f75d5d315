package dev.opledger.spring.internal.admin;

import dev.opledger.Ledger;
import dev.opledger.grpc.Addresses;
import dev.opledger.grpc.OperationsService;
import dev.opledger.grpc.OperatorAccess;
import dev.opledger.grpc.TokenFile;
import io.grpc.BindableService;
import io.grpc.InsecureServerCredentials;
import io.grpc.Server;
import io.grpc.ServerCredentials;
import io.grpc.ServerInterceptors;
import io.grpc.ServerServiceDefinition;
import io.grpc.TlsServerCredentials;
import io.grpc.netty.NettyServerBuilder;
import io.grpc.protobuf.ProtoServiceDescriptorSupplier;
import io.grpc.protobuf.services.ProtoReflectionServiceV1;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.boot.ssl.SslBundle;
import org.springframework.context.SmartLifecycle;

/** The server for {@code Operations}. It is no gRPC service bean, so it is on no other port. */
public final class OperationsPort implements SmartLifecycle {
  private static final Logger log = LoggerFactory.getLogger(OperationsPort.class);
  private static final long DRAIN_SECONDS = 5;

  private final InetSocketAddress address;
  private final ServerCredentials credentials;
  private final ServerServiceDefinition operations;
  private volatile @Nullable Server server;

  /** The responses of {@code services} are shown as JSON. */
  public OperationsPort(
      Ledger ledger,
      Stream<BindableService> services,
      String listen,
      @Nullable String tokenFile,
      @Nullable SslBundle tls) {
    if (tokenFile == null && !checksClients(tls)) {
      throw new IllegalStateException(
          "Operations can settle any operation, so opledger.admin-listen needs opledger.admin-token-file, or an opledger.admin-ssl-bundle with a trust store.");
    }
    this.address = addressOf(listen);
    this.credentials = credentialsOf(tls);
    OperationsService.Builder builder =
        OperationsService.builder(ledger).actor(OperatorAccess::operator);
    services
        .map(service -> service.bindService().getServiceDescriptor())
        .filter(service -> service.getSchemaDescriptor() instanceof ProtoServiceDescriptorSupplier)
        .forEach(builder::services);
    this.operations = ServerInterceptors.intercept(builder.build(), accessOf(tokenFile));
  }

  @Override
  public void start() {
    try {
      Server started =
          NettyServerBuilder.forAddress(address, credentials)
              .addService(operations)
              .addService(ProtoReflectionServiceV1.newInstance())
              .build()
              .start();
      server = started;
      log.info("Operations is listening on {}:{}", address.getHostString(), started.getPort());
    } catch (IOException e) {
      throw new IllegalStateException("Cannot listen on opledger.admin-listen " + address, e);
    }
  }

  @Override
  public void stop() {
    Server running = Objects.requireNonNull(server);
    server = null;
    try {
      running.shutdown().awaitTermination(DRAIN_SECONDS, TimeUnit.SECONDS);
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
    } finally {
      running.shutdownNow();
    }
  }

  @Override
  public boolean isRunning() {
    return server != null;
  }

  int port() {
    return Objects.requireNonNull(server).getPort();
  }

  private static InetSocketAddress addressOf(String listen) {
    try {
      InetSocketAddress typed = Addresses.parse(listen);
      // This port settles operations, so every interface must be asked for by name.
      if (listen.strip().startsWith(":")) {
        throw new IllegalArgumentException("give it a host, such as 127.0.0.1 or 0.0.0.0");
      }
      return new InetSocketAddress(typed.getHostString(), typed.getPort());
    } catch (IllegalArgumentException e) {
      throw new IllegalStateException("Cannot use opledger.admin-listen: " + e.getMessage(), e);
    }
  }

  private static OperatorAccess accessOf(@Nullable String tokenFile) {
    if (tokenFile == null) {
      return OperatorAccess.forAnyoneConnected();
    }
    String source = "opledger.admin-token-file " + tokenFile;
    try {
      List<TokenFile.Token> tokens =
          TokenFile.parse(source, Files.readAllBytes(Path.of(tokenFile)));
      return OperatorAccess.byToken(() -> tokens);
    } catch (IOException e) {
      throw new IllegalStateException("Cannot read " + source + ".", e);
    }
  }

  private static boolean checksClients(@Nullable SslBundle tls) {
    return tls != null && tls.getStores().getTrustStore() != null;
  }

  private static ServerCredentials credentialsOf(@Nullable SslBundle tls) {
    if (tls == null) {
      return InsecureServerCredentials.create();
    }
    TlsServerCredentials.Builder builder =
        TlsServerCredentials.newBuilder().keyManager(tls.getManagers().getKeyManagers());
    if (checksClients(tls)) {
      builder
          .trustManager(tls.getManagers().getTrustManagers())
          .clientAuth(TlsServerCredentials.ClientAuth.REQUIRE);
    }
    return builder.build();
  }
}
