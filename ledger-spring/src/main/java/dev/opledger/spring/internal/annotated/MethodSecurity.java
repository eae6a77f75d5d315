package dev.opledger.spring.internal.annotated;

import static java.util.Objects.requireNonNullElse;

import java.lang.reflect.Method;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.atomic.AtomicBoolean;
import org.aopalliance.aop.Advice;
import org.jspecify.annotations.Nullable;
import org.springframework.aop.framework.AopProxyUtils;
import org.springframework.beans.factory.ListableBeanFactory;
import org.springframework.core.OrderComparator;
import org.springframework.security.access.AccessDeniedException;
import org.springframework.security.authentication.AuthenticationTrustResolverImpl;
import org.springframework.security.authorization.method.AuthorizationAdvisor;
import org.springframework.security.core.Authentication;
import org.springframework.security.core.context.SecurityContextHolder;
import org.springframework.security.util.SimpleMethodInvocation;
import org.springframework.util.ReflectionUtils;

/**
 * Checks a method's own rules, such as {@code @PreAuthorize}, before the ledger, because a replay
 * never reaches the method. Use it only if {@link SignedIn#HAS_SECURITY}.
 */
public final class MethodSecurity {
  private final Method method;
  private final List<AuthorizationAdvisor> rules;

  public MethodSecurity(ListableBeanFactory beans, AnnotatedMethod annotated) {
    this.method = annotated.method();
    this.rules =
        beans.getBeansOfType(Advice.class).values().stream()
            .filter(AuthorizationAdvisor.class::isInstance)
            .map(AuthorizationAdvisor.class::cast)
            .filter(rule -> rule.getPointcut().getClassFilter().matches(annotated.type()))
            .filter(rule -> rule.getPointcut().getMethodMatcher().matches(method, annotated.type()))
            .sorted(OrderComparator.INSTANCE)
            .toList();
  }

  public static Optional<String> authenticatedName() {
    return Optional.ofNullable(SecurityContextHolder.getContext().getAuthentication())
        .filter(new AuthenticationTrustResolverImpl()::isAuthenticated)
        .map(Authentication::getName);
  }

  public static boolean isDenial(Throwable thrown) {
    return thrown instanceof AccessDeniedException;
  }

  /** Throws what a rule throws, for the server to turn into a status. */
  public void check(Object bean, @Nullable Object... arguments) {
    Object target = requireNonNullElse(AopProxyUtils.getSingletonTarget(bean), bean);
    rules.forEach(rule -> check(rule, target, arguments));
  }

  @SuppressWarnings("NullAway") // Spring does not say that an argument or a result may be null.
  private void check(AuthorizationAdvisor rule, Object target, @Nullable Object[] arguments) {
    AtomicBoolean allowed = new AtomicBoolean();
    try {
      rule.invoke(
          new SimpleMethodInvocation(target, method, arguments.clone()) {
            @Override
            public Object proceed() {
              allowed.set(true);
              return null;
            }
          });
    } catch (Throwable e) {
      ReflectionUtils.rethrowRuntimeException(e);
    }
    if (!allowed.get()) {
      throw new AccessDeniedException("Access Denied");
    }
  }
}
