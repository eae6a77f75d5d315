package dev.opledger.spring.internal.transaction;

import java.util.stream.Stream;
import org.aopalliance.intercept.MethodInterceptor;
import org.aopalliance.intercept.MethodInvocation;
import org.jspecify.annotations.Nullable;
import org.springframework.aop.framework.ProxyFactory;
import org.springframework.aop.support.AopUtils;
import org.springframework.beans.factory.ObjectFactory;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.beans.factory.config.SmartInstantiationAwareBeanPostProcessor;
import org.springframework.transaction.PlatformTransactionManager;
import org.springframework.transaction.interceptor.TransactionAspectSupport;
import org.springframework.transaction.support.AbstractPlatformTransactionManager;
import org.springframework.transaction.support.TransactionTemplate;
import org.springframework.util.ClassUtils;

/**
 * Stands before the application's transaction manager, so that a running attempt learns of each
 * transaction that its handler asks for. Spring tells no listener of one that joins another.
 * Thread-safe.
 *
 * <p>The manager's methods are final, so the proxy has its interfaces but not its class. A bean
 * that asks for the class gets the manager itself, whose transactions join an attempt unseen.
 */
public final class TransactionManagerRouter implements SmartInstantiationAwareBeanPostProcessor {
  private final ConfigurableListableBeanFactory beans;
  private final RunningAttempts attempts;
  private final String beanName;
  private volatile @Nullable PlatformTransactionManager manager;

  /** {@code chosen} is the manager's bean name, or null if the application has only one. */
  public TransactionManagerRouter(
      ConfigurableListableBeanFactory beans, RunningAttempts attempts, @Nullable String chosen) {
    this.beans = beans;
    this.attempts = attempts;
    this.beanName =
        BeanChoice.of(
            beans, PlatformTransactionManager.class, "opledger.transaction-manager", chosen);
    // Not for their common base: Spring Boot asks for a JTA manager on its way to making this one.
    for (Class<?> type = beans.getType(beanName, false);
        type != null
            && !type.isInterface()
            && AbstractPlatformTransactionManager.class.isAssignableFrom(type.getSuperclass());
        type = type.getSuperclass()) {
      Class<?> asked = type;
      beans.registerResolvableDependency(type, (ObjectFactory<?>) () -> onlyManagerOf(asked));
    }
  }

  @Override
  public @Nullable Class<?> predictBeanType(Class<?> type, String name) {
    return AbstractPlatformTransactionManager.class.isAssignableFrom(type) && name.equals(beanName)
        ? ClassUtils.createCompositeInterface(
            ClassUtils.getAllInterfacesForClass(type), beans.getBeanClassLoader())
        : null;
  }

  @Override
  public Object postProcessAfterInitialization(Object bean, String name) {
    if (bean instanceof TransactionTemplate template && isBare(template.getTransactionManager())) {
      template.setTransactionManager(proxy());
    } else if (bean instanceof TransactionAspectSupport aspect
        && isBare(aspect.getTransactionManager())) {
      aspect.setTransactionManager(proxy());
    }
    if (!(bean instanceof PlatformTransactionManager made) || !name.equals(beanName)) {
      return bean;
    }
    manager = made;
    if (made instanceof AbstractPlatformTransactionManager
        && !hasRival(AbstractPlatformTransactionManager.class)) {
      beans.registerResolvableDependency(AbstractPlatformTransactionManager.class, made);
    }
    ProxyFactory factory = new ProxyFactory(bean);
    factory.addAdvice((MethodInterceptor) this::route);
    return factory.getProxy(beans.getBeanClassLoader());
  }

  String beanName() {
    return beanName;
  }

  /** The transaction manager as the application made it. */
  PlatformTransactionManager manager() {
    Object unused = proxy();
    return BeanChoice.requireSeen(manager, "transaction manager", beanName);
  }

  /** Spring does not say which qualifier the bean that asks for this class has. */
  private PlatformTransactionManager onlyManagerOf(Class<?> type) {
    if (hasRival(type)) {
      throw new IllegalStateException(
          "A bean asks for a %s by its class, and there are several. opledger stands before '%s', so ask for a PlatformTransactionManager, with the same qualifier."
              .formatted(type.getSimpleName(), beanName));
    }
    return manager();
  }

  private boolean hasRival(Class<?> type) {
    return Stream.of(beans.getBeanNamesForType(type, true, false))
        .anyMatch(name -> !name.equals(beanName));
  }

  private boolean isBare(@Nullable Object candidate) {
    return candidate != null && candidate == manager;
  }

  private PlatformTransactionManager proxy() {
    return beans.getBean(beanName, PlatformTransactionManager.class);
  }

  private @Nullable Object route(MethodInvocation call) throws Throwable {
    RunningAttempts.Entry attempt = attempts.current();
    return attempt != null
            && call.getMethod().getDeclaringClass() == PlatformTransactionManager.class
        ? AopUtils.invokeJoinpointUsingReflection(
            attempt.participant(), call.getMethod(), call.getArguments())
        : call.proceed();
  }
}
