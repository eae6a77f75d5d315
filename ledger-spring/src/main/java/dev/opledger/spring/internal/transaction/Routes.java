package dev.opledger.spring.internal.transaction;

import java.lang.reflect.Method;
import java.util.Objects;
import javax.sql.DataSource;
import org.jspecify.annotations.Nullable;
import org.springframework.jdbc.datasource.DelegatingDataSource;
import org.springframework.jdbc.datasource.lookup.AbstractRoutingDataSource;
import org.springframework.util.ReflectionUtils;

/** Looks through Spring's routing and delegating data sources, and takes no connection. */
public final class Routes {
  /** It is meant for subclasses, and nothing public gives the same answer. */
  private static final Method DETERMINE_TARGET =
      Objects.requireNonNull(
          ReflectionUtils.findMethod(AbstractRoutingDataSource.class, "determineTargetDataSource"));

  static {
    ReflectionUtils.makeAccessible(DETERMINE_TARGET);
  }

  private Routes() {}

  /** Where this thread's next connection would come from, or null if it would get none. */
  public static @Nullable DataSource current(@Nullable DataSource source) {
    if (source instanceof DelegatingDataSource delegating) {
      return current(delegating.getTargetDataSource());
    }
    if (source instanceof AbstractRoutingDataSource routing) {
      try {
        return current((DataSource) ReflectionUtils.invokeMethod(DETERMINE_TARGET, routing));
      } catch (RuntimeException noRoute) {
        return null;
      }
    }
    return source;
  }
}
