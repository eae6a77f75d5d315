package dev.opledger.spring.internal.mvc;

import static java.util.Objects.requireNonNull;

import dev.opledger.Effect;
import dev.opledger.http.Exchange;
import dev.opledger.http.IdempotencyFilter;
import dev.opledger.spring.internal.annotated.AnnotatedMethod;
import dev.opledger.spring.internal.annotated.MethodSecurity;
import dev.opledger.spring.internal.annotated.SignedIn;
import dev.opledger.spring.internal.annotated.StrayAnnotations;
import dev.opledger.spring.internal.transaction.SpringTransactions;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import java.lang.reflect.Method;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import org.springframework.aop.framework.AopProxyUtils;
import org.springframework.aop.support.AopUtils;
import org.springframework.beans.factory.SmartInitializingSingleton;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.core.Ordered;
import org.springframework.util.function.SingletonSupplier;
import org.springframework.web.method.HandlerMethod;
import org.springframework.web.servlet.HandlerAdapter;
import org.springframework.web.servlet.ModelAndView;
import org.springframework.web.servlet.mvc.method.annotation.RequestMappingHandlerAdapter;

/**
 * The adapter to which the dispatcher gives annotated methods. It comes after the application's
 * filters and interceptors, so whatever those check, they check for a replay too.
 */
public final class ControllerProtector
    implements HandlerAdapter, Ordered, SmartInitializingSingleton, StrayAnnotations.Protector {
  private record Protected(IdempotencyFilter filter, @Nullable MethodSecurity security) {}

  /** Two controllers can inherit one method. */
  private record Key(Class<?> type, Method method) {}

  private final ConfigurableApplicationContext context;
  private final ControllerFilters filters;
  private final SpringTransactions transactions;
  private final Map<Key, Optional<Protected>> methods = new ConcurrentHashMap<>();
  private final Supplier<Rendering> rendering;
  private final Supplier<Boolean> inheritable;
  private final Supplier<RequestMappingHandlerAdapter> claiming;

  public ControllerProtector(
      ConfigurableApplicationContext context,
      ControllerFilters filters,
      SpringTransactions transactions) {
    this.context = context;
    this.filters = filters;
    this.transactions = transactions;
    this.rendering = SingletonSupplier.of(() -> new Rendering(context));
    this.inheritable = SingletonSupplier.of(() -> CurrentRequest.isInheritable(context));
    this.claiming = SingletonSupplier.of(() -> ClaimingMethod.adapterLike(rendering.get().adapter));
  }

  /** A mistake fails the start, and not the first request. */
  @Override
  public void afterSingletonsInstantiated() {
    AnnotatedMethod.all(context.getBeanFactory()).stream()
        .filter(AnnotatedMethod::isWebHandler)
        .forEach(
            method ->
                methods.put(new Key(method.type(), method.method()), Optional.of(protect(method))));
  }

  @Override
  public boolean protects(AnnotatedMethod method) {
    return method.isWebHandler();
  }

  @Override
  public int getOrder() {
    return HIGHEST_PRECEDENCE;
  }

  @Override
  public boolean supports(Object handler) {
    return handler instanceof HandlerMethod method && find(method).isPresent();
  }

  /** A mapping can have an interface's method, or a controller that is no bean. */
  private Optional<Protected> find(HandlerMethod handler) {
    return methods.computeIfAbsent(
        new Key(handler.getBeanType(), handler.getMethod()),
        key -> {
          Class<?> type = AopProxyUtils.ultimateTargetClass(handler.getBean());
          Method own = AopUtils.getMostSpecificMethod(key.method(), type);
          return AnnotatedMethod.in(type).stream()
              .filter(method -> method.method().equals(own))
              .findFirst()
              .map(this::protect);
        });
  }

  private Protected protect(AnnotatedMethod method) {
    try {
      var unused = claiming.get();
      return new Protected(
          filters.of(
              method, (thrown, request, response) -> answer(method, thrown, request, response)),
          SignedIn.HAS_SECURITY ? new MethodSecurity(context, method) : null);
    } catch (IllegalArgumentException e) {
      throw method.mistake(String.valueOf(e.getMessage()));
    }
  }

  @Override
  public @Nullable ModelAndView handle(
      HttpServletRequest request, HttpServletResponse response, Object handler) throws Exception {
    HandlerMethod method = (HandlerMethod) handler;
    Protected found = find(method).orElseThrow();
    Exchange exchange = found.filter().open(request, response).orElse(null);
    if (exchange == null) {
      return null;
    }
    Rendering views = rendering.get();
    try (CurrentRequest unused =
        new CurrentRequest(
            exchange.request(),
            exchange.isKeyed()
                ? views.withErrorPages(exchange.request(), exchange.response())
                : exchange.response(),
            inheritable.get())) {
      return exchange.isKeyed()
          ? new ControllerCall(exchange, method, views, transactions)
              .run(claiming.get(), found.security())
          : views.adapter.handle(exchange.request(), exchange.response(), handler);
    }
  }

  private boolean answer(
      AnnotatedMethod method,
      Throwable thrown,
      HttpServletRequest request,
      HttpServletResponse response)
      throws IOException {
    if (thrown instanceof ControllerCall.Unwritten) {
      return false;
    }
    Throwable own =
        thrown instanceof ControllerCall.Carrier ? requireNonNull(thrown.getCause()) : thrown;
    if (transactions.afterFailure(own, () -> rendering.get().answer(own, request, response))) {
      return true;
    }
    // Spring Security's filter would answer a denial, but only a released attempt's gets that far.
    boolean denied =
        method.settings().value() == Effect.EXTERNAL
            && SignedIn.HAS_SECURITY
            && MethodSecurity.isDenial(own);
    if (denied) {
      rendering.get().withErrorPages(request, response).sendError(HttpServletResponse.SC_FORBIDDEN);
    }
    return denied;
  }
}
