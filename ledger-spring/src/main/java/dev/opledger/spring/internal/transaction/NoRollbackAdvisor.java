package dev.opledger.spring.internal.transaction;

import java.lang.reflect.Method;
import java.util.List;
import java.util.Objects;
import org.aopalliance.intercept.MethodInterceptor;
import org.aopalliance.intercept.MethodInvocation;
import org.jspecify.annotations.Nullable;
import org.springframework.aop.support.AopUtils;
import org.springframework.aop.support.StaticMethodMatcherPointcutAdvisor;
import org.springframework.core.Ordered;
import org.springframework.transaction.annotation.AnnotationTransactionAttributeSource;
import org.springframework.transaction.interceptor.NoRollbackRuleAttribute;
import org.springframework.transaction.interceptor.RollbackRuleAttribute;
import org.springframework.transaction.interceptor.RuleBasedTransactionAttribute;
import org.springframework.transaction.interceptor.TransactionAttributeSource;

/**
 * Tells an attempt of each exception that a {@code noRollbackFor} lets through, which the
 * transaction manager never sees. A checked exception that no such rule names does not count,
 * though Spring commits on it: few who throw one mean to keep half of their work.
 */
@SuppressWarnings("serial") // Spring's base class is serializable, but nothing serializes advisors.
public final class NoRollbackAdvisor extends StaticMethodMatcherPointcutAdvisor {
  private final TransactionAttributeSource attributes =
      new AnnotationTransactionAttributeSource(false);

  public NoRollbackAdvisor(RunningAttempts attempts) {
    setOrder(Ordered.LOWEST_PRECEDENCE - 1);
    setAdvice(
        (MethodInterceptor)
            call -> {
              try {
                return call.proceed();
              } catch (Throwable thrown) {
                RunningAttempts.Entry attempt = attempts.current();
                if (attempt != null
                    && attempt.participant().isInAttempt()
                    && tolerates(call, thrown)) {
                  attempt.state().tolerate(thrown);
                }
                throw thrown;
              }
            });
  }

  @Override
  public boolean matches(Method method, Class<?> type) {
    return !exemptions(attributeOf(method, type)).isEmpty();
  }

  private boolean tolerates(MethodInvocation call, Throwable thrown) {
    RuleBasedTransactionAttribute attribute =
        attributeOf(
            call.getMethod(), AopUtils.getTargetClass(Objects.requireNonNull(call.getThis())));
    return attribute != null
        && !attribute.rollbackOn(thrown)
        && exemptions(attribute).stream().anyMatch(rule -> rule.getDepth(thrown) >= 0);
  }

  /** Null unless the method's writes would be the attempt's. */
  private @Nullable RuleBasedTransactionAttribute attributeOf(Method method, Class<?> type) {
    return attributes.isCandidateClass(type)
            && attributes.getTransactionAttribute(method, type)
                instanceof RuleBasedTransactionAttribute attribute
            && Participant.joins(attribute)
            && !attribute.isReadOnly()
        ? attribute
        : null;
  }

  private static List<RollbackRuleAttribute> exemptions(
      @Nullable RuleBasedTransactionAttribute attribute) {
    return attribute == null
        ? List.of()
        : attribute.getRollbackRules().stream()
            .filter(NoRollbackRuleAttribute.class::isInstance)
            .toList();
  }
}
