package dev.opledger.spring.internal.mvc;

import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import org.springframework.web.context.request.RequestAttributes;
import org.springframework.web.context.request.RequestContextHolder;
import org.springframework.web.context.request.ServletRequestAttributes;

/**
 * Makes the ledger's request and response those that a bean gets by injection, until it is closed.
 */
final class CurrentRequest extends ServletRequestAttributes implements AutoCloseable {
  private final RequestAttributes outer = RequestContextHolder.currentRequestAttributes();

  CurrentRequest(HttpServletRequest request, HttpServletResponse response) {
    super(request, response);
    RequestContextHolder.setRequestAttributes(this);
  }

  /** A request's beans live until the whole request has ended. */
  @Override
  public void registerDestructionCallback(String name, Runnable callback, int scope) {
    outer.registerDestructionCallback(name, callback, scope);
  }

  @Override
  public void close() {
    RequestContextHolder.setRequestAttributes(outer);
    requestCompleted();
  }
}
