package dev.opledger.spring.internal;

import java.util.Optional;

/** The text to which the starter binds a key. Its hash is stored, so its form must not change. */
public final class Scopes {
  private Scopes() {}

  /**
   * Each part has its length before it, so that different parts cannot give one text.
   *
   * @param own the scope that the application gave
   */
  public static Optional<String> join(
      Optional<String> own, Optional<String> issuer, Optional<String> tenant) {
    return own.isEmpty() && issuer.isEmpty() && tenant.isEmpty()
        ? Optional.empty()
        : Optional.of(part(own) + part(issuer) + part(tenant));
  }

  private static String part(Optional<String> text) {
    return text.map(present -> present.length() + ":" + present).orElse("-");
  }
}
