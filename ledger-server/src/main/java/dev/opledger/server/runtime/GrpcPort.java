package dev.opledger.server.runtime;

import com.google.common.base.Throwables;
import dev.opledger.server.startup.HostPort;
import io.grpc.Server;
import io.grpc.ServerBuilder;
import io.grpc.protobuf.services.ProtoReflectionService;
import io.grpc.protobuf.services.ProtoReflectionServiceV1;
import java.io.IOException;
import java.util.concurrent.TimeUnit;

/** One listening gRPC server. */
public final class GrpcPort implements ServicePort {

  private final Server server;
  private final HostPort address;

  GrpcPort(ServerBuilder<?> builder, Health health, String flag, HostPort requested) {
    server = builder.addService(health.service()).build();
    health.cover(server);
    try {
      server.start();
    } catch (IOException e) {
      throw requested.cannotListen(flag, Throwables.getRootCause(e));
    }
    address = requested.withPort(server.getPort());
  }

  /** Adds both versions of reflection, since many tools still speak only v1alpha. */
  @SuppressWarnings("deprecation")
  public static void addReflection(ServerBuilder<?> builder) {
    builder.addService(ProtoReflectionServiceV1.newInstance());
    builder.addService(ProtoReflectionService.newInstance());
  }

  @Override
  public HostPort address() {
    return address;
  }

  @Override
  public void stopAccepting() {
    server.shutdown();
  }

  @Override
  public void close() throws InterruptedException {
    try {
      server.shutdown().awaitTermination(GRACE_SECONDS, TimeUnit.SECONDS);
    } finally {
      server.shutdownNow();
    }
  }
}
