package dev.opledger.http.internal.servlet;

import static java.util.Objects.requireNonNullElse;

import dev.opledger.http.internal.wire.HeaderMap;
import dev.opledger.http.internal.wire.RequestHead;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletRequestWrapper;
import java.util.Collections;
import java.util.Enumeration;
import org.jspecify.annotations.Nullable;

/** A request less the headers that only the ledger may send, and with those that it has added. */
class HeadRequest extends HttpServletRequestWrapper {
  final RequestHead head;

  HeadRequest(HttpServletRequest request, RequestHead head) {
    super(request);
    this.head = head;
  }

  static RequestHead headOf(HttpServletRequest request) {
    HeaderMap headers = new HeaderMap();
    for (String name : Collections.list(request.getHeaderNames())) {
      // Jetty lists a name once for each letter case in which it was sent.
      if (!HeaderMap.isLedgers(name) && headers.get(name) == null) {
        request.getHeaders(name).asIterator().forEachRemaining(value -> headers.add(name, value));
      }
    }
    String query = requireNonNullElse(request.getQueryString(), "");
    return new RequestHead(
        request.getMethod(), request.getServerName(), request.getRequestURI(), query, headers);
  }

  /** For a request that passes through. */
  static HttpServletRequest withoutLedgerHeaders(HttpServletRequest request) {
    return Collections.list(request.getHeaderNames()).stream().anyMatch(HeaderMap::isLedgers)
        ? new HeadRequest(request, headOf(request))
        : request;
  }

  @Override
  public @Nullable String getHeader(String name) {
    return head.headers().get(name);
  }

  @Override
  public Enumeration<String> getHeaders(String name) {
    return Collections.enumeration(head.headers().all(name));
  }

  @Override
  public Enumeration<String> getHeaderNames() {
    return Collections.enumeration(head.headers().names());
  }
}
