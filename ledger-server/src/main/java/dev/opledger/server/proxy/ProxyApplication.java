package dev.opledger.server.proxy;

import dev.opledger.server.runtime.Application;
import dev.opledger.server.startup.HostPort;
import io.micrometer.core.instrument.Gauge;
import io.micrometer.core.instrument.MeterRegistry;

/** What a proxy says of its upstream, whichever protocol that speaks. */
public abstract class ProxyApplication implements Application {
  protected final ProxySettings settings;
  private final boolean embeddedDatabase;

  protected ProxyApplication(ProxySettings settings, boolean embeddedDatabase) {
    this.settings = settings;
    this.embeddedDatabase = embeddedDatabase;
  }

  @Override
  public void addMetrics(MeterRegistry registry) {
    Gauge.builder("opledger.upstream.healthy", () -> isHealthy() ? 1 : 0).register(registry);
  }

  @Override
  public String greeting(HostPort service, HostPort admin) {
    String line =
        "  Upstream  " + settings.upstream() + (isHealthy() ? "\n" : " (not serving yet)\n");
    String warning =
        """

        The embedded database serves this instance only. Before you run a second proxy, give both
        the same --db, or a retry that reaches the other one runs again.
        """;
    return embeddedDatabase ? line + warning : line;
  }
}
