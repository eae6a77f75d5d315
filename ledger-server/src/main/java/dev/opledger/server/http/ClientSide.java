package dev.opledger.server.http;

import static java.util.Objects.requireNonNull;
import static java.util.Objects.requireNonNullElse;

import dev.opledger.http.internal.wire.HeaderMap;
import dev.opledger.http.internal.wire.Reply;
import dev.opledger.http.internal.wire.RequestHead;
import dev.opledger.internal.caller.Credentials;
import java.nio.ByteBuffer;
import java.security.cert.X509Certificate;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Consumer;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.eclipse.jetty.http.HttpFields;
import org.eclipse.jetty.io.Content;
import org.eclipse.jetty.io.EndPoint;
import org.eclipse.jetty.server.Request;
import org.eclipse.jetty.server.Response;
import org.eclipse.jetty.util.Callback;

/** A client's request and its response, which is given once. Thread-safe. */
final class ClientSide implements Credentials {
  /** The JDK copies each write into a buffer off the heap, and keeps that for its thread. */
  private static final int SLICE_BYTES = 64 << 10;

  final Request request;
  final RequestHead head;

  /** Done when the client has its answer, or has gone. */
  final CompletableFuture<Boolean> ended = new CompletableFuture<>();

  private final Response response;
  private final Callback done;
  private final AtomicBoolean answered = new AtomicBoolean();

  ClientSide(Request request, Response response, Callback callback) {
    this.request = request;
    this.response = response;
    this.done = Callback.from(() -> ended.complete(true), callback);
    HeaderMap headers = endToEnd(request.getHeaders());
    headers.removeIf(HeaderMap::isLedgers);
    // Jetty answers an Expect itself, and gives the body that it sends its own length.
    List.of("Expect", HeaderMap.CONTENT_LENGTH).forEach(headers::remove);
    String query = requireNonNullElse(request.getHttpURI().getQuery(), "");
    this.head =
        new RequestHead(
            request.getMethod(),
            Request.getServerName(request),
            requireNonNullElse(request.getHttpURI().getPath(), ""),
            query,
            headers);
    // A client is silent while the upstream works. A read or a write that stalls still times out.
    request.addIdleTimeoutListener(timeout -> false);
  }

  static HeaderMap endToEnd(HttpFields fields) {
    HeaderMap headers = new HeaderMap();
    fields.forEach(field -> headers.add(field.getName(), requireNonNullElse(field.getValue(), "")));
    headers.removeHopByHop();
    return headers;
  }

  @Override
  public List<String> header(String name) {
    return head.headers().all(name);
  }

  @Override
  public Optional<X509Certificate> certificate() {
    return request.getAttribute(EndPoint.SslSessionData.ATTRIBUTE)
            instanceof EndPoint.SslSessionData tls
        ? Optional.ofNullable(tls.peerCertificates()).flatMap(chain -> Stream.of(chain).findFirst())
        : Optional.empty();
  }

  boolean hasBody() {
    return request.getLength() > 0 || request.getHeaders().contains("Transfer-Encoding");
  }

  /** Tells the upstream where the request came from. What a balancer before this has said stays. */
  void addForwardingHeaders() {
    HeaderMap headers = head.headers();
    String peer = Request.getRemoteAddr(request);
    append("X-Forwarded-For", peer.replaceAll("[\\[\\]]", ""));
    append("Via", "1.1 opledger");
    if (headers.get("Forwarded") != null) {
      append("Forwarded", "for=\"" + peer + "\"");
    }
    if (request.getConnectionMetaData().isSecure()) {
      headers.replace("X-Forwarded-Proto", "https");
    } else if (headers.get("X-Forwarded-Proto") == null) {
      headers.add("X-Forwarded-Proto", "http");
    }
    String host = headers.get("Host");
    if (host != null && headers.get("X-Forwarded-Host") == null) {
      headers.add("X-Forwarded-Host", host);
    }
  }

  private void append(String name, String item) {
    head.headers().add(name, item);
    head.headers().replace(name, String.join(", ", head.headers().all(name)));
  }

  void send(Reply reply) {
    if (!answered.getAndSet(true)) {
      write(reply, response, done);
    }
  }

  /** Sends a response as it comes. If it breaks off, so does the client's connection. */
  void relay(int status, HeaderMap headers, Content.Source body) {
    answered.set(true);
    putHead(status, headers, response);
    Runnable copy = () -> Content.copy(body, response, done);
    Consumer<Throwable> clientLeft =
        failure -> {
          body.fail(failure);
          done.failed(failure);
        };
    // The first part of a stream may be long in coming.
    response.write(false, null, Callback.from(copy, clientLeft));
  }

  void cutOff() {
    if (!ended.isDone()) {
      request.getConnectionMetaData().getConnection().getEndPoint().close();
    }
  }

  static void write(Reply reply, Response response, Callback done) {
    byte[] body = requireNonNull(reply.body());
    putHead(reply.status(), reply.headers(), response);
    response.getHeaders().put(HeaderMap.CONTENT_LENGTH, body.length);
    Content.copy(inSlices(body), response, done);
  }

  static Content.Source inSlices(byte[] bytes) {
    return Content.Source.from(
        IntStream.iterate(0, at -> at < bytes.length, at -> at + SLICE_BYTES)
            .mapToObj(
                at -> ByteBuffer.wrap(bytes, at, Math.min(SLICE_BYTES, bytes.length - at)).slice())
            .toArray(ByteBuffer[]::new));
  }

  private static void putHead(int status, HeaderMap headers, Response response) {
    response.setStatus(status);
    HttpFields.Mutable fields = response.getHeaders();
    headers.forEach(
        (name, value) -> {
          if (name.equalsIgnoreCase("Date") || name.equalsIgnoreCase(HeaderMap.CONTENT_LENGTH)) {
            fields.put(name, value);
          } else {
            fields.add(name, value);
          }
        });
  }

  int status() {
    return response.getStatus();
  }

  HeaderMap responseHeaders() {
    return endToEnd(response.getHeaders());
  }
}
