package dev.opledger.grpc.internal;

import io.grpc.Attributes;
import io.grpc.Grpc;
import java.security.cert.CertificateParsingException;
import java.security.cert.X509Certificate;
import java.util.Collection;
import java.util.List;
import java.util.Optional;
import javax.net.ssl.SSLPeerUnverifiedException;
import javax.net.ssl.SSLSession;

/** The name in a client's verified certificate. */
public final class PeerIdentity {
  private static final int DNS_NAME = 2;
  private static final int URI_NAME = 6;

  private PeerIdentity() {}

  /** The URI comes first, since a mesh gives all its workloads one subject. */
  public static Optional<String> of(Attributes transport) {
    SSLSession session = transport.get(Grpc.TRANSPORT_ATTR_SSL_SESSION);
    try {
      if (session == null || !(session.getPeerCertificates()[0] instanceof X509Certificate leaf)) {
        return Optional.empty();
      }
      Collection<List<?>> found = leaf.getSubjectAlternativeNames();
      Collection<List<?>> names = found == null ? List.of() : found;
      return first(names, URI_NAME)
          .or(() -> Optional.of(leaf.getSubjectX500Principal().getName()).filter(s -> !s.isEmpty()))
          .or(() -> first(names, DNS_NAME));
    } catch (SSLPeerUnverifiedException | CertificateParsingException e) {
      return Optional.empty();
    }
  }

  private static Optional<String> first(Collection<List<?>> names, int type) {
    return names.stream()
        .filter(name -> name.get(0).equals(type))
        .map(name -> name.get(1).toString())
        .findFirst();
  }
}
