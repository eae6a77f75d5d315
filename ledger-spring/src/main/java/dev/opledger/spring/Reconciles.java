package dev.opledger.spring;

import java.lang.annotation.Documented;
import java.lang.annotation.ElementType;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;

/**
 * Says whose unknowns a {@link dev.opledger.Reconciler} bean settles. Put it on the bean's class or
 * on its {@code @Bean} method.
 */
@Documented
@Retention(RetentionPolicy.RUNTIME)
@Target({ElementType.TYPE, ElementType.METHOD})
public @interface Reconciles {
  /**
   * Methods such as {@code pkg.Service/Method}, or steps such as {@code pkg.Service/Method#name}.
   * All of a service's HTTP requests have the method {@code NAME/http}.
   */
  String[] value();
}
