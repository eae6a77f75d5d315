package dev.opledger.server.telemetry;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.io.InputStream;
import java.net.ConnectException;
import java.net.HttpURLConnection;
import java.net.URI;

/** What a loopback HTTP server answered. The status is 0 if nothing listens. */
record Page(int status, String text) {
  static Page get(int port, String path) throws IOException {
    HttpURLConnection http =
        (HttpURLConnection) URI.create("http://127.0.0.1:" + port + path).toURL().openConnection();
    http.setReadTimeout(60_000);
    try {
      int status = http.getResponseCode();
      try (InputStream body = status < 400 ? http.getInputStream() : http.getErrorStream()) {
        return new Page(status, body == null ? "" : new String(body.readAllBytes(), UTF_8));
      }
    } catch (ConnectException notListening) {
      return new Page(0, "");
    }
  }
}
