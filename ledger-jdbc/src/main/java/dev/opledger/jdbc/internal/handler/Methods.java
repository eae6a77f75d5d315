package dev.opledger.jdbc.internal.handler;

import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import org.jspecify.annotations.Nullable;

/** Passes on the calls that a proxy has taken. */
final class Methods {
  private Methods() {}

  /** Throws what the method throws. */
  static @Nullable Object call(Method method, Object target, Object[] arguments) throws Throwable {
    try {
      return method.invoke(target, arguments);
    } catch (InvocationTargetException e) {
      throw e.getCause() == null ? e : e.getCause();
    }
  }
}
