package dev.opledger.spring.internal.mvc;

import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import org.springframework.beans.DirectFieldAccessor;
import org.springframework.context.ApplicationContext;
import org.springframework.web.context.request.RequestAttributes;
import org.springframework.web.context.request.RequestContextHolder;
import org.springframework.web.context.request.ServletRequestAttributes;
import org.springframework.web.servlet.DispatcherServlet;

/**
 * Makes the ledger's request and response those that a bean gets by injection, until it is closed.
 */
final class CurrentRequest extends ServletRequestAttributes implements AutoCloseable {
  private final RequestAttributes outer = RequestContextHolder.currentRequestAttributes();
  private final boolean inheritable;

  CurrentRequest(HttpServletRequest request, HttpServletResponse response, boolean inheritable) {
    super(request, response);
    this.inheritable = inheritable;
    RequestContextHolder.setRequestAttributes(this, inheritable);
  }

  /** Whether the application has new threads inherit their request. The setting has no getter. */
  static boolean isInheritable(ApplicationContext context) {
    return context.getBeansOfType(DispatcherServlet.class).values().stream()
        .map(
            dispatcher ->
                new DirectFieldAccessor(dispatcher).getPropertyValue("threadContextInheritable"))
        .anyMatch(Boolean.TRUE::equals);
  }

  /** A request's beans live until the whole request has ended. */
  @Override
  public void registerDestructionCallback(String name, Runnable callback, int scope) {
    outer.registerDestructionCallback(name, callback, scope);
  }

  @Override
  public void close() {
    RequestContextHolder.setRequestAttributes(outer, inheritable);
    requestCompleted();
  }
}
