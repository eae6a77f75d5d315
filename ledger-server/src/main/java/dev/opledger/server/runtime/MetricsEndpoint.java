package dev.opledger.server.runtime;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.Objects.requireNonNullElse;

import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpHandler;
import com.sun.net.httpserver.HttpServer;
import dev.opledger.jdbc.LedgerMetrics;
import dev.opledger.jdbc.PostgresLedger;
import dev.opledger.server.startup.HostPort;
import io.micrometer.core.instrument.binder.jvm.JvmMemoryMetrics;
import io.micrometer.core.instrument.binder.jvm.JvmThreadMetrics;
import io.micrometer.prometheusmetrics.PrometheusConfig;
import io.micrometer.prometheusmetrics.PrometheusMeterRegistry;
import java.io.IOException;
import java.net.HttpURLConnection;
import java.util.List;
import java.util.Locale;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Semaphore;
import java.util.stream.Stream;

/**
 * Serves Prometheus text at {@code /metrics}, and the probes {@code /healthz} and {@code /readyz}.
 */
final class MetricsEndpoint implements AutoCloseable {
  private static final int THREADS = 16;

  /** A scrape can wait for the database, and must leave threads for the probes. */
  private static final int MAX_SCRAPES = 8;

  private final HttpServer server;
  private final ExecutorService executor = Executors.newFixedThreadPool(THREADS);
  private final Semaphore scrapes = new Semaphore(MAX_SCRAPES);
  private final PrometheusMeterRegistry registry =
      new PrometheusMeterRegistry(PrometheusConfig.DEFAULT);

  MetricsEndpoint(HostPort address, PostgresLedger ledger, Application application, Health health) {
    new LedgerMetrics(ledger).bindTo(registry);
    new JvmMemoryMetrics().bindTo(registry);
    new JvmThreadMetrics().bindTo(registry);
    application.addMetrics(registry);
    // Without a limit, a client that stalls would keep its thread for ever.
    System.setProperty("sun.net.httpserver.maxReqTime", "10");
    System.setProperty("sun.net.httpserver.maxRspTime", "30");
    try {
      server = HttpServer.create(address.resolve("--metrics-listen"), 0);
    } catch (IOException e) {
      throw address.cannotListen("--metrics-listen", e);
    }
    serve("/metrics", this::scrape);
    // A restart cures no outage of the database or the upstream, and can leave unknowns.
    serve("/healthz", exchange -> probe(exchange, true));
    serve(
        "/readyz",
        exchange ->
            ready(exchange, ledger.isHealthy(), health.isOpen() && application.isHealthy()));
    server.setExecutor(executor);
    server.start();
  }

  int port() {
    return server.getAddress().getPort();
  }

  private void serve(String path, HttpHandler page) {
    server.createContext(
        path,
        exchange -> {
          try (exchange) {
            if (exchange.getRequestMethod().equals("GET")) {
              page.handle(exchange);
            } else {
              exchange.getResponseHeaders().set("Allow", "GET");
              exchange.sendResponseHeaders(HttpURLConnection.HTTP_BAD_METHOD, -1);
            }
          }
        });
  }

  private void scrape(HttpExchange exchange) throws IOException {
    if (!scrapes.tryAcquire()) {
      send(exchange, HttpURLConnection.HTTP_UNAVAILABLE, "text/plain", "too many scrapes\n");
      return;
    }
    try {
      send(
          exchange,
          HttpURLConnection.HTTP_OK,
          "text/plain; version=0.0.4; charset=utf-8",
          registry.scrape());
    } finally {
      scrapes.release();
    }
  }

  /** Without its database an instance can still serve the calls that have no key. */
  private static void ready(HttpExchange exchange, boolean database, boolean allElse)
      throws IOException {
    List<String> excluded =
        Stream.of(
                requireNonNullElse(exchange.getRequestURI().getQuery(), "")
                    .toLowerCase(Locale.ROOT)
                    .split("&", -1))
            .filter(parameter -> parameter.startsWith("exclude="))
            .toList();
    if (excluded.stream().allMatch("exclude=database"::equals)) {
      probe(exchange, allElse && (database || !excluded.isEmpty()));
    } else {
      send(
          exchange,
          HttpURLConnection.HTTP_BAD_REQUEST,
          "text/plain",
          "only the database can be excluded\n");
    }
  }

  private static void probe(HttpExchange exchange, boolean good) throws IOException {
    int status = good ? HttpURLConnection.HTTP_OK : HttpURLConnection.HTTP_UNAVAILABLE;
    send(exchange, status, "text/plain", good ? "ok\n" : "not ready\n");
  }

  private static void send(HttpExchange exchange, int status, String type, String text)
      throws IOException {
    byte[] body = text.getBytes(UTF_8);
    exchange.getResponseHeaders().set("Content-Type", type);
    exchange.sendResponseHeaders(status, body.length);
    exchange.getResponseBody().write(body);
  }

  @Override
  public void close() {
    server.stop(0);
    executor.shutdownNow();
  }
}
