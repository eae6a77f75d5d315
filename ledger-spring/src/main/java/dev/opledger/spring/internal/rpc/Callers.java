package dev.opledger.spring.internal.rpc;

import dev.opledger.grpc.CallerResolver;
import dev.opledger.spring.internal.Scopes;
import io.grpc.Metadata;
import io.grpc.ServerCall;
import java.util.Optional;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import org.springframework.beans.factory.ListableBeanFactory;
import org.springframework.util.ClassUtils;

/** Names the caller as the application says, within its token's issuer and its tenant. */
final class Callers implements CallerResolver {
  static final boolean HAS_SECURITY =
      has("org.springframework.security.core.context.SecurityContextHolder");
  private static final boolean HAS_TOKENS =
      HAS_SECURITY && has("org.springframework.security.oauth2.core.ClaimAccessor");

  private final CallerResolver names;
  private final Supplier<Optional<String>> tenant;

  /**
   * {@code setting} is the value of {@code opledger.caller}.
   *
   * @throws IllegalArgumentException if nothing names the caller
   */
  Callers(ListableBeanFactory beans, @Nullable String setting, Supplier<Optional<String>> tenant) {
    this.names = choose(beans, setting);
    this.tenant = tenant;
  }

  @Override
  public Optional<String> resolve(ServerCall<?, ?> call, Metadata headers) {
    return names.resolve(call, headers);
  }

  @Override
  public Optional<String> scope(ServerCall<?, ?> call, Metadata headers) {
    return Scopes.join(
        names.scope(call, headers), HAS_TOKENS ? Tokens.issuer() : Optional.empty(), tenant.get());
  }

  private static CallerResolver choose(ListableBeanFactory beans, @Nullable String setting) {
    CallerResolver bean = beans.getBeanProvider(CallerResolver.class).getIfAvailable();
    if (bean != null) {
      return bean;
    } else if (setting != null) {
      return parse(setting);
    } else if (HAS_SECURITY && SpringSecurity.authenticatesCalls(beans)) {
      return (call, headers) -> SpringSecurity.authenticatedName();
    }
    throw new IllegalArgumentException(
        "nothing says who the caller is. Authenticate gRPC calls with Spring Security, set opledger.caller to single, mtls or header:NAME, or add a CallerResolver bean");
  }

  private static CallerResolver parse(String setting) {
    try {
      return CallerResolver.parse(setting);
    } catch (IllegalArgumentException e) {
      throw new IllegalArgumentException(
          "cannot use opledger.caller (single, mtls or header:NAME): " + e.getMessage(), e);
    }
  }

  private static boolean has(String type) {
    return ClassUtils.isPresent(type, Callers.class.getClassLoader());
  }
}
