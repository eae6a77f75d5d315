package dev.opledger.server.http;

import com.google.common.base.Throwables;
import dev.opledger.server.proxy.ProxySettings;
import dev.opledger.server.startup.Daemons;
import dev.opledger.server.startup.HostPort;
import dev.opledger.server.tls.RotatingTls;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.net.Socket;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import javax.net.ssl.SSLParameters;
import javax.net.ssl.SSLSocket;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Finds out whether the upstream takes connections, for the probes. HTTP has no standard health
 * check. A keyed request needs none, since one that finds no connection has provably not left.
 */
final class UpstreamWatch {
  private static final Logger log = LoggerFactory.getLogger(UpstreamWatch.class);
  private static final int TIMEOUT_MILLIS = 5_000;
  private static final long PERIOD_UP_MILLIS = 5_000;
  private static final long PERIOD_DOWN_MILLIS = 500;

  private final ProxySettings settings;
  private volatile @Nullable Boolean up;
  private volatile boolean doubted;
  private long lookedNanos;

  UpstreamWatch(ProxySettings settings) {
    this.settings = settings;
  }

  /** Looks once before it returns, and then for the life of the process. */
  void start() {
    look();
    Future<?> unused =
        Executors.newSingleThreadScheduledExecutor(Daemons.named("upstream"))
            .scheduleWithFixedDelay(
                this::lookIfDue, PERIOD_DOWN_MILLIS, PERIOD_DOWN_MILLIS, TimeUnit.MILLISECONDS);
  }

  boolean isUp() {
    return Boolean.TRUE.equals(up);
  }

  void lookSoon() {
    doubted = true;
  }

  private void lookIfDue() {
    if (doubted
        || !isUp()
        || TimeUnit.NANOSECONDS.toMillis(System.nanoTime() - lookedNanos) >= PERIOD_UP_MILLIS) {
      look();
    }
  }

  private void look() {
    doubted = false;
    lookedNanos = System.nanoTime();
    String problem = problem();
    Boolean before = up;
    up = problem == null;
    if (problem == null && !Boolean.TRUE.equals(before)) {
      log.info("The upstream is serving");
    } else if (problem != null && !Boolean.FALSE.equals(before)) {
      log.warn("The upstream is not serving: {}", problem);
    }
  }

  private @Nullable String problem() {
    HostPort address = settings.upstream();
    RotatingTls tls = settings.upstreamTls();
    try (Socket socket = new Socket()) {
      socket.connect(new InetSocketAddress(address.host(), address.port()), TIMEOUT_MILLIS);
      socket.setSoTimeout(TIMEOUT_MILLIS);
      if (tls != null) {
        String name = JettyTls.nameIn(settings.upstreamAuthority());
        try (SSLSocket secure =
            (SSLSocket)
                tls.jdkContext()
                    .getSocketFactory()
                    .createSocket(socket, name, address.port(), true)) {
          SSLParameters parameters = secure.getSSLParameters();
          parameters.setEndpointIdentificationAlgorithm("HTTPS");
          secure.setSSLParameters(parameters);
          secure.startHandshake();
        }
      }
      return null;
    } catch (IOException e) {
      return String.valueOf(Throwables.getRootCause(e));
    }
  }
}
