package dev.opledger.server.runtime;

import io.grpc.Channel;
import io.grpc.Server;
import io.grpc.ServerInterceptors;
import io.grpc.ServerServiceDefinition;
import io.grpc.health.v1.HealthCheckResponse.ServingStatus;
import io.grpc.protobuf.services.HealthStatusManager;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;
import java.util.function.BooleanSupplier;
import java.util.function.Supplier;

/** The health service of one port. */
public final class Health implements AutoCloseable {
  private static final long PERIOD_MILLIS = 200;

  private final HealthStatusManager manager = new HealthStatusManager();
  private final Set<String> services = ConcurrentHashMap.newKeySet();
  private final ScheduledExecutorService timer = Executors.newSingleThreadScheduledExecutor();
  private final BooleanSupplier healthy;
  private final Supplier<Set<String>> forwardedServices;
  private final Optional<Channel> upstream;
  private volatile boolean open;

  Health(
      BooleanSupplier healthy,
      Supplier<Set<String>> forwardedServices,
      Optional<Channel> upstream) {
    this.upstream = upstream;
    this.forwardedServices = forwardedServices;
    this.healthy = healthy;
    services.add(HealthStatusManager.SERVICE_NAME_ALL_SERVICES);
    Future<?> unused =
        timer.scheduleWithFixedDelay(this::update, 0, PERIOD_MILLIS, TimeUnit.MILLISECONDS);
  }

  ServerServiceDefinition service() {
    ServerServiceDefinition own = manager.getHealthService().bindService();
    return upstream
        .map(
            channel ->
                ServerInterceptors.intercept(own, new OthersHealth(services::contains, channel)))
        .orElse(own);
  }

  /** Also answers checks that name one of this server's services. */
  void cover(Server server) {
    server.getServices().forEach(service -> services.add(service.getServiceDescriptor().getName()));
    update();
  }

  /** Says that the port is listening. */
  void open() {
    open = true;
  }

  /** Whether the port is listening, and its process is not stopping. */
  boolean isOpen() {
    return open;
  }

  private void update() {
    services.addAll(forwardedServices.get());
    ServingStatus status =
        healthy.getAsBoolean() ? ServingStatus.SERVING : ServingStatus.NOT_SERVING;
    services.forEach(service -> manager.setStatus(service, status));
  }

  /** Reports NOT_SERVING from now on. */
  @Override
  public void close() {
    open = false;
    timer.shutdownNow();
    manager.enterTerminalState();
  }
}
