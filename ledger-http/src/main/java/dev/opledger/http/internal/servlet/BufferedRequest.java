package dev.opledger.http.internal.servlet;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.Objects.requireNonNull;
import static java.util.Objects.requireNonNullElse;

import dev.opledger.http.internal.digest.Forms;
import dev.opledger.http.internal.wire.RequestHead;
import jakarta.servlet.ReadListener;
import jakarta.servlet.ServletException;
import jakarta.servlet.ServletInputStream;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.Part;
import java.io.BufferedReader;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.UnsupportedEncodingException;
import java.nio.charset.Charset;
import java.util.Collection;
import java.util.Collections;
import java.util.Enumeration;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * A request whose body has been read, as its handler would have seen it unread. Its headers are
 * those of its {@link RequestHead}.
 */
class BufferedRequest extends HeadRequest {
  private final byte @Nullable [] body;

  private @Nullable String encoding;
  private @Nullable Body stream;
  private @Nullable BufferedReader reader;
  private @Nullable Map<String, List<String>> form;
  private volatile @Nullable Exception malformed;

  /** {@code body} is null if the container has it, as parameters or parts. */
  BufferedRequest(HttpServletRequest request, RequestHead head, byte @Nullable [] body) {
    super(request, head);
    this.body = body;
  }

  /** A container ignores this once its stream has been taken. */
  @Override
  public void setCharacterEncoding(String name) throws UnsupportedEncodingException {
    super.setCharacterEncoding(name);
    if (reader == null) {
      encoding = name;
    }
  }

  @Override
  public void setCharacterEncoding(Charset charset) {
    encoding = charset.name();
  }

  @Override
  public @Nullable String getCharacterEncoding() {
    return encoding == null ? super.getCharacterEncoding() : encoding;
  }

  @Override
  public ServletInputStream getInputStream() throws IOException {
    if (body == null) {
      return super.getInputStream();
    }
    if (stream == null) {
      stream = new Body(body);
    }
    return stream;
  }

  @Override
  public BufferedReader getReader() throws IOException {
    if (reader == null) {
      String name = requireNonNullElse(getCharacterEncoding(), ISO_8859_1.name());
      reader = new BufferedReader(new InputStreamReader(getInputStream(), name));
    }
    return reader;
  }

  /** The container has those of the query, which a dispatch can change. */
  @Override
  public Map<String, String[]> getParameterMap() {
    Map<String, String[]> all = new LinkedHashMap<>(parse(super::getParameterMap));
    parse(this::form)
        .keySet()
        .forEach(name -> all.put(name, requireNonNull(getParameterValues(name))));
    return Collections.unmodifiableMap(all);
  }

  @Override
  public String @Nullable [] getParameterValues(String name) {
    String[] inQuery = parse(() -> super.getParameterValues(name));
    List<String> inForm = parse(this::form).getOrDefault(name, List.of());
    return inForm.isEmpty()
        ? inQuery
        : Stream.concat(Stream.of(requireNonNullElse(inQuery, new String[0])), inForm.stream())
            .toArray(String[]::new);
  }

  @Override
  public @Nullable String getParameter(String name) {
    String[] values = getParameterValues(name);
    return values == null ? null : values[0];
  }

  @Override
  public Enumeration<String> getParameterNames() {
    return Collections.enumeration(getParameterMap().keySet());
  }

  @Override
  public Collection<Part> getParts() throws IOException, ServletException {
    try {
      return super.getParts();
    } catch (IOException | ServletException | RuntimeException e) {
      malformed = e;
      throw e;
    }
  }

  @Override
  public @Nullable Part getPart(String name) throws IOException, ServletException {
    var unused = getParts();
    return super.getPart(name);
  }

  /**
   * Whether an exception comes from parameters or parts that the request has in no readable form.
   */
  boolean isMalformedBy(Throwable thrown) {
    // Causes can form a cycle.
    return Stream.iterate(thrown, Objects::nonNull, Throwable::getCause)
        .limit(16)
        .anyMatch(cause -> cause.equals(malformed));
  }

  private <T extends @Nullable Object> T parse(Supplier<T> parameters) {
    try {
      return parameters.get();
    } catch (RuntimeException e) {
      malformed = e;
      throw e;
    }
  }

  private Map<String, List<String>> form() {
    if (form == null) {
      boolean parsed = head.verb().equals("POST") || (isOnJetty(this) && head.verb().equals("PUT"));
      form =
          body != null && stream == null && parsed && head.isForm()
              ? Forms.parse(new String(body, formCharset(this)), formCharset(this))
              : Map.of();
    }
    return form;
  }

  static Charset formCharset(HttpServletRequest request) {
    String name = request.getCharacterEncoding();
    return name != null ? Charset.forName(name) : isOnJetty(request) ? UTF_8 : ISO_8859_1;
  }

  /** Jetty also parses the form of a PUT, and takes UTF-8 where the standard says ISO-8859-1. */
  static boolean isOnJetty(HttpServletRequest request) {
    return request.getServletContext().getServerInfo().startsWith("jetty");
  }

  private final class Body extends ServletInputStream {
    private final ByteArrayInputStream bytes;

    Body(byte[] whole) {
      this.bytes = new ByteArrayInputStream(whole);
    }

    @Override
    public int read() {
      return bytes.read();
    }

    @Override
    public int read(byte[] into, int offset, int length) {
      return bytes.read(into, offset, length);
    }

    @Override
    public int available() {
      return bytes.available();
    }

    @Override
    public boolean isFinished() {
      return bytes.available() == 0;
    }

    @Override
    public boolean isReady() {
      return true;
    }

    @Override
    public void setReadListener(ReadListener listener) {
      afterDispatch(
          () -> {
            try {
              if (!isFinished()) {
                listener.onDataAvailable();
              }
              if (isFinished()) {
                listener.onAllDataRead();
              }
            } catch (IOException | RuntimeException e) {
              listener.onError(e);
            }
          });
    }
  }

  /** Runs a callback of non-blocking input or output. */
  void afterDispatch(Runnable callback) {
    getAsyncContext().start(callback);
  }
}
