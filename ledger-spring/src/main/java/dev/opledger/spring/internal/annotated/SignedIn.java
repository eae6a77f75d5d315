package dev.opledger.spring.internal.annotated;

import dev.opledger.spring.internal.Scopes;
import dev.opledger.spring.internal.transaction.SpringTransactions;
import java.util.Optional;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;
import org.springframework.beans.factory.ListableBeanFactory;
import org.springframework.util.ClassUtils;

/** What names a call's caller, and where that name holds, whichever server has brought the call. */
public final class SignedIn {
  public static final boolean HAS_SECURITY =
      has("org.springframework.security.core.context.SecurityContextHolder");
  private static final boolean HAS_TOKENS =
      HAS_SECURITY && has("org.springframework.security.oauth2.core.ClaimAccessor");

  private SignedIn() {}

  /** The application's own scope, within the token's issuer and Hibernate's tenant. */
  public static Optional<String> scope(Optional<String> own, SpringTransactions transactions) {
    return Scopes.join(own, HAS_TOKENS ? Tokens.issuer() : Optional.empty(), transactions.tenant());
  }

  /**
   * The resolver that the application has chosen: its bean, else {@code opledger.caller}, else
   * Spring Security's.
   *
   * @param security null if Spring Security does not authenticate these calls
   * @throws IllegalArgumentException if nothing names the caller
   */
  public static <R> R resolver(
      ListableBeanFactory beans,
      Class<R> type,
      @Nullable String setting,
      Function<String, R> parser,
      @Nullable R security) {
    R bean = beans.getBeanProvider(type).getIfAvailable();
    if (bean != null) {
      return bean;
    } else if (setting == null && security != null) {
      return security;
    } else if (setting == null) {
      throw new IllegalArgumentException(
          "nothing says who the caller is. Authenticate calls with Spring Security, set opledger.caller to single, mtls or header:NAME, or add a %s bean"
              .formatted(type.getSimpleName()));
    }
    try {
      return parser.apply(setting);
    } catch (IllegalArgumentException e) {
      throw new IllegalArgumentException(
          "cannot use opledger.caller (single, mtls or header:NAME): " + e.getMessage(), e);
    }
  }

  private static boolean has(String type) {
    return ClassUtils.isPresent(type, SignedIn.class.getClassLoader());
  }
}
