package dev.opledger.internal.caller;

import java.util.List;
import java.util.Locale;
import java.util.Optional;

/** One way to name a caller. The names are hashed and stored, so their form never changes. */
@FunctionalInterface
public interface CallerKind {
  CallerKind SINGLE = call -> Optional.of("single");
  CallerKind MUTUAL_TLS = call -> call.certificate().flatMap(CertificateNames::of);

  /** Nothing, if the call names no caller. Thread-safe. */
  Optional<String> nameOf(Credentials call);

  /** Throws {@link IllegalArgumentException} unless this is the name of a text header. */
  static CallerKind header(String typed) {
    String name = typed.toLowerCase(Locale.ROOT);
    if (!name.matches("[a-z0-9_.-]+") || name.endsWith("-bin")) {
      throw new IllegalArgumentException("header:NAME needs the name of a text header");
    }
    return call -> {
      List<String> values = call.header(name);
      // gRPC turns every byte outside ASCII into U+FFFD, which would merge different callers.
      return values.size() != 1 || values.get(0).indexOf('\uFFFD') >= 0
          ? Optional.empty()
          : Optional.of(values.get(0).strip());
    };
  }

  /**
   * Reads {@code single}, {@code mtls} or {@code header:NAME}, or throws {@link
   * IllegalArgumentException}.
   */
  static CallerKind parse(String setting) {
    String kind = setting.strip().toLowerCase(Locale.ROOT);
    if (kind.startsWith("header:")) {
      return headerSetting(kind.substring("header:".length()).strip());
    }
    return switch (kind) {
      case "single" -> SINGLE;
      case "mtls" -> MUTUAL_TLS;
      default -> throw new IllegalArgumentException("'" + setting + "' is no kind of caller");
    };
  }

  private static CallerKind headerSetting(String name) {
    if (name.equals("authorization")) {
      throw new IllegalArgumentException(
          "header:authorization would run a retry again once its token is refreshed; a header must hold a stable id");
    }
    if (name.startsWith("opledger-")) {
      throw new IllegalArgumentException(
          "an opledger-* header names nobody, since those are dropped");
    }
    return header(name);
  }
}
