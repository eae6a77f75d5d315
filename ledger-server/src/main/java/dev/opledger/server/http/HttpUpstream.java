package dev.opledger.server.http;

import com.google.common.collect.MapMaker;
import dev.opledger.http.internal.wire.RequestHead;
import dev.opledger.server.proxy.ProxySettings;
import dev.opledger.server.tls.RotatingTls;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.eclipse.jetty.client.Connection;
import org.eclipse.jetty.client.DuplexConnectionPool;
import org.eclipse.jetty.client.HttpClient;
import org.eclipse.jetty.client.ProcessingProtocolHandler;
import org.eclipse.jetty.client.ProxyAuthenticationProtocolHandler;
import org.eclipse.jetty.client.RedirectProtocolHandler;
import org.eclipse.jetty.client.Request;
import org.eclipse.jetty.client.Response;
import org.eclipse.jetty.client.WWWAuthenticationProtocolHandler;
import org.eclipse.jetty.client.transport.HttpClientTransportOverHTTP;
import org.eclipse.jetty.http.HttpCompliance;
import org.eclipse.jetty.http.HttpCookieStore;
import org.eclipse.jetty.http.HttpStatus;
import org.eclipse.jetty.io.ClientConnector;
import org.eclipse.jetty.util.component.LifeCycle;
import org.eclipse.jetty.util.thread.QueuedThreadPool;

/** The connections to the upstream, and a client that changes and repeats nothing. Thread-safe. */
final class HttpUpstream implements AutoCloseable {
  static final int MAX_RESPONSE_HEADER_BYTES = 64 << 10;

  /**
   * A request that is written as the upstream closes an idle connection gets no answer, and is
   * unknown. The upstream's idle time cannot have begun before the last request did, so a
   * connection is used again only this soon after that.
   */
  private static final Duration REUSE = Duration.ofMillis(500);

  /** A connection keeps the address and the certificates that it began with. */
  private static final Duration LIFE = Duration.ofMinutes(1);

  private static final int ADDED_HEADER_BYTES = 8 << 10;
  private static final int THREADS = Math.max(8, 2 * Runtime.getRuntime().availableProcessors());

  final HttpClient client;
  final Runnable onFailure;
  private final ProxySettings settings;
  private final Map<Connection, Long> lastUsedMillis = new MapMaker().weakKeys().makeMap();

  /** {@code onFailure} hears of each request that gets no answer. */
  HttpUpstream(ProxySettings settings, Runnable onFailure) {
    this.settings = settings;
    this.onFailure = onFailure;
    ClientConnector connector = new UpstreamConnector();
    connector.setSelectors(1);
    connector.setExecutor(new QueuedThreadPool(THREADS, THREADS));
    RotatingTls tls = settings.upstreamTls();
    if (tls != null) {
      connector.setSslContextFactory(JettyTls.client(tls, settings.upstreamAuthority()));
    }
    int connections = (int) Math.min(Integer.MAX_VALUE, 2L * settings.limits().openCalls() + 16);
    HttpClientTransportOverHTTP transport = new HttpClientTransportOverHTTP(connector);
    transport.setHeaderCacheSize(0);
    transport.setHeaderCacheCaseSensitive(true);
    transport.setConnectionPoolFactory(
        destination -> {
          DuplexConnectionPool pool = new DuplexConnectionPool(destination, connections);
          pool.setMaxDuration(LIFE.toMillis());
          return pool;
        });
    client = new HttpClient(transport);
    client.setMaxRequestsQueuedPerDestination(connections);
    client.setIdleTimeout(2 * REUSE.toMillis());
    client.setMaxRequestHeadersSize(settings.limits().headerBytes() + ADDED_HEADER_BYTES);
    client.setMaxResponseHeadersSize(MAX_RESPONSE_HEADER_BYTES);
    // An answer that other clients can read must not be taken for a lost one.
    client.setHttpCompliance(
        HttpCompliance.from(
            "RFC7230,MULTILINE_FIELD_VALUE,MULTIPLE_CONTENT_LENGTHS,WHITESPACE_AFTER_FIELD_NAME"));
    client.setFollowRedirects(false);
    client.setHttpCookieStore(new HttpCookieStore.Empty());
    client.setUserAgentField(null);
    client.setDefaultRequestContentType(null);
  }

  void start() {
    LifeCycle.start(client);
    // Jetty adds these as it starts. Each would send a request again, or change its answer.
    client.getContentDecoderFactories().clear();
    List.of(
            RedirectProtocolHandler.NAME,
            WWWAuthenticationProtocolHandler.NAME,
            ProxyAuthenticationProtocolHandler.NAME,
            "upgrade")
        .forEach(client.getProtocolHandlers()::remove);
    client
        .getProtocolHandlers()
        .put(
            new ProcessingProtocolHandler() {
              @Override
              public boolean accept(Request request, Response response) {
                return response.getStatus() >= HttpStatus.PROCESSING_102
                    && response.getStatus() < HttpStatus.OK_200;
              }
            });
  }

  /** A request with this head, which has not been sent. */
  Request newRequest(RequestHead head) {
    return new VerbatimRequest(client, settings.upstream(), settings.upstreamTls() != null, head)
        .method(head.verb())
        .headers(
            fields -> {
              head.headers().forEach(fields::add);
              if (settings.authorityIsGiven() || !fields.contains("Host")) {
                fields.put("Host", settings.upstreamAuthority());
              }
            });
  }

  /** Whether a request may begin on this connection now. It notes that one has. */
  boolean tryUse(Connection connection) {
    long now = System.currentTimeMillis();
    Long last = lastUsedMillis.put(connection, now);
    long since =
        last == null ? ((org.eclipse.jetty.io.Connection) connection).getCreatedTimeStamp() : last;
    return now - since < REUSE.toMillis();
  }

  /** Lets no further request begin on this connection. */
  void retire(Connection connection) {
    lastUsedMillis.put(connection, 0L);
  }

  @Override
  public void close() {
    LifeCycle.stop(client);
  }
}
