package dev.opledger.server.http;

import com.google.common.net.HostAndPort;
import dev.opledger.server.tls.RotatingTls;
import javax.net.ssl.SSLEngine;
import org.eclipse.jetty.util.ssl.SslContextFactory;

/** Gives each of Jetty's new connections the latest TLS files. */
final class JettyTls {
  private JettyTls() {}

  static SslContextFactory.Server server(RotatingTls tls) {
    SslContextFactory.Server factory =
        new SslContextFactory.Server() {
          @Override
          public SSLEngine newSSLEngine(String host, int port) {
            SSLEngine engine = tls.jdkContext().createSSLEngine();
            customize(engine);
            return engine;
          }
        };
    factory.setSslContext(tls.jdkContext());
    factory.setNeedClientAuth(tls.hasAuthorities());
    return factory;
  }

  /** The upstream's certificate must have the name in {@code authority}. */
  static SslContextFactory.Client client(RotatingTls tls, String authority) {
    SslContextFactory.Client factory =
        new SslContextFactory.Client() {
          @Override
          public SSLEngine newSSLEngine(String host, int port) {
            SSLEngine engine = tls.jdkContext().createSSLEngine(nameIn(authority), port);
            customize(engine);
            return engine;
          }
        };
    factory.setSslContext(tls.jdkContext());
    return factory;
  }

  static String nameIn(String authority) {
    return HostAndPort.fromString(authority).getHost();
  }
}
