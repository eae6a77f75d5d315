package dev.opledger.server.http;

import com.google.common.base.Throwables;
import dev.opledger.http.internal.wire.Problems;
import dev.opledger.server.options.PortOptions;
import dev.opledger.server.runtime.ServicePort;
import dev.opledger.server.startup.HostPort;
import dev.opledger.server.tls.RotatingTls;
import java.time.Duration;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import org.eclipse.jetty.http.HttpStatus;
import org.eclipse.jetty.http.UriCompliance;
import org.eclipse.jetty.server.AbstractConnectionFactory;
import org.eclipse.jetty.server.Handler;
import org.eclipse.jetty.server.HttpConfiguration;
import org.eclipse.jetty.server.HttpConnectionFactory;
import org.eclipse.jetty.server.Request;
import org.eclipse.jetty.server.Response;
import org.eclipse.jetty.server.SecureRequestCustomizer;
import org.eclipse.jetty.server.Server;
import org.eclipse.jetty.server.ServerConnector;
import org.eclipse.jetty.server.handler.GracefulHandler;
import org.eclipse.jetty.util.Callback;
import org.eclipse.jetty.util.component.LifeCycle;
import org.eclipse.jetty.util.thread.QueuedThreadPool;

/** One listening HTTP/1.1 server. */
final class HttpPort implements ServicePort {
  /** Above the minute for which most balancers keep a connection, so that they close it first. */
  private static final Duration IDLE = Duration.ofSeconds(75);

  /** Each may be hashing a body, so their number bounds memory too. */
  private static final int THREADS = Math.max(12, 2 * Runtime.getRuntime().availableProcessors());

  private static final int BACKLOG = 1024;

  private final Server server = new Server(new QueuedThreadPool(THREADS, THREADS));
  private final GracefulHandler running;
  private final ServerConnector connector;
  private final HostPort address;

  HttpPort(PortOptions ports, int headerBytes, Handler handler) {
    HttpConfiguration http = new HttpConfiguration();
    http.setSendServerVersion(false);
    http.setRequestHeaderSize(headerBytes);
    http.setMaxResponseHeaderSize(2 * HttpUpstream.MAX_RESPONSE_HEADER_BYTES);
    // By default a header's value is replaced by an earlier one that differs only in letter case.
    http.setHeaderCacheCaseSensitive(true);
    // What an odd path means is for the upstream to say.
    http.setUriCompliance(UriCompliance.UNSAFE);
    RotatingTls tls = ports.serviceTls(RotatingTls.Use.HTTP);
    if (tls != null) {
      http.addCustomizer(new SecureRequestCustomizer(/* sniHostCheck= */ false));
    }
    connector =
        new ServerConnector(
            server,
            null,
            null,
            null,
            1,
            1,
            AbstractConnectionFactory.getFactories(
                tls == null ? null : JettyTls.server(tls), new HttpConnectionFactory(http)));
    connector.setHost(ports.listen.resolve("--listen").getAddress().getHostAddress());
    connector.setPort(ports.listen.port());
    connector.setAcceptQueueSize(BACKLOG);
    connector.setIdleTimeout(IDLE.toMillis());
    running = new GracefulHandler(handler);
    server.addConnector(connector);
    server.setHandler(running);
    server.setErrorHandler(HttpPort::explain);
    try {
      LifeCycle.start(server);
    } catch (RuntimeException e) {
      throw ports.listen.cannotListen("--listen", Throwables.getRootCause(e));
    }
    address = ports.listen.withPort(connector.getLocalPort());
  }

  /** Jetty's own page would quote the request. */
  private static boolean explain(Request request, Response response, Callback done) {
    int status = response.getStatus();
    String why =
        status == HttpStatus.REQUEST_HEADER_FIELDS_TOO_LARGE_431
                || status == HttpStatus.URI_TOO_LONG_414
            ? "The request was not run: its path and headers are over the proxy's --max-header-bytes."
            : "opledger: " + HttpStatus.getMessage(status);
    ClientSide.write(Problems.of(status, why), response, done);
    return true;
  }

  @Override
  public HostPort address() {
    return address;
  }

  @Override
  public void stopAccepting() {
    var unused = connector.shutdown();
  }

  @Override
  public void close() throws InterruptedException {
    try {
      running.shutdown().get(GRACE_SECONDS, TimeUnit.SECONDS);
    } catch (ExecutionException | TimeoutException stillOpen) {
      // The ledger has stored every outcome by now. What is left is a stream or a slow reader.
    } finally {
      LifeCycle.stop(server);
    }
  }
}
