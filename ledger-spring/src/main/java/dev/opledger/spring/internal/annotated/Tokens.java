package dev.opledger.spring.internal.annotated;

import java.util.Objects;
import java.util.Optional;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.springframework.security.core.Authentication;
import org.springframework.security.core.context.SecurityContextHolder;
import org.springframework.security.oauth2.core.ClaimAccessor;
import org.springframework.security.oauth2.core.OAuth2AuthenticatedPrincipal;

/** Reads the call's token. Only this class needs Spring Security's OAuth 2 on the class path. */
final class Tokens {
  private static final String ISSUER = "iss";

  private Tokens() {}

  /** An application that makes a principal of its own mostly keeps the token as the credentials. */
  static Optional<String> issuer() {
    Authentication user = SecurityContextHolder.getContext().getAuthentication();
    return user == null
        ? Optional.empty()
        : Stream.of(user.getPrincipal(), user.getCredentials())
            .map(Tokens::issuerOf)
            .filter(Objects::nonNull)
            .map(String::valueOf)
            .findFirst();
  }

  private static @Nullable Object issuerOf(@Nullable Object holder) {
    if (holder instanceof ClaimAccessor token) {
      return token.getClaims().get(ISSUER);
    }
    return holder instanceof OAuth2AuthenticatedPrincipal introspected
        ? introspected.getAttributes().get(ISSUER)
        : null;
  }
}
