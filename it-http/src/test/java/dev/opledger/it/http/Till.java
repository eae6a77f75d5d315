package dev.opledger.it.http;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.Objects.requireNonNullElse;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.opledger.fixtures.Unchecked;
import jakarta.servlet.http.Cookie;
import jakarta.servlet.http.HttpServlet;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import java.io.OutputStream;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.SQLException;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.zip.GZIPOutputStream;
import javax.sql.DataSource;

/**
 * The one handler behind every door. A request's headers tell it what to do, since those are no
 * part of the digest. On {@code /tx} it saves a sale in a transaction.
 */
@SuppressWarnings("serial")
final class Till extends HttpServlet {
  static final String TABLE = "CREATE TABLE sale (id text)";
  static final String PASSED_ON =
      "IN_PROGRESS: an earlier call with this key is still running. (operation op1_"
          + "0".repeat(44)
          + ")";

  /** The headers of each run, by its case. */
  static final Map<String, List<Map<String, String>>> SEEN = new ConcurrentHashMap<>();

  private static final Map<String, CountDownLatch> HELD = new ConcurrentHashMap<>();

  private final DataSource sales;

  Till(DataSource sales) {
    this.sales = sales;
  }

  static int runs(String id) {
    return SEEN.getOrDefault(id, List.of()).size();
  }

  /** What the act "hold" waits for. */
  static CountDownLatch latch(String id) {
    return HELD.computeIfAbsent(id, unused -> new CountDownLatch(1));
  }

  @Override
  protected void service(HttpServletRequest request, HttpServletResponse response)
      throws IOException {
    String id = request.getHeader("X-Case");
    String act = requireNonNullElse(request.getHeader("X-Act"), "");
    int status = Integer.parseInt(requireNonNullElse(request.getHeader("X-Status"), "201"));
    Map<String, String> headers = new TreeMap<>(String.CASE_INSENSITIVE_ORDER);
    Collections.list(request.getHeaderNames())
        .forEach(name -> headers.put(name, request.getHeader(name)));
    headers.put(
        ":target",
        request.getRequestURI()
            + (request.getQueryString() == null ? "" : "?" + request.getQueryString()));
    headers.put(":body", new String(request.getInputStream().readAllBytes(), UTF_8));
    SEEN.computeIfAbsent(id, unused -> new CopyOnWriteArrayList<>()).add(headers);

    byte[] body = ("{\"run\":" + runs(id) + ",\"text\":\"é€\"}").getBytes(UTF_8);
    if (request.getRequestURI().equals("/tx")) {
      Unchecked.run(() -> save(id, request.getHeader("Opledger-Attempt"), act, status, body));
    }
    response.setStatus(status);
    response.setContentType("application/json");
    response.setHeader("Location", "/orders/" + runs(id));
    response.addHeader("X-Own", "a");
    response.addHeader("X-Own", "b");
    response.addHeader("Set-Cookie", "plain=s3cret");
    response.addCookie(new Cookie("session", "s3cret"));
    Unchecked.run(() -> answer(act, headers, body, response));
  }

  private static void answer(
      String act, Map<String, String> seen, byte[] body, HttpServletResponse response)
      throws Exception {
    OutputStream out = response.getOutputStream();
    switch (act) {
      case "throw" -> throw new IllegalStateException("the till broke");
      case "break", "cut" -> {
        out.write(body);
        out.flush();
        throw new IllegalStateException("the till broke in mid-answer");
      }
      case "hold" -> assertThat(latch(seen.get("X-Case")).await(60, TimeUnit.SECONDS)).isTrue();
      case "declare" ->
          response.setHeader("Opledger-Not-Applied", seen.get("Opledger-Operation-Id"));
      case "declare-another" -> response.setHeader("Opledger-Not-Applied", "op1_" + "0".repeat(44));
      case "pass-on-header" ->
          response.setHeader(
              "Opledger-Reason",
              response.getStatus() == 208 ? "APPLIED_WITHOUT_RESPONSE" : "IN_PROGRESS");
      case "pass-on-text" -> out.write(PASSED_ON.getBytes(UTF_8));
      case "forge" -> {
        response.setHeader("Idempotent-Replayed", "true");
        response.setHeader("Opledger-Reason", "NOT_APPLIED");
      }
      case "hop" -> response.setHeader("Proxy-Authenticate", "Basic");
      case "large" -> out.write(new byte[Integer.parseInt(seen.get("X-Bytes")) - body.length]);
      case "gzip" -> {
        response.setHeader("Content-Encoding", "gzip");
        out = new GZIPOutputStream(out);
      }
      default -> {}
    }
    if (response.getStatus() != 204 && response.getStatus() != 304) {
      out.write(body);
    }
    out.close();
  }

  /** Behind the proxy it has a transaction of its own. Otherwise it has the attempt's. */
  private void save(String id, String attempt, String act, int status, byte[] body)
      throws SQLException {
    try (Connection connection = sales.getConnection();
        PreparedStatement insert = connection.prepareStatement("INSERT INTO sale VALUES (?)");
        PreparedStatement complete =
            connection.prepareStatement(
                "SELECT opledger.complete_http(?, ?, '{\"Content-Type\": \"application/json\", \"Connection\": \"x-hop\", \"X-Hop\": \"1\"}', ?)")) {
      connection.setAutoCommit(false);
      insert.setString(1, id);
      insert.execute();
      if (act.equals("cut")) {
        assertThatThrownBy(
                () ->
                    connection
                        .createStatement()
                        .execute("SELECT pg_terminate_backend(pg_backend_pid())"))
            .isInstanceOf(SQLException.class);
      } else if (attempt != null && status < 304 && !act.equals("throw")) {
        complete.setString(1, attempt);
        complete.setInt(2, status);
        complete.setBytes(3, body);
        complete.execute();
        connection.commit();
      }
    }
  }
}
