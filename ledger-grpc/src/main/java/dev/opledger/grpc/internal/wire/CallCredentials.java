package dev.opledger.grpc.internal.wire;

import dev.opledger.internal.caller.Credentials;
import io.grpc.Grpc;
import io.grpc.Metadata;
import io.grpc.ServerCall;
import java.security.cert.X509Certificate;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import javax.net.ssl.SSLPeerUnverifiedException;
import javax.net.ssl.SSLSession;

/** What a gRPC call brings that can name its caller. */
public record CallCredentials(ServerCall<?, ?> call, Metadata headers) implements Credentials {
  @Override
  public List<String> header(String name) {
    List<String> values = new ArrayList<>();
    Iterable<String> all = headers.getAll(Headers.ascii(name));
    if (all != null) {
      all.forEach(values::add);
    }
    return values;
  }

  @Override
  public Optional<X509Certificate> certificate() {
    SSLSession session = call.getAttributes().get(Grpc.TRANSPORT_ATTR_SSL_SESSION);
    try {
      return session != null && session.getPeerCertificates()[0] instanceof X509Certificate leaf
          ? Optional.of(leaf)
          : Optional.empty();
    } catch (SSLPeerUnverifiedException e) {
      return Optional.empty();
    }
  }
}
