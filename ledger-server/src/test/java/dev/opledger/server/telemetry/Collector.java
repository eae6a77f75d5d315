package dev.opledger.server.telemetry;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import com.google.protobuf.ByteString;
import com.google.protobuf.UnknownFieldSet;
import com.sun.net.httpserver.HttpServer;
import dev.opledger.fixtures.Unchecked;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CopyOnWriteArrayList;

/** An OTLP receiver on loopback. It reads messages by the field numbers of trace.proto. */
final class Collector implements AutoCloseable {
  record Span(
      String trace, String id, String parent, String name, Map<String, String> attributes) {}

  final List<String> paths = new CopyOnWriteArrayList<>();
  private final List<ByteString> requests = new CopyOnWriteArrayList<>();
  private final HttpServer server =
      Unchecked.get(
          () -> HttpServer.create(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0), 0));

  Collector() {
    server.createContext(
        "/",
        exchange -> {
          try (exchange) {
            paths.add(exchange.getRequestURI().getPath());
            requests.add(ByteString.readFrom(exchange.getRequestBody()));
            exchange.sendResponseHeaders(200, -1);
          }
        });
    server.start();
  }

  String endpoint() {
    return "http://127.0.0.1:" + server.getAddress().getPort();
  }

  /** Every byte that it was sent. */
  String everything() {
    return ByteString.copyFrom(requests).toString(ISO_8859_1);
  }

  List<Span> spansOf(String trace) {
    return requests.stream()
        .flatMap(request -> fields(request, 1).stream())
        .flatMap(resource -> fields(resource, 2).stream())
        .flatMap(scope -> fields(scope, 2).stream())
        .map(Collector::span)
        .filter(span -> span.trace().equals(trace))
        .toList();
  }

  private static Span span(ByteString span) {
    Map<String, String> attributes = new HashMap<>();
    for (ByteString pair : fields(span, 9)) {
      attributes.put(field(pair, 1).toStringUtf8(), field(field(pair, 2), 1).toStringUtf8());
    }
    return new Span(
        hex(span, 1), hex(span, 2), hex(span, 4), field(span, 5).toStringUtf8(), attributes);
  }

  private static String hex(ByteString message, int number) {
    return HexFormat.of().formatHex(field(message, number).toByteArray());
  }

  private static ByteString field(ByteString message, int number) {
    return ByteString.copyFrom(fields(message, number));
  }

  private static List<ByteString> fields(ByteString message, int number) {
    return Unchecked.get(() -> UnknownFieldSet.parseFrom(message))
        .getField(number)
        .getLengthDelimitedList();
  }

  @Override
  public void close() {
    server.stop(0);
  }
}
