package dev.opledger.http.internal.servlet;

import static java.util.Objects.requireNonNull;
import static java.util.Objects.requireNonNullElse;

import dev.opledger.http.internal.wire.HeaderMap;
import dev.opledger.http.internal.wire.Reply;
import jakarta.servlet.http.Cookie;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import java.util.List;
import java.util.function.UnaryOperator;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/**
 * The container's response. Until it is sent it works out the handler's content type and encoding,
 * whose rules differ between containers. After that the container gives it to another request, so a
 * handler that is still running must not reach it. Thread-safe.
 */
final class ClientResponse {
  private static final Pattern CHARSET = Pattern.compile("(?i);\\s*charset=\"?([^\\s;\"]+)");

  final HttpServletResponse real;

  /** Those that the filters before the ledger have set. They set them again for a replay. */
  private final HeaderMap earlier;

  private int expectedStatus;
  private boolean gone;
  private boolean hasContent;
  private boolean hasWriter;
  private @Nullable String contentType;
  private String encoding;

  ClientResponse(HttpServletResponse real) {
    this.real = real;
    this.expectedStatus = real.getStatus();
    this.earlier = headersOf(real);
    this.contentType = real.getContentType();
    this.encoding = real.getCharacterEncoding();
  }

  HeaderMap earlierHeaders() {
    return earlier.copy();
  }

  HeaderMap withoutEarlier(HeaderMap all) {
    HeaderMap own = new HeaderMap();
    all.forEach(
        (name, value) -> {
          boolean isEarlier =
              name.equalsIgnoreCase(HeaderMap.SET_COOKIE)
                  ? earlier.all(name).contains(value)
                  : earlier.all(name).equals(all.all(name));
          if (!isEarlier) {
            own.add(name, value);
          }
        });
    return own;
  }

  synchronized @Nullable String contentType() {
    return contentType;
  }

  synchronized String encoding() {
    return encoding;
  }

  synchronized void setContentType(@Nullable String type) {
    contentType = type;
    if (!gone) {
      real.setContentType(type);
      follow();
    } else if (type != null) {
      Matcher charset = CHARSET.matcher(type);
      encoding = charset.find() ? charset.group(1) : encoding;
    }
  }

  synchronized void setEncoding(@Nullable String name) {
    encoding = requireNonNullElse(name, encoding);
    if (!gone) {
      real.setCharacterEncoding(name);
      follow();
    }
  }

  /** The handler has asked for a writer. */
  synchronized void fixEncoding() throws IOException {
    if (!gone) {
      var unused = real.getWriter();
      hasWriter = true;
      follow();
    }
  }

  synchronized String encode(String url, UnaryOperator<String> container) {
    return gone ? url : container.apply(url);
  }

  private void follow() {
    hasContent = true;
    contentType = real.getContentType();
    encoding = real.getCharacterEncoding();
  }

  /** Only a reset takes a writer back. It takes the headers too, such as a new session's cookie. */
  synchronized void resetContent() {
    contentType = null;
    if (!gone && hasContent) {
      HeaderMap kept = headersOf(real);
      real.reset();
      real.setStatus(expectedStatus);
      put(kept, /* addCookies= */ false);
      follow();
      hasContent = false;
      hasWriter = false;
    }
  }

  /** If the container ends an asynchronous request by itself, that must not look like a success. */
  synchronized void failUnlessSent() {
    expectedStatus = HttpServletResponse.SC_INTERNAL_SERVER_ERROR;
    real.setStatus(expectedStatus);
  }

  /** Whether the handler has found the real response, so that the held one is not its answer. */
  synchronized boolean wasUsedDirectly() {
    return !gone && (real.isCommitted() || real.getStatus() != expectedStatus);
  }

  /** The container has ended the request by itself. */
  synchronized void abandon() {
    gone = true;
  }

  /** Does nothing if the request has ended. */
  void send(Reply reply, List<Cookie> cookies) throws IOException {
    if (prepare(reply, cookies)) {
      write(reply);
    }
  }

  /** Sets all but the body. False if the request has ended. */
  synchronized boolean prepare(Reply reply, List<Cookie> cookies) {
    if (gone) {
      return false;
    }
    // A reset is slow, and has nothing to take back if the handler set only the reply's own type.
    String type = reply.headers().get(HeaderMap.CONTENT_TYPE);
    if (hasWriter || type == null || !type.equals(contentType)) {
      resetContent();
    }
    gone = true;
    put(reply.headers(), /* addCookies= */ true);
    cookies.forEach(real::addCookie);
    real.setStatus(reply.status());
    return true;
  }

  private void write(Reply reply) throws IOException {
    String errorPage = reply.errorPage();
    byte[] body = requireNonNull(reply.body());
    if (errorPage != null && errorPage.isEmpty()) {
      real.sendError(reply.status());
    } else if (errorPage != null) {
      real.sendError(reply.status(), errorPage);
    } else if (body.length > 0) {
      real.setContentLength(body.length);
      real.getOutputStream().write(body);
    }
  }

  private void put(HeaderMap headers, boolean addCookies) {
    for (String name : headers.names()) {
      boolean replaces = !(addCookies && name.equalsIgnoreCase(HeaderMap.SET_COOKIE));
      for (String value : headers.all(name)) {
        if (replaces) {
          real.setHeader(name, value);
        } else {
          real.addHeader(name, value);
        }
        replaces = false;
      }
    }
  }

  private static HeaderMap headersOf(HttpServletResponse response) {
    HeaderMap headers = new HeaderMap();
    for (String name : response.getHeaderNames()) {
      if (headers.get(name) == null && !name.equalsIgnoreCase(HeaderMap.CONTENT_TYPE)) {
        response.getHeaders(name).forEach(value -> headers.add(name, value));
      }
    }
    return headers;
  }
}
