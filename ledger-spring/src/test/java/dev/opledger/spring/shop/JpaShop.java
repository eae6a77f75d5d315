package dev.opledger.spring.shop;

import dev.opledger.Finding;
import dev.opledger.Ledger;
import dev.opledger.Reconciler;
import dev.opledger.spring.LedgerCustomizer;
import dev.opledger.spring.Reconciles;
import io.grpc.ForwardingServerCallListener.SimpleForwardingServerCallListener;
import io.grpc.Metadata;
import io.grpc.ServerCall;
import io.grpc.ServerCallHandler;
import io.grpc.ServerInterceptor;
import io.grpc.Status;
import io.grpc.StatusException;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import org.slf4j.MDC;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.boot.autoconfigure.condition.ConditionalOnThreading;
import org.springframework.boot.grpc.server.autoconfigure.GrpcServerExecutorProvider;
import org.springframework.boot.thread.Threading;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.context.annotation.Import;
import org.springframework.core.task.VirtualThreadTaskExecutor;
import org.springframework.dao.DataIntegrityViolationException;
import org.springframework.grpc.server.GlobalServerInterceptor;
import org.springframework.grpc.server.advice.GrpcAdvice;
import org.springframework.grpc.server.exception.GrpcExceptionHandler;
import org.springframework.grpc.server.security.AuthenticationProcessInterceptor;
import org.springframework.grpc.server.security.GrpcSecurity;
import org.springframework.scheduling.annotation.EnableAsync;
import org.springframework.security.config.Customizer;
import org.springframework.security.config.annotation.method.configuration.EnableMethodSecurity;
import org.springframework.security.core.userdetails.User;
import org.springframework.security.core.userdetails.UserDetailsService;
import org.springframework.security.oauth2.jwt.Jwt;
import org.springframework.security.oauth2.jwt.JwtDecoder;

/** JPA, jOOQ, Flyway, Security, tracing and Actuator, as Spring Boot sets them up. */
@Configuration(proxyBeanMethods = false)
@EnableAutoConfiguration
@EnableAsync
@EnableMethodSecurity
@Import({ShopService.class, Work.class})
public class JpaShop {
  /** What the provider says about the operation ids that a test has filed here. */
  public static final Map<String, Finding> FINDINGS = new ConcurrentHashMap<>();

  /** Each user's role, where it is not BUYER. */
  public static final Map<String, String> ROLES = new ConcurrentHashMap<>();

  /** What the ledger's exception listener was given. */
  public static final List<Throwable> THROWN = new CopyOnWriteArrayList<>();

  /** A plain thread-local, which an interceptor sets round the handler. */
  public static final ThreadLocal<Boolean> INTERCEPTED = ThreadLocal.withInitial(() -> false);

  /** A domain exception, which the advice below maps. */
  public static class SoldOut extends RuntimeException {}

  @GrpcAdvice
  public static class Statuses {
    public static final Metadata.Key<String> HINT =
        Metadata.Key.of("hint", Metadata.ASCII_STRING_MARSHALLER);

    @org.springframework.grpc.server.advice.GrpcExceptionHandler(SoldOut.class)
    public StatusException soldOut() {
      Metadata trailers = new Metadata();
      trailers.put(HINT, "tomorrow");
      return Status.FAILED_PRECONDITION.withDescription("sold out").asException(trailers);
    }
  }

  @Bean
  LedgerCustomizer exceptions() {
    return ledger -> ledger.exceptionListener((attempt, thrown) -> THROWN.add(thrown));
  }

  @Bean
  GrpcExceptionHandler badAmounts() {
    return thrown ->
        thrown instanceof DataIntegrityViolationException
            ? Status.OUT_OF_RANGE.asException()
            : null;
  }

  @Bean
  UserDetailsService users() {
    return name ->
        User.withUsername(name)
            .password("{noop}secret")
            .roles(ROLES.getOrDefault(name, "BUYER"))
            .build();
  }

  /** A token is its issuer's name, a dot and its subject. */
  @Bean
  JwtDecoder tokens() {
    return token ->
        Jwt.withTokenValue(token)
            .header("alg", "none")
            .issuer("https://" + token.substring(0, token.indexOf('.')) + ".example")
            .subject(token.substring(token.indexOf('.') + 1))
            .build();
  }

  @Bean
  @GlobalServerInterceptor
  AuthenticationProcessInterceptor security(GrpcSecurity grpc) throws Exception {
    return grpc.authorizeRequests(
            rules ->
                rules
                    .methods("test.shop.Shop/Plain")
                    .hasAuthority("ROLE_BUYER")
                    .allRequests()
                    .permitAll())
        .httpBasic(Customizer.withDefaults())
        .oauth2ResourceServer(server -> server.jwt(Customizer.withDefaults()))
        .build();
  }

  @Bean
  @GlobalServerInterceptor
  ServerInterceptor mdc() {
    return new ServerInterceptor() {
      @Override
      public <Q, R> ServerCall.Listener<Q> interceptCall(
          ServerCall<Q, R> call, Metadata headers, ServerCallHandler<Q, R> next) {
        return new SimpleForwardingServerCallListener<>(next.startCall(call, headers)) {
          @Override
          public void onHalfClose() {
            INTERCEPTED.set(true);
            try (MDC.MDCCloseable unused =
                MDC.putCloseable("thread", Thread.currentThread().toString())) {
              super.onHalfClose();
            } finally {
              INTERCEPTED.remove();
            }
          }
        };
      }
    };
  }

  @Bean
  @ConditionalOnThreading(Threading.VIRTUAL)
  GrpcServerExecutorProvider virtualThreads() {
    return VirtualThreadTaskExecutor::new;
  }

  /** It takes the ledger to show that a reconciler may. */
  @Bean
  @Reconciles({"test.shop.Shop/External", "test.shop.Shop/Plain#charge"})
  Reconciler provider(@SuppressWarnings("unused") Ledger ledger) {
    return id -> Optional.ofNullable(FINDINGS.get(id));
  }
}
