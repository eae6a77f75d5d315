package dev.opledger.http.internal.servlet;

import static java.util.Objects.requireNonNullElse;

import dev.opledger.http.internal.wire.HeaderMap;
import dev.opledger.http.internal.wire.Reply;
import jakarta.servlet.ServletOutputStream;
import jakarta.servlet.ServletResponse;
import jakarta.servlet.WriteListener;
import jakarta.servlet.http.Cookie;
import jakarta.servlet.http.HttpServletResponse;
import jakarta.servlet.http.HttpServletResponseWrapper;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.OutputStreamWriter;
import java.io.PrintWriter;
import java.io.UnsupportedEncodingException;
import java.io.Writer;
import java.time.Instant;
import java.time.ZoneOffset;
import java.time.format.DateTimeFormatter;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.Locale;
import java.util.function.BooleanSupplier;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * The response that a handler writes, of which nothing reaches the client. It behaves as a
 * container's does, so headers that are set after a flush are lost. Thread-safe.
 */
final class HeldResponse implements HttpServletResponse {
  private static final DateTimeFormatter HTTP_DATE =
      DateTimeFormatter.ofPattern("EEE, dd MMM yyyy HH:mm:ss 'GMT'", Locale.US)
          .withZone(ZoneOffset.UTC);

  private final ClientResponse client;
  private final Consumer<Runnable> afterDispatch;
  private final Output output = new Output();
  private final List<Cookie> cookies = new ArrayList<>();
  private final ByteArrayOutputStream body = new ByteArrayOutputStream();

  private HeaderMap headers;
  private int status = SC_OK;
  private int bufferSize;
  private Locale locale;
  private boolean committed;
  private boolean closed;
  private boolean bodyDropped;
  private @Nullable String errorPage;
  private @Nullable PrintWriter writer;

  HeldResponse(ClientResponse client, Consumer<Runnable> afterDispatch) {
    this.client = client;
    this.afterDispatch = afterDispatch;
    this.headers = client.earlierHeaders();
    this.bufferSize = client.real.getBufferSize();
    this.locale = client.real.getLocale();
  }

  /**
   * This as a wrapper, which is what a container takes. {@code showsReal} says what is behind it.
   */
  HttpServletResponse wrapped(BooleanSupplier showsReal) {
    return new HttpServletResponseWrapper(this) {
      @Override
      public ServletResponse getResponse() {
        return showsReal.getAsBoolean() ? client.real : super.getResponse();
      }
    };
  }

  /** What the handler has written, with the headers that it has set. */
  synchronized Reply toReply() {
    HeaderMap own = client.withoutEarlier(headers);
    own.remove(HeaderMap.CONTENT_LENGTH);
    if (errorPage != null) {
      own.remove(HeaderMap.CONTENT_TYPE);
    }
    return new Reply(status, own, bodyDropped ? null : body.toByteArray(), errorPage);
  }

  /** Whether it has the status and the body with which it began. */
  synchronized boolean isBlank() {
    return status == SC_OK && body.size() == 0 && !bodyDropped;
  }

  synchronized void dropBody() {
    bodyDropped = true;
  }

  synchronized List<Cookie> cookies() {
    return List.copyOf(cookies);
  }

  /** Makes room for the answer to an exception. The headers of an answer that was begun go too. */
  synchronized void startOver() {
    HeaderMap kept = committed ? client.earlierHeaders() : headers;
    List<Cookie> keptCookies = committed ? List.of() : cookies();
    committed = false;
    closed = false;
    bodyDropped = false;
    errorPage = null;
    reset();
    kept.remove(HeaderMap.CONTENT_TYPE);
    headers = kept;
    cookies.addAll(keptCookies);
  }

  @Override
  public synchronized void reset() {
    resetBuffer();
    status = SC_OK;
    headers = new HeaderMap();
    cookies.clear();
    writer = null;
    client.resetContent();
  }

  @Override
  public synchronized void resetBuffer() {
    if (committed) {
      throw new IllegalStateException("the response is committed");
    }
    body.reset();
  }

  @Override
  public synchronized void flushBuffer() {
    committed = true;
  }

  @Override
  public synchronized boolean isCommitted() {
    return committed;
  }

  @Override
  public synchronized void setBufferSize(int size) {
    bufferSize = Math.max(bufferSize, size);
  }

  @Override
  public synchronized int getBufferSize() {
    return bufferSize;
  }

  @Override
  public ServletOutputStream getOutputStream() {
    return output;
  }

  @Override
  public synchronized PrintWriter getWriter() throws IOException {
    if (writer == null) {
      client.fixEncoding();
      followContentType();
      writer = new PrintWriter(new TextOutput(getCharacterEncoding()));
    }
    return writer;
  }

  @Override
  public synchronized void setStatus(int code) {
    status = committed ? status : code;
  }

  @Override
  public synchronized int getStatus() {
    return status;
  }

  @Override
  public void sendError(int code) {
    sendError(code, "");
  }

  @Override
  public synchronized void sendError(int code, @Nullable String message) {
    resetBuffer();
    errorPage = requireNonNullElse(message, "");
    end(code);
  }

  @Override
  public void sendRedirect(String location) {
    sendRedirect(location, SC_FOUND, true);
  }

  @Override
  public synchronized void sendRedirect(String location, int code, boolean clearBuffer) {
    if (clearBuffer || committed) {
      resetBuffer();
    }
    setHeader("Location", location);
    end(code);
  }

  private void end(int code) {
    status = code;
    committed = true;
    closed = true;
  }

  @Override
  public synchronized void addCookie(Cookie cookie) {
    if (!committed) {
      cookies.add((Cookie) cookie.clone());
    }
  }

  @Override
  public synchronized void setHeader(@Nullable String name, @Nullable String value) {
    if (committed || name == null) {
      return;
    }
    headers.remove(name);
    if (name.equalsIgnoreCase(HeaderMap.CONTENT_TYPE)) {
      client.setContentType(value);
      followContentType();
    } else {
      addHeader(name, value);
    }
  }

  @Override
  public synchronized void addHeader(@Nullable String name, @Nullable String value) {
    if (committed || name == null || value == null) {
      return;
    }
    if (name.equalsIgnoreCase(HeaderMap.CONTENT_TYPE)) {
      setHeader(name, value);
    } else {
      headers.add(name, value);
    }
  }

  private void followContentType() {
    String type = client.contentType();
    if (type != null && !committed) {
      headers.replace(HeaderMap.CONTENT_TYPE, type);
    }
  }

  @Override
  public void setContentType(@Nullable String type) {
    setHeader(HeaderMap.CONTENT_TYPE, type);
  }

  @Override
  public @Nullable String getContentType() {
    return getHeader(HeaderMap.CONTENT_TYPE);
  }

  @Override
  public synchronized void setCharacterEncoding(@Nullable String name) {
    if (!committed) {
      client.setEncoding(name);
      followContentType();
    }
  }

  @Override
  public String getCharacterEncoding() {
    return client.encoding();
  }

  @Override
  public synchronized void setLocale(@Nullable Locale given) {
    if (given != null) {
      locale = given;
      setHeader("Content-Language", given.toLanguageTag());
    }
  }

  @Override
  public synchronized Locale getLocale() {
    return locale;
  }

  /** The length that is sent is the body's own. */
  @Override
  public void setContentLength(int length) {}

  @Override
  public void setContentLengthLong(long length) {}

  @Override
  public void setIntHeader(String name, int value) {
    setHeader(name, Integer.toString(value));
  }

  @Override
  public void addIntHeader(String name, int value) {
    addHeader(name, Integer.toString(value));
  }

  @Override
  public void setDateHeader(String name, long millis) {
    setHeader(name, HTTP_DATE.format(Instant.ofEpochMilli(millis)));
  }

  @Override
  public void addDateHeader(String name, long millis) {
    addHeader(name, HTTP_DATE.format(Instant.ofEpochMilli(millis)));
  }

  @Override
  public boolean containsHeader(String name) {
    return getHeader(name) != null;
  }

  @Override
  public synchronized @Nullable String getHeader(String name) {
    return headers.get(name);
  }

  @Override
  public synchronized Collection<String> getHeaders(String name) {
    return List.copyOf(headers.all(name));
  }

  @Override
  public synchronized Collection<String> getHeaderNames() {
    return List.copyOf(headers.names());
  }

  @Override
  public String encodeURL(String url) {
    return client.encode(url, client.real::encodeURL);
  }

  @Override
  public String encodeRedirectURL(String url) {
    return client.encode(url, client.real::encodeRedirectURL);
  }

  private synchronized void append(byte[] bytes, int offset, int length) {
    if (!closed) {
      body.write(bytes, offset, length);
      committed |= body.size() > bufferSize;
    }
  }

  private final class Output extends ServletOutputStream {
    @Override
    public void write(int oneByte) {
      append(new byte[] {(byte) oneByte}, 0, 1);
    }

    @Override
    public void write(byte[] bytes, int offset, int length) {
      append(bytes, offset, length);
    }

    @Override
    public void flush() {
      flushBuffer();
    }

    @Override
    public void close() {
      synchronized (HeldResponse.this) {
        end(status);
      }
    }

    @Override
    public boolean isReady() {
      return true;
    }

    @Override
    public void setWriteListener(WriteListener listener) {
      afterDispatch.accept(
          () -> {
            try {
              listener.onWritePossible();
            } catch (IOException | RuntimeException e) {
              listener.onError(e);
            }
          });
    }
  }

  /** Passes each piece of text on at once, since only a flush by the handler commits. */
  private final class TextOutput extends Writer {
    private final ByteArrayOutputStream piece = new ByteArrayOutputStream();
    private final Writer encoder;

    TextOutput(String encoding) throws UnsupportedEncodingException {
      this.encoder = new OutputStreamWriter(piece, encoding);
    }

    @Override
    public void write(char[] text, int offset, int length) throws IOException {
      encoder.write(text, offset, length);
      encoder.flush();
      piece.writeTo(output);
      piece.reset();
    }

    @Override
    public void flush() {
      output.flush();
    }

    @Override
    public void close() {
      output.close();
    }
  }
}
