package dev.opledger.spring.internal.mvc;

import jakarta.servlet.DispatcherType;
import jakarta.servlet.RequestDispatcher;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletRequestWrapper;
import java.util.Collections;
import java.util.Enumeration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/**
 * A request as the container would dispatch it to an error page. It leaves the real one as it is.
 */
final class ErrorPageRequest extends HttpServletRequestWrapper {
  /** What Spring has worked out for the real request's own handler. */
  private static final Pattern NOT_INHERITED =
      Pattern.compile(
          "HandlerMapping|WebAsyncManager|ServerHttpObservationFilter|PathUtils|UrlPathHelper");

  private final String path;
  private final Map<String, Object> attributes = new HashMap<>();

  ErrorPageRequest(HttpServletRequest failed, String path, int status, String message) {
    super(failed);
    this.path = path;
    for (String name : Collections.list(failed.getAttributeNames())) {
      if (!NOT_INHERITED.matcher(name).find()) {
        attributes.put(name, failed.getAttribute(name));
      }
    }
    attributes.put(RequestDispatcher.ERROR_STATUS_CODE, status);
    attributes.put(RequestDispatcher.ERROR_MESSAGE, message);
    attributes.put(RequestDispatcher.ERROR_REQUEST_URI, failed.getRequestURI());
  }

  @Override
  public DispatcherType getDispatcherType() {
    return DispatcherType.ERROR;
  }

  @Override
  public String getMethod() {
    return "GET";
  }

  @Override
  public String getRequestURI() {
    return getContextPath() + path;
  }

  @Override
  public @Nullable Object getAttribute(String name) {
    return attributes.get(name);
  }

  @Override
  public Enumeration<String> getAttributeNames() {
    return Collections.enumeration(List.copyOf(attributes.keySet()));
  }

  @Override
  public void setAttribute(String name, @Nullable Object value) {
    attributes.compute(name, (same, earlier) -> value);
  }

  @Override
  public void removeAttribute(String name) {
    attributes.remove(name);
  }
}
