package dev.opledger.internal.caller;

import static java.util.Objects.requireNonNullElse;

import java.security.cert.CertificateParsingException;
import java.security.cert.X509Certificate;
import java.util.Collection;
import java.util.List;
import java.util.Optional;
import java.util.regex.Pattern;

/** The name in a client's verified certificate. */
public final class CertificateNames {
  private static final int DNS_NAME = 2;
  private static final int URI_NAME = 6;
  private static final Pattern COMMON_NAME = Pattern.compile("(?:^|(?<!\\\\)[,+])CN=");

  private CertificateNames() {}

  /**
   * A subject can be shared: a mesh gives all its workloads one, and one with no common name may
   * name only the organisation.
   */
  public static Optional<String> of(X509Certificate leaf) {
    Collection<List<?>> names;
    try {
      names = requireNonNullElse(leaf.getSubjectAlternativeNames(), List.of());
    } catch (CertificateParsingException e) {
      return Optional.empty();
    }
    String subject = leaf.getSubjectX500Principal().getName();
    return first(names, URI_NAME)
        .or(() -> COMMON_NAME.matcher(subject).find() ? Optional.empty() : first(names, DNS_NAME))
        .or(() -> Optional.of(subject).filter(text -> !text.isEmpty()));
  }

  private static Optional<String> first(Collection<List<?>> names, int type) {
    return names.stream()
        .filter(name -> name.get(0).equals(type))
        .map(name -> name.get(1).toString())
        .findFirst();
  }
}
