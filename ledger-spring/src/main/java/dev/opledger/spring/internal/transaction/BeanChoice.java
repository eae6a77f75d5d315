package dev.opledger.spring.internal.transaction;

import java.util.List;
import org.jspecify.annotations.Nullable;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.beans.factory.support.AbstractBeanDefinition;

/** Picks the one bean of a type that the ledger works with, and makes none. */
final class BeanChoice {
  private BeanChoice() {}

  /** The name that {@code property} gives, else the only bean's, else the primary one's. */
  static String of(
      ConfigurableListableBeanFactory beans,
      Class<?> type,
      String property,
      @Nullable String chosen) {
    List<String> all = List.of(beans.getBeanNamesForType(type, true, false));
    List<String> candidates =
        all.stream()
            .filter(name -> chosen == null ? isCandidate(beans, name) : name.equals(chosen))
            .toList();
    List<String> best =
        candidates.size() == 1
            ? candidates
            : candidates.stream().filter(name -> isPrimary(beans, name)).toList();
    if (best.size() != 1) {
      throw new IllegalStateException(
          all.isEmpty()
              ? "opledger needs a %s bean, and the application has none."
                  .formatted(type.getSimpleName())
              : "opledger needs one %s. Set %s to one of %s."
                  .formatted(type.getSimpleName(), property, all));
    }
    return best.get(0);
  }

  /** {@code seen} is the chosen bean as a post-processor got it, or null if none did. */
  static <T> T requireSeen(@Nullable T seen, String kind, String name) {
    if (seen == null) {
      throw new IllegalStateException(
          "The %s '%s' was made before opledger could join its transactions. Let Spring make it, and do not inject it into a BeanPostProcessor."
              .formatted(kind, name));
    }
    return seen;
  }

  private static boolean isCandidate(ConfigurableListableBeanFactory beans, String name) {
    return !beans.containsBeanDefinition(name)
        || !(beans.getBeanDefinition(name) instanceof AbstractBeanDefinition definition)
        || (definition.isAutowireCandidate() && definition.isDefaultCandidate());
  }

  private static boolean isPrimary(ConfigurableListableBeanFactory beans, String name) {
    return beans.containsBeanDefinition(name) && beans.getBeanDefinition(name).isPrimary();
  }
}
