package dev.opledger.server.http;

import static java.util.Objects.requireNonNull;

import dev.opledger.grpc.internal.ExecutableApi;
import dev.opledger.http.internal.call.HttpService;
import dev.opledger.jdbc.PostgresLedger;
import dev.opledger.server.options.InstanceOptions;
import dev.opledger.server.proxy.ProxyApplication;
import dev.opledger.server.proxy.ProxySettings;
import dev.opledger.server.runtime.Health;
import dev.opledger.server.runtime.ServicePort;
import dev.opledger.server.startup.Resources;
import java.util.function.Function;

/** What {@code serve --upstream http://...} serves: a ledger in front of one HTTP service. */
public final class HttpProxy extends ProxyApplication {
  private final HttpRoutes routes;
  private final UpstreamWatch watch;
  private final HttpUpstream upstream;

  /** Connects to nothing yet. */
  public HttpProxy(ProxySettings settings, boolean embeddedDatabase) {
    super(settings, embeddedDatabase);
    this.routes = new HttpRoutes(settings.policy());
    this.watch = new UpstreamWatch(settings);
    this.upstream = new HttpUpstream(settings, watch::lookSoon);
  }

  @Override
  public void prepare(String jdbcUrl, PostgresLedger.Builder ledger, Resources resources) {
    resources.add(upstream).start();
  }

  @Override
  public Function<Health, ServicePort> mount(InstanceOptions options, PostgresLedger ledger) {
    HttpService service = new HttpService(ledger, requireNonNull(settings.httpService()));
    watch.start();
    routes.followPolicy();
    new ExecutableApi(ledger)
        .reconcileWith(
            method -> method.equals(service.method()) && routes.reconcilesAny(),
            new HttpReconciler(upstream, routes, settings.upstreamAuthority()));
    ProxyHandler handler =
        new ProxyHandler(settings, service, routes, upstream, options.logs.accessLog);
    return health -> new HttpPort(options.ports, settings.limits().headerBytes(), handler);
  }

  @Override
  public boolean isHealthy() {
    return watch.isUp();
  }
}
