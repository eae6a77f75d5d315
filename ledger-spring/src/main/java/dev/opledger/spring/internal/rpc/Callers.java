package dev.opledger.spring.internal.rpc;

import dev.opledger.grpc.CallerResolver;
import dev.opledger.spring.internal.annotated.MethodSecurity;
import dev.opledger.spring.internal.annotated.SignedIn;
import dev.opledger.spring.internal.transaction.SpringTransactions;
import io.grpc.Metadata;
import io.grpc.ServerCall;
import java.util.Optional;
import org.jspecify.annotations.Nullable;
import org.springframework.beans.factory.ListableBeanFactory;

/** Names the caller as the application says, within its token's issuer and its tenant. */
final class Callers implements CallerResolver {

  private final CallerResolver names;
  private final SpringTransactions transactions;

  /**
   * {@code setting} is the value of {@code opledger.caller}.
   *
   * @throws IllegalArgumentException if nothing names the caller
   */
  Callers(ListableBeanFactory beans, @Nullable String setting, SpringTransactions transactions) {
    CallerResolver security =
        SignedIn.HAS_SECURITY && SpringSecurity.authenticatesCalls(beans)
            ? (call, headers) -> MethodSecurity.authenticatedName()
            : null;
    this.names =
        SignedIn.resolver(beans, CallerResolver.class, setting, CallerResolver::parse, security);
    this.transactions = transactions;
  }

  @Override
  public Optional<String> resolve(ServerCall<?, ?> call, Metadata headers) {
    return names.resolve(call, headers);
  }

  @Override
  public Optional<String> scope(ServerCall<?, ?> call, Metadata headers) {
    return SignedIn.scope(names.scope(call, headers), transactions);
  }
}
