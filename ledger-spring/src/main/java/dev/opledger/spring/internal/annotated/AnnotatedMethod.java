package dev.opledger.spring.internal.annotated;

import dev.opledger.spring.Idempotent;
import dev.opledger.spring.internal.Durations;
import dev.opledger.spring.internal.transaction.SpringTransactions;
import java.lang.reflect.AnnotatedElement;
import java.lang.reflect.Method;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import org.springframework.aop.framework.Advised;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.core.MethodIntrospector;
import org.springframework.core.annotation.AnnotatedElementUtils;
import org.springframework.core.annotation.AnnotationUtils;
import org.springframework.core.annotation.MergedAnnotations;
import org.springframework.core.annotation.MergedAnnotations.SearchStrategy;
import org.springframework.scheduling.annotation.Async;
import org.springframework.transaction.annotation.AnnotationTransactionAttributeSource;
import org.springframework.transaction.interceptor.TransactionAttribute;
import org.springframework.util.ClassUtils;

/** A Java method that carries {@link Idempotent}, and the class of the bean that has it. */
public record AnnotatedMethod(Class<?> type, Method method, Idempotent settings) {
  public static List<AnnotatedMethod> in(Class<?> beanType) {
    Class<?> type = ClassUtils.getUserClass(beanType);
    if (!AnnotationUtils.isCandidateClass(type, Idempotent.class)) {
      return List.of();
    }
    MethodIntrospector.MetadataLookup<Idempotent> lookup =
        method -> AnnotatedElementUtils.findMergedAnnotation(method, Idempotent.class);
    return MethodIntrospector.selectMethods(type, lookup).entrySet().stream()
        .map(found -> new AnnotatedMethod(type, found.getKey(), found.getValue()))
        .toList();
  }

  /** Those of every bean. It makes none. */
  public static List<AnnotatedMethod> all(ConfigurableListableBeanFactory beans) {
    List<AnnotatedMethod> all = new ArrayList<>();
    for (String name : beans.getBeanNamesForType(Object.class, true, false)) {
      Class<?> type =
          beans.containsSingleton(name) && beans.getSingleton(name) instanceof Advised proxy
              ? proxy.getTargetClass()
              : beans.getType(name, false);
      all.addAll(type == null ? List.of() : in(type));
    }
    return all;
  }

  /** Whether it has {@code @PostMapping} or its like. */
  public boolean isWebHandler() {
    return has("org.springframework.web.bind.annotation.RequestMapping", method);
  }

  /** Whether it or its class has an annotation that may not be on the class path. */
  public boolean has(String annotation) {
    return has(annotation, method) || has(annotation, type);
  }

  private static boolean has(String annotation, AnnotatedElement element) {
    return MergedAnnotations.from(element, SearchStrategy.TYPE_HIERARCHY).isPresent(annotation);
  }

  /** Throws {@link IllegalArgumentException} if its writes could not commit with its outcome. */
  public void checkTransactional(
      ConfigurableListableBeanFactory beans, SpringTransactions transactions) {
    if (has(Async.class.getName())) {
      throw new IllegalArgumentException(
          "@Async would move its writes out of the attempt's transaction");
    }
    AnnotationTransactionAttributeSource attributes =
        new AnnotationTransactionAttributeSource(false);
    attributes.setEmbeddedValueResolver(beans::resolveEmbeddedValue);
    TransactionAttribute attribute = attributes.getTransactionAttribute(method, type);
    if (attribute != null) {
      transactions.check(attribute);
    }
  }

  public Optional<Duration> timeout(ConfigurableListableBeanFactory beans) {
    return duration(beans, "timeout", settings.timeout());
  }

  public Optional<Duration> retention(ConfigurableListableBeanFactory beans) {
    return duration(beans, "retention", settings.retention());
  }

  private static Optional<Duration> duration(
      ConfigurableListableBeanFactory beans, String setting, String text) {
    return text.isEmpty()
        ? Optional.empty()
        : Optional.of(Durations.parse(setting, String.valueOf(beans.resolveEmbeddedValue(text))));
  }

  public IllegalStateException mistake(String what) {
    return new IllegalStateException("@Idempotent on " + this + ": " + what + ".");
  }

  @Override
  public String toString() {
    return type.getName() + "." + method.getName();
  }
}
