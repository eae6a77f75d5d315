package dev.opledger.internal.caller;

import java.security.cert.X509Certificate;
import java.util.List;
import java.util.Optional;

/** What a call brings that can name its caller. */
public interface Credentials {
  /** Each value of a text header, whose name is in lower case. */
  List<String> header(String name);

  /** The client's verified certificate. */
  Optional<X509Certificate> certificate();
}
