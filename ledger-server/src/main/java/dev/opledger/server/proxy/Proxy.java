package dev.opledger.server.proxy;

import dev.opledger.grpc.OperationsService;
import dev.opledger.grpc.internal.ExecutableApi;
import dev.opledger.jdbc.PostgresLedger;
import dev.opledger.server.runtime.GrpcApplication;
import dev.opledger.server.runtime.PortLimits;
import dev.opledger.server.startup.Daemons;
import dev.opledger.server.startup.Resources;
import io.grpc.Channel;
import io.grpc.netty.shaded.io.grpc.netty.NettyServerBuilder;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;

/**
 * What {@code serve --upstream} serves: a ledger in front of one upstream, whose reflection is
 * passed through. Thread-safe once mounted.
 */
public final class Proxy extends ProxyApplication implements GrpcApplication, AutoCloseable {
  private static final int THREADS = Math.max(4, Runtime.getRuntime().availableProcessors());

  // Apart from the port's, so that a wait for a token's key never holds up an answer.
  private final ExecutorService answerThreads =
      Executors.newFixedThreadPool(THREADS, Daemons.named("answer"));

  private final UpstreamMethods methods;
  private final Upstream upstream;

  /** Connects to nothing yet. Throws {@code StartupException} for a file that cannot be used. */
  public Proxy(ProxySettings settings, boolean embeddedDatabase) {
    super(settings, embeddedDatabase);
    this.methods = new UpstreamMethods(settings);
    this.upstream = new Upstream(settings, methods, answerThreads);
  }

  @Override
  public void prepare(String jdbcUrl, PostgresLedger.Builder ledger, Resources resources) {
    resources.add(this);
  }

  /** Sends the server's unknown methods to the upstream, which need not be running yet. */
  @Override
  public void mount(NettyServerBuilder server, PostgresLedger ledger) {
    ExecutableApi api = new ExecutableApi(ledger);
    ProxySettings.Limits limits = settings.limits();
    PortLimits portLimits =
        new PortLimits(
            server,
            api,
            settings.callers(),
            limits.openCalls(),
            limits.bufferedBytes(),
            limits.windowBytes());
    upstream.start();
    methods.followPolicy();
    UpstreamReconciler reconciler = new UpstreamReconciler(upstream.passingChannel(), methods);
    api.reconcileWith(reconciler::isAskedAbout, reconciler);
    server
        .maxInboundMessageSize(limits.requestBytes())
        .maxInboundMetadataSize(limits.headerBytes())
        // Clients keep the keepalive that the upstream allowed them; gRPC's default would hang up.
        .permitKeepAliveTime(1, TimeUnit.SECONDS)
        .permitKeepAliveWithoutCalls(true)
        .fallbackHandlerRegistry(
            UpstreamReconciler.hiddenFrom(
                new Routes(settings, api, methods, upstream, portLimits)));
  }

  /** Whether the upstream answered its last health checks, and did not say NOT_SERVING. */
  @Override
  public boolean isHealthy() {
    return upstream.isServing();
  }

  @Override
  public Set<String> forwardedServices() {
    return Set.copyOf(methods.services());
  }

  @Override
  public Optional<Channel> upstream() {
    return Optional.of(upstream.passingChannel());
  }

  @Override
  public void describeTo(OperationsService.Builder operations) {
    operations.descriptors(method -> Optional.ofNullable(methods.find(method)));
  }

  /** Leaves the threads to the JVM's exit: the port's last callbacks may still need them. */
  @Override
  public void close() {
    upstream.close();
  }
}
