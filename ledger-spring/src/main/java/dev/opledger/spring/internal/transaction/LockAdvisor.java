package dev.opledger.spring.internal.transaction;

import java.lang.reflect.Method;
import java.lang.reflect.Proxy;
import org.aopalliance.intercept.MethodInterceptor;
import org.springframework.aop.support.StaticMethodMatcherPointcutAdvisor;
import org.springframework.core.annotation.MergedAnnotations;
import org.springframework.core.annotation.MergedAnnotations.SearchStrategy;

/**
 * Begins the attempt's transaction before a repository method that takes a lock. Spring Data marks
 * its finders as read-only, but a lock is of use only in the transaction that writes. It then reads
 * again what was loaded before the lock.
 */
@SuppressWarnings("serial") // Spring's base class is serializable, but nothing serializes advisors.
public final class LockAdvisor extends StaticMethodMatcherPointcutAdvisor {
  private static final String LOCK = "org.springframework.data.jpa.repository.Lock";

  public LockAdvisor(RunningAttempts attempts) {
    // A repository is a proxy of the application's interface.
    setClassFilter(Proxy::isProxyClass);
    setAdvice(
        (MethodInterceptor)
            call -> {
              RunningAttempts.Entry attempt = attempts.current();
              if (attempt == null || !attempt.thread().equals(Thread.currentThread())) {
                return call.proceed();
              }
              attempt.handler().beginIfWaiting();
              Object found = call.proceed();
              attempt.handler().reloadLockedEntities();
              return found;
            });
  }

  @Override
  public boolean matches(Method method, Class<?> type) {
    return MergedAnnotations.from(method, SearchStrategy.TYPE_HIERARCHY).isPresent(LOCK);
  }
}
