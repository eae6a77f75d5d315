package dev.opledger.server.http;

import com.google.common.base.Throwables;
import java.util.function.Predicate;
import java.util.regex.Pattern;
import javax.net.ssl.SSLHandshakeException;
import org.eclipse.jetty.client.Request;
import org.eclipse.jetty.client.Result;
import org.eclipse.jetty.client.transport.internal.HttpConnectionOverHTTP;
import org.eclipse.jetty.io.ssl.SslConnection;
import org.jspecify.annotations.Nullable;

/**
 * Jetty begins a request before its connection's TLS handshake, but no upstream can read it without
 * one.
 */
final class Handshakes {
  /** With TLS 1.3 an upstream refuses a client's certificate after the client has finished. */
  private static final Predicate<String> REFUSED =
      Pattern.compile("Received fatal alert: (\\w*certificate|unknown_ca)").asPredicate();

  private Handshakes() {}

  static boolean isUnfinished(Request request) {
    SslConnection tls = tlsOf(request);
    return tls != null
        && tls.getSSLEngine().getSession().getCipherSuite().equals("SSL_NULL_WITH_NULL_NULL");
  }

  /** Whether the handshake proves that a request with no response has not been read. */
  static boolean keptRequestBack(Result failed) {
    SslConnection tls = tlsOf(failed.getRequest());
    if (tls == null) {
      return false;
    }
    // First, so that a handshake that has not ended never will.
    tls.getEndPoint().close();
    return isUnfinished(failed.getRequest())
        || Throwables.getCausalChain(failed.getFailure()).stream()
            .anyMatch(
                cause ->
                    cause instanceof SSLHandshakeException
                        && REFUSED.test(String.valueOf(cause.getMessage())));
  }

  private static @Nullable SslConnection tlsOf(Request request) {
    return request.getConnection() instanceof HttpConnectionOverHTTP http
            && http.getEndPoint() instanceof SslConnection.SslEndPoint secure
        ? secure.getSslConnection()
        : null;
  }
}
