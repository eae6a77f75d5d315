package dev.opledger.it.http;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.nio.charset.StandardCharsets.UTF_8;

import dev.opledger.fixtures.Unchecked;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.InetAddress;
import java.net.Socket;
import java.util.Map;
import java.util.TreeMap;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Stream;

/**
 * One request, written byte for byte on a socket of its own, so that no client changes or repeats
 * it.
 */
final class Ask {
  /** Tells the {@link Till} which requests belong together. */
  final String id = UUID.randomUUID().toString();

  private final Map<String, String> headers = new TreeMap<>(String.CASE_INSENSITIVE_ORDER);
  private final int port;
  private String verb = "POST";
  private String target;
  private byte[] body = "{\"amount\":1}".getBytes(UTF_8);
  private boolean chunked;

  Ask(int port, String target) {
    this.port = port;
    this.target = target;
    headers.putAll(
        Map.of(
            "Host",
            "shop.example",
            "Idempotency-Key",
            id,
            "X-Case",
            id,
            "X-Caller",
            "ann",
            "Content-Type",
            "application/json"));
  }

  /** Null takes the header away. A line break in the value repeats it. */
  Ask header(String name, Object value) {
    headers.compute(name, (same, old) -> value == null ? null : value.toString());
    return this;
  }

  Ask key(String key) {
    return header("Idempotency-Key", key);
  }

  Ask act(String act) {
    return header("X-Act", act);
  }

  Ask status(int status) {
    return header("X-Status", status);
  }

  Ask verb(String given) {
    verb = given;
    return this;
  }

  Ask target(String given) {
    target = given;
    return this;
  }

  Ask body(String text) {
    body = text.getBytes(UTF_8);
    return this;
  }

  Ask body(String type, String text) {
    return header("Content-Type", type).body(text);
  }

  Ask chunked() {
    chunked = true;
    return this;
  }

  int runs() {
    return Till.runs(id);
  }

  byte[] bytes() {
    StringBuilder text =
        new StringBuilder(verb + " " + target + " HTTP/1.1\r\nConnection: close\r\n");
    headers.forEach(
        (name, values) ->
            Stream.of(values.split("\n", -1))
                .forEach(value -> text.append(name + ": " + value + "\r\n")));
    String content = new String(body, ISO_8859_1);
    if (chunked) {
      text.append(
          "Transfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n"
              .formatted(body.length, content));
    } else {
      text.append(
              headers.containsKey("Content-Length")
                  ? ""
                  : "Content-Length: " + body.length + "\r\n")
          .append("\r\n")
          .append(content);
    }
    return text.toString().getBytes(ISO_8859_1);
  }

  Got send() {
    return sendOn(connect(), bytes());
  }

  CompletableFuture<Got> sendLater() {
    byte[] now = bytes();
    return CompletableFuture.supplyAsync(
        () -> sendOn(connect(), now), task -> new Thread(task).start());
  }

  Socket connect() {
    return Unchecked.get(() -> new Socket(InetAddress.getLoopbackAddress(), port));
  }

  Got sendOn(Socket socket, byte[] request) {
    try (socket) {
      socket.setSoTimeout(90_000);
      try {
        socket.getOutputStream().write(request);
      } catch (java.net.SocketException refusedEarly) {
        // The answer may have come all the same.
      }
      return Got.read(socket.getInputStream(), verb.equals("HEAD"));
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }
}
