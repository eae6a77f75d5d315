package dev.opledger.spring.internal.mvc;

import static java.util.Objects.requireNonNullElse;

import dev.opledger.Effect;
import dev.opledger.Ledger;
import dev.opledger.http.ExceptionMapper;
import dev.opledger.http.HttpCallerResolver;
import dev.opledger.http.IdempotencyFilter;
import dev.opledger.spring.Idempotent;
import dev.opledger.spring.internal.annotated.AnnotatedMethod;
import dev.opledger.spring.internal.annotated.MethodSecurity;
import dev.opledger.spring.internal.annotated.SignedIn;
import dev.opledger.spring.internal.transaction.SpringTransactions;
import jakarta.servlet.http.HttpServletRequest;
import java.lang.reflect.Method;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletionStage;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.core.KotlinDetector;
import org.springframework.core.ReactiveAdapterRegistry;
import org.springframework.core.ResolvableType;
import org.springframework.core.annotation.AnnotatedElementUtils;
import org.springframework.http.HttpEntity;
import org.springframework.web.bind.annotation.RequestMapping;
import org.springframework.web.bind.annotation.RequestMethod;
import org.springframework.web.context.request.async.DeferredResult;
import org.springframework.web.context.request.async.WebAsyncTask;
import org.springframework.web.servlet.mvc.method.annotation.ResponseBodyEmitter;
import org.springframework.web.servlet.mvc.method.annotation.StreamingResponseBody;

/** Makes the filter of each annotated method, or says what is wrong with that method. */
public final class ControllerFilters {
  private static final String ALL = "*";
  private static final Set<RequestMethod> SAFE =
      Set.of(RequestMethod.GET, RequestMethod.HEAD, RequestMethod.OPTIONS);
  private static final List<Class<?>> ASYNCHRONOUS =
      List.of(
          Callable.class,
          CompletionStage.class,
          DeferredResult.class,
          WebAsyncTask.class,
          ResponseBodyEmitter.class,
          StreamingResponseBody.class);

  private final ConfigurableListableBeanFactory beans;
  private final Ledger ledger;
  private final SpringTransactions transactions;
  private final @Nullable String service;
  private final @Nullable String caller;
  private final int maxRequestBytes;

  /** {@code caller} is the value of {@code opledger.caller}. */
  public ControllerFilters(
      ConfigurableListableBeanFactory beans,
      Ledger ledger,
      SpringTransactions transactions,
      @Nullable String service,
      @Nullable String caller,
      int maxRequestBytes) {
    this.beans = beans;
    this.ledger = ledger;
    this.transactions = transactions;
    this.service = service;
    this.caller = caller;
    this.maxRequestBytes = maxRequestBytes;
  }

  /** Throws {@link IllegalArgumentException} if the method cannot be protected. */
  IdempotencyFilter of(AnnotatedMethod method, ExceptionMapper exceptions) {
    Idempotent settings = method.settings();
    check(method);
    IdempotencyFilter.Builder filter =
        begin()
            .exceptionMapper(exceptions)
            .maxRequestBytes(maxRequestBytes)
            .name(ALL, method.toString())
            .notAppliedCodes(ALL, settings.notAppliedStatuses())
            .ignoreFields(ALL, settings.ignoreFields())
            .labelFields(ALL, settings.labelFields());
    if (settings.value() == Effect.TRANSACTIONAL) {
      filter.transactional(ALL);
    }
    if (settings.requireKey()) {
      filter.requireKey(ALL);
    }
    if (!settings.keyField().isEmpty()) {
      filter.keyField(ALL, settings.keyField());
    }
    method.timeout(beans).ifPresent(time -> filter.timeout(ALL, time));
    method.retention(beans).ifPresent(time -> filter.retention(ALL, time));
    return filter.build();
  }

  private IdempotencyFilter.Builder begin() {
    HttpCallerResolver callers = callers();
    try {
      return IdempotencyFilter.builder(ledger, requireNonNullElse(service, ""), callers);
    } catch (IllegalArgumentException e) {
      throw new IllegalArgumentException(
          "set opledger.service or spring.application.name, to which its keys belong: "
              + e.getMessage(),
          e);
    }
  }

  private HttpCallerResolver callers() {
    HttpCallerResolver security =
        SignedIn.HAS_SECURITY && beans.containsBean("springSecurityFilterChain")
            ? request -> MethodSecurity.authenticatedName()
            : null;
    HttpCallerResolver names =
        SignedIn.resolver(
            beans, HttpCallerResolver.class, caller, HttpCallerResolver::parse, security);
    return new HttpCallerResolver() {
      @Override
      public Optional<String> resolve(HttpServletRequest request) {
        return names.resolve(request);
      }

      @Override
      public Optional<String> scope(HttpServletRequest request) {
        return SignedIn.scope(names.scope(request), transactions);
      }
    };
  }

  private void check(AnnotatedMethod method) {
    List<RequestMethod> verbs =
        Stream.of(method.method(), method.type())
            .map(
                element ->
                    AnnotatedElementUtils.findMergedAnnotation(element, RequestMapping.class))
            .filter(Objects::nonNull)
            .flatMap(mapping -> Stream.of(mapping.method()))
            .toList();
    if (!verbs.isEmpty() && SAFE.containsAll(verbs)) {
      throw new IllegalArgumentException(
          "GET, HEAD and OPTIONS pass through, so it cannot be protected");
    } else if (method.settings().notAppliedCodes().length > 0) {
      throw new IllegalArgumentException("notAppliedCodes is for gRPC; use notAppliedStatuses");
    } else if (method.method().getReturnType() != void.class
        && Stream.of("PostAuthorize", "PostFilter")
            .anyMatch(name -> method.has("org.springframework.security.access.prepost." + name))) {
      throw new IllegalArgumentException(
          "a replay has no result for @PostAuthorize or @PostFilter to check; use @PreAuthorize");
    }
    if (method.settings().value() != Effect.TRANSACTIONAL) {
      return;
    }
    method.checkTransactional(beans, transactions);
    if (verbs.isEmpty() || verbs.stream().anyMatch(SAFE::contains)) {
      throw new IllegalArgumentException(
          "a GET would run it with no transaction; map it to POST, PUT, PATCH or DELETE alone");
    } else if (answersLater(method.method())) {
      throw new IllegalArgumentException(
          "it answers after it has returned, so that work would be outside the attempt's transaction");
    }
  }

  private static boolean answersLater(Method method) {
    ResolvableType declared = ResolvableType.forMethodReturnType(method);
    Class<?> type =
        (HttpEntity.class.isAssignableFrom(declared.toClass())
                ? declared.as(HttpEntity.class).getGeneric()
                : declared)
            .toClass();
    return ASYNCHRONOUS.stream().anyMatch(later -> later.isAssignableFrom(type))
        || ReactiveAdapterRegistry.getSharedInstance().getAdapter(type) != null
        || KotlinDetector.isSuspendingFunction(method);
  }
}
