package dev.opledger.http;

import dev.opledger.http.internal.servlet.RequestCredentials;
import dev.opledger.internal.caller.CallerKind;
import jakarta.servlet.http.HttpServletRequest;
import java.security.Principal;
import java.util.Optional;

/**
 * Names the caller of a keyed request. Two callers may use one key and never see each other's
 * outcome.
 *
 * <p>The name must be authenticated, because a replay never reaches the handler or any filter
 * behind the ledger. It must be stable: a user or service id, never a token or a session, so that a
 * refreshed token is the same caller. Only its hash is stored. Called concurrently.
 */
@FunctionalInterface
public interface HttpCallerResolver {
  /** Returns the caller. Nothing, an empty name or an exception gives {@code CALLER_UNKNOWN}. */
  Optional<String> resolve(HttpServletRequest request);

  /**
   * Returns where the caller's name holds, such as a tenant, if the name alone is not unique. The
   * first claim binds the key to it, and the same name and key in another scope or in none get
   * {@code KEY_REUSED}. A key that was first sent with none matches any.
   */
  default Optional<String> scope(HttpServletRequest request) {
    return Optional.empty();
  }

  /** The name of the user whom the container, or a filter before the ledger, has authenticated. */
  static HttpCallerResolver fromUserPrincipal() {
    return request -> Optional.ofNullable(request.getUserPrincipal()).map(Principal::getName);
  }

  /** The string that an authenticating filter, run before the ledger, put in this attribute. */
  static HttpCallerResolver fromAttribute(String name) {
    return request -> Optional.ofNullable((String) request.getAttribute(name));
  }

  /**
   * The verified client certificate's first URI name, such as a SPIFFE id; else its subject, in RFC
   * 2253 form. Where the subject has no common name, the first DNS name is taken before it.
   */
  static HttpCallerResolver fromMutualTls() {
    return of(CallerKind.MUTUAL_TLS);
  }

  /**
   * The value of a header that appears exactly once. Use it only behind a gateway that
   * authenticates the client and overwrites the header.
   *
   * @throws IllegalArgumentException if {@code name} is not the name of a header
   */
  static HttpCallerResolver fromTrustedHeader(String name) {
    return of(CallerKind.header(name));
  }

  /** One caller, named {@code single}: whoever knows a key and its request gets its outcome. */
  static HttpCallerResolver singleCaller() {
    return of(CallerKind.SINGLE);
  }

  /**
   * The resolver that a setting names, in any letter case: {@code single}, {@code mtls} or {@code
   * header:NAME}.
   *
   * @throws IllegalArgumentException for any other text, or a header that cannot name a caller
   */
  static HttpCallerResolver parse(String setting) {
    return of(CallerKind.parse(setting));
  }

  private static HttpCallerResolver of(CallerKind kind) {
    return request -> kind.nameOf(new RequestCredentials(request));
  }
}
