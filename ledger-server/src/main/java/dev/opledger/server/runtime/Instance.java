package dev.opledger.server.runtime;

import dev.opledger.LedgerException;
import dev.opledger.grpc.OperationsService;
import dev.opledger.grpc.OperatorAccess;
import dev.opledger.jdbc.PostgresLedger;
import dev.opledger.server.options.InstanceOptions;
import dev.opledger.server.options.PortOptions;
import dev.opledger.server.startup.HeldLog;
import dev.opledger.server.startup.HostPort;
import dev.opledger.server.startup.Resources;
import dev.opledger.server.startup.StartupException;
import dev.opledger.server.telemetry.Logs;
import dev.opledger.server.telemetry.Tracing;
import io.grpc.ServerBuilder;
import io.grpc.ServerInterceptors;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.CountDownLatch;
import java.util.function.Function;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** One running process: its database, its ledger and its ports, from start to shutdown. */
public final class Instance {
  private static final Logger log = LoggerFactory.getLogger(Instance.class);

  private final InstanceOptions options;
  private final Application application;
  private final Resources resources = new Resources();

  public Instance(InstanceOptions options, Application application) {
    this.options = options;
    this.application = application;
  }

  /** Serves until the JVM is told to end, as by SIGTERM or Ctrl-C. */
  public void run() throws InterruptedException {
    CountDownLatch stopped = new CountDownLatch(1);
    Runnable shutdown =
        () -> {
          stop();
          stopped.countDown();
        };
    // The hook also runs when a failed start exits, and closes whatever had been opened.
    Runtime.getRuntime().addShutdownHook(new Thread(shutdown, "shutdown"));
    String announcement = log.isDebugEnabled() ? start() : HeldLog.during(this::start);
    // One write, so that whoever waits for the first line finds the ports too.
    System.out.print(announcement);
    stopped.await();
  }

  /**
   * Returns what to tell the user. Holds the monitor throughout, so a signal during the start
   * cannot leave anything running.
   */
  private synchronized String start() {
    PortOptions ports = options.ports;
    // Mistakes in these flags show before a database is started or migrated.
    ports.checkServiceTls();
    ServerBuilder<?> adminServer = ports.adminServer();
    OperatorAccess access = ports.operatorAccess();
    ports.requireFreePorts();

    Tracing.startIfAsked(resources);

    PostgresLedger ledger = startLedger();
    Function<Health, ServicePort> servicePort = application.mount(options, ledger);
    Health health =
        resources.add(
            new Health(
                () -> ledger.isHealthy() && application.isHealthy(),
                application::forwardedServices,
                application.upstream()));
    // Operators need their port most while the application is in trouble.
    Health adminHealth = new Health(ledger::isHealthy, Set::of, Optional.empty());
    OperationsService.Builder operations =
        OperationsService.builder(ledger).actor(OperatorAccess::operator);
    application.describeTo(operations);
    adminServer.addService(ServerInterceptors.intercept(operations.build(), access));
    GrpcPort.addReflection(adminServer);

    String metrics =
        ports.metricsListen == null ? "off" : startMetrics(ports.metricsListen, ledger, health);
    GrpcPort admin =
        resources.add(new GrpcPort(adminServer, adminHealth, "--admin-listen", ports.adminListen));
    ServicePort service = resources.add(servicePort.apply(health));
    resources.add(() -> drain(health, service, ledger));
    resources.add(adminHealth);
    health.open();

    if (Logs.isJson()) {
      log.info(
          "opledger is ready: listen={} admin={} metrics={} database=\"{}\"",
          service.address(),
          admin.address(),
          metrics,
          options.database.describe());
      return "";
    }

    return """
        opledger is ready
          Service   %s
          Admin     %s
          Metrics   %s
          Database  %s
        %s"""
        .formatted(
            service.address(),
            admin.address(),
            metrics,
            options.database.describe(),
            application.greeting(service.address(), admin.address()));
  }

  private PostgresLedger startLedger() {
    String jdbcUrl = options.database.open(resources);
    try {
      PostgresLedger.Builder builder = options.ledger.applyTo(options.database.ledger(jdbcUrl));
      application.prepare(jdbcUrl, builder, resources);
      return resources.add(builder.start());
    } catch (LedgerException | IllegalArgumentException e) {
      throw new StartupException("Cannot start the ledger", e);
    }
  }

  private String startMetrics(HostPort address, PostgresLedger ledger, Health health) {
    MetricsEndpoint endpoint =
        resources.add(new MetricsEndpoint(address, ledger, application, health));
    return "http://" + address.withPort(endpoint.port()) + "/metrics";
  }

  /**
   * Sends clients elsewhere, then waits on the ledger rather than the port: an attempt goes on
   * after its client has left, and its outcome must be stored before the database is let go.
   */
  private static void drain(Health health, ServicePort service, PostgresLedger ledger) {
    log.info("Stopping once the running calls have finished");
    health.close();
    service.stopAccepting();
    ledger.close();
  }

  private synchronized void stop() {
    resources.close();
  }
}
