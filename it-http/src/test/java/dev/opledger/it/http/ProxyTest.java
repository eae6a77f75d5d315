package dev.opledger.it.http;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import dev.opledger.fixtures.Ports;
import dev.opledger.fixtures.ServerProcess;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Waiting;
import dev.opledger.server.Main;
import java.io.IOException;
import java.io.OutputStream;
import java.io.PrintWriter;
import java.io.StringWriter;
import java.io.UncheckedIOException;
import java.net.Socket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.util.Collections;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.Stream;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** What only a proxy can get wrong: its connections, and what it does to the bytes between them. */
@Tag(Slow.TAG)
class ProxyTest {
  private static final String UNKNOWN = "500 COMPLETION_UNKNOWN";
  private static final String POLICY =
      """
      methods:
        - {match: POST /public/*, skip: true}
        - {match: [POST /orders, "POST /users/{id}/pay"], require-key: true}
        - {match: POST /tx, effect: transactional}
        - {match: POST /payouts, reconcile: true}
        - {match: POST /secret, store-response: false}
      """;

  @AutoClose private static TestDatabase database;
  @AutoClose private static RawUpstream upstream;
  @AutoClose private static ServerProcess proxy;
  private static Path policy;

  @BeforeAll
  static void start() {
    database = TestDatabase.create();
    upstream = new RawUpstream(0);
    policy = Door.file(POLICY);
    proxy =
        proxyFor(
            upstream.port(),
            "--service=shop",
            "--policy=" + policy,
            "--pause-after=0",
            "--access-log",
            "--max-relayed-bytes=1MiB");
  }

  @BeforeEach
  void answerPlainly() {
    upstream.script = RawUpstream.CREATED;
  }

  private static ServerProcess proxyFor(int port, String... flags) {
    return ServerProcess.start(
        Stream.concat(
                Stream.of(
                    "serve",
                    "--db=" + database.url(),
                    "--upstream=HTTP://127.0.0.1:" + port + "/",
                    "--caller=single"),
                Stream.of(flags))
            .toArray(String[]::new));
  }

  private static Ask ask(String target) {
    return new Ask(proxy.port(), target);
  }

  @ParameterizedTest
  @CsvSource({
    "POST,/pay,''",
    "PUT,/pay,''",
    "DELETE,/pay,''",
    "POST,/pay,HTTP/1.1 200",
    "POST,/pay,HTTP/1.1 200 OK|Content-Length: 9||half",
    "POST,/pay,not HTTP||"
  })
  void requestWithNoWholeAnswerIsUnknownAndIsNeverSentAgain(
      String verb, String target, String written) {
    assertThat(ask("/warm").send().status()).isEqualTo(201);
    upstream.script =
        call -> {
          call.body();
          call.write(written.replace("|", "\r\n"));
          call.socket().close();
        };
    Ask ask = ask(target).verb(verb);

    assertThat(ask.send().verdict()).isEqualTo(UNKNOWN);
    assertThat(ask.send().verdict()).isEqualTo(UNKNOWN);
    assertThat(upstream.callsOf(ask)).hasSize(1);
  }

  @ParameterizedTest
  @ValueSource(ints = {301, 303, 307, 308, 401, 407})
  void redirectOrChallengeIsTheClientsToFollow(int status) {
    upstream.script =
        call -> call.answer(status, "Location: /elsewhere\r\nSet-Cookie: a=1\r\n", call.body());
    Ask ask = ask("/pay");
    Got answer = ask.send();

    assertThat(answer.verdict()).isEqualTo(String.valueOf(status));
    assertThat(answer.header("Location")).isEqualTo("/elsewhere");
    assertThat(upstream.callsOf(ask))
        .singleElement()
        .satisfies(call -> assertThat(call.headers()).doesNotContainKey("cookie"));
  }

  @Test
  void refusalThatComesBeforeTheBodyIsReadIsTheAnswer() {
    String large = "x".repeat(3 << 20);
    upstream.script =
        call -> {
          call.answer(413, "Connection: close\r\n", "");
          call.socket().close();
        };

    for (int i = 0; i < 15; i++) {
      assertThat(ask("/upload").body("text/plain", large).send().verdict()).isEqualTo("413");
    }
  }

  @Test
  void connectionIsNotUsedAgainAfterARefusal() {
    upstream.script = call -> call.answer(401, "", call.body());
    Ask first = ask("/pay");
    Ask second = ask("/pay");
    first.send();
    second.send();

    assertThat(upstream.callsOf(second).get(0).socket())
        .isNotSameAs(upstream.callsOf(first).get(0).socket());
  }

  @ParameterizedTest
  @ValueSource(strings = {"Content-Length: 0", "X-Own : 1", "X-Own: a\r\n b"})
  void untidyAnswerIsAnAnswer(String header) {
    upstream.script = call -> call.answer(201, header + "\r\n", call.body().substring(0, 0));

    assertThat(ask("/pay").send().verdict()).isEqualTo("201");
    assertThat(ask("/pay").key(null).send().header("Content-Length")).isEqualTo("0");
  }

  @Test
  void targetOutsideAsciiKeepsItsMeaning() {
    Ask ask = ask(new String("/é?name=李".getBytes(UTF_8), ISO_8859_1));
    ask.send();

    assertThat(upstream.callsOf(ask))
        .extracting(RawUpstream.Call::line)
        .containsExactly("POST /%C3%A9?name=%E6%9D%8E HTTP/1.1");
    assertThat(ask("/a?name=é").send().status()).as("not UTF-8").isEqualTo(400);
  }

  @Test
  void interimAnswersAreNotTheAnswer() {
    upstream.script =
        call -> {
          call.write("HTTP/1.1 100 Continue\r\n\r\n");
          String body = call.body();
          call.write(
              "HTTP/1.1 102 Processing\r\n\r\nHTTP/1.1 104 New\r\n\r\nHTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n");
          call.answer(201, "", body);
        };
    Ask ask = ask("/pay").header("Expect", "100-continue");

    assertThat(ask.send().verdict()).isEqualTo("201");
    assertThat(upstream.callsOf(ask)).hasSize(1);
  }

  /**
   * The worst case of that race: the upstream's close is never seen before the next request is
   * written.
   */
  @Test
  void upstreamThatClosesIdleConnectionsAfterASecondCausesNoUnknown() throws InterruptedException {
    Map<Socket, Long> idleSince = new ConcurrentHashMap<>();
    upstream.script =
        call -> {
          if (System.nanoTime() - idleSince.getOrDefault(call.socket(), System.nanoTime())
              > 900_000_000) {
            call.socket().close();
          }
          idleSince.put(call.socket(), System.nanoTime());
          RawUpstream.CREATED.run(call);
        };

    for (int pauseMillis : new int[] {0, 920, 10, 980, 1_000, 1_050}) {
      Thread.sleep(pauseMillis);
      assertThat(ask("/pay").send().verdict()).isEqualTo("201");
      assertThat(ask("/pay").key(null).send().verdict()).isEqualTo("201");
    }
  }

  @Test
  void transactionalUpstreamThatCommitsAndLosesItsAnswerIsAnsweredFromTheRow() {
    database.execute(Till.TABLE);
    upstream.script =
        call -> {
          try (Connection connection = database.connect();
              PreparedStatement sell =
                  connection.prepareStatement(
                      "INSERT INTO sale VALUES ('a'); SELECT opledger.complete_http(?, 201, '{\"Location\": \"/sales/a\"}', '{}')")) {
            sell.setString(1, call.headers().get("opledger-attempt"));
            sell.execute();
          }
          call.socket().close();
        };
    Got answer = ask("/tx").send();

    assertThat(answer.verdict()).isEqualTo("201 replayed");
    assertThat(answer.header("Location")).isEqualTo("/sales/a");

    upstream.script = RawUpstream.CREATED;
    assertThat(ask("/tx").send().verdict()).as("an OK with no completion").isEqualTo(UNKNOWN);
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "/orders/",
        "//orders",
        "/%6frders",
        "/ORDERS",
        "/orders;x=1",
        "/./orders",
        "/public/../orders",
        "/public/..;/orders",
        "/public/%2e%2e/orders",
        "/public%2f..%2forders",
        "/public/..%5corders",
        "/orders%20",
        "/orders?x=1",
        "/users/a%2Fb/pay",
        "/users//7/pay/",
        "http://shop.example/orders"
      })
  void noSpellingOfAPathDodgesItsRule(String target) {
    Ask ask = ask(target).key(null);

    assertThat(ask.send().verdict()).isEqualTo("400 KEY_MISSING");
    assertThat(ask.verb("post").send().verdict()).isEqualTo("400 KEY_MISSING");
    assertThat(upstream.callsOf(ask)).isEmpty();
  }

  @ParameterizedTest
  @ValueSource(strings = {"/a//b/", "//a/b", "/a/../b%2F;c=1", "/%6f?a=%zz|{}&&b", "/public/x"})
  void targetReachesTheUpstreamAsItWasWritten(String target) {
    for (Ask ask : List.of(ask(target), ask(target).key(null))) {
      assertThat(ask.send().status()).isEqualTo(201);
      assertThat(upstream.callsOf(ask))
          .extracting(RawUpstream.Call::line)
          .containsExactly("POST " + target + " HTTP/1.1");
    }
  }

  @Test
  void upstreamGetsForwardingHeadersAndNoneOfOneConnection() {
    Ask ask =
        ask("/pay")
            .header("X-Forwarded-For", "203.0.113.7")
            .header("Connection", "x-hop, upgrade")
            .header("X-Hop", 1)
            .header("Upgrade", "h2c")
            .header("X-Envoy-Retry-On", "5xx")
            .header("Content-Type", "Application/JSON")
            .header("X-Name", "é");
    ask.send();
    ask.key(null).send();

    assertThat(upstream.callsOf(ask))
        .hasSize(2)
        .allSatisfy(
            call ->
                assertThat(call.headers())
                    .containsAllEntriesOf(
                        Map.of(
                            "host",
                            "shop.example",
                            "x-forwarded-for",
                            "203.0.113.7, 127.0.0.1",
                            "x-forwarded-proto",
                            "http",
                            "x-forwarded-host",
                            "shop.example",
                            "via",
                            "1.1 opledger",
                            "content-type",
                            "Application/JSON",
                            "x-name",
                            "é"))
                    .doesNotContainKeys("x-hop", "upgrade", "user-agent"));
    assertThat(upstream.callsOf(ask).get(0).headers())
        .containsEntry("x-envoy-max-retries", "0")
        .doesNotContainKey("x-envoy-retry-on");
    assertThat(upstream.callsOf(ask).get(1).headers())
        .containsEntry("x-envoy-retry-on", "5xx")
        .doesNotContainKey("accept-encoding");
  }

  /** Each side sends its next chunk only once it has the other's last. */
  @Test
  void requestWithNoKeyStreamsBothWays() throws IOException {
    upstream.script =
        call -> {
          call.write("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n");
          for (String text = chunk(call.socket()); !text.isEmpty(); text = chunk(call.socket())) {
            call.write("4\r\n" + text.toUpperCase(Locale.ROOT) + "\r\n");
          }
          call.write("0\r\n\r\n");
        };
    try (Socket client = ask("/").connect()) {
      client.setSoTimeout(30_000);
      OutputStream out = client.getOutputStream();
      out.write(
          "POST /stream HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nping\r\n"
              .getBytes(UTF_8));
      assertThat(Got.line(client.getInputStream())).startsWith("HTTP/1.1 200");
      while (!Got.line(client.getInputStream()).isEmpty()) {}
      assertThat(chunk(client)).isEqualTo("PING");
      out.write("4\r\npong\r\n".getBytes(UTF_8));
      assertThat(chunk(client)).isEqualTo("PONG");
      out.write("0\r\n\r\n".getBytes(UTF_8));
      assertThat(chunk(client)).isEmpty();
    }
  }

  /** Returns the next text between two chunks' sizes. */
  private static String chunk(Socket socket) throws IOException {
    String size = Got.line(socket.getInputStream());
    int bytes = Integer.parseInt(size.isEmpty() ? Got.line(socket.getInputStream()) : size, 16);
    String text = new String(socket.getInputStream().readNBytes(bytes), UTF_8);
    return bytes == 0 ? Got.line(socket.getInputStream()) : text;
  }

  @Test
  void passingAnswerThatBreaksOffDoesNotLookWhole() {
    upstream.script =
        call -> {
          call.body();
          call.write("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n");
          call.socket().close();
        };
    Ask ask = ask("/stream").key(null);
    byte[] keptAlive =
        new String(ask.bytes(), ISO_8859_1)
            .replace("Connection: close\r\n", "")
            .getBytes(ISO_8859_1);

    assertThatThrownBy(() -> ask.sendOn(ask.connect(), keptAlive))
        .isInstanceOf(UncheckedIOException.class);
  }

  @Test
  void passingRequestHasNoLimitOnItsBodies() {
    String large = "x".repeat(6 << 20);

    assertThat(ask("/upload").key(null).body("text/plain", large).send().body())
        .hasSameSizeAs(large);
  }

  @Test
  void headKeepsItsLength() {
    upstream.script = call -> call.write("HTTP/1.1 200 OK\r\nContent-Length: 42\r\n\r\n");

    assertThat(ask("/file").verb("HEAD").body("").send().header("Content-Length")).isEqualTo("42");
  }

  @ParameterizedTest
  @CsvSource({
    "/pay,201,2000000,208 APPLIED_WITHOUT_RESPONSE,208 APPLIED_WITHOUT_RESPONSE",
    "/pay,402,2000000,402,402 replayed",
    "/secret,201,2,201,208 APPLIED_WITHOUT_RESPONSE"
  })
  void resultOutlivesABodyThatIsNotKept(
      String target, int status, int bytes, String first, String retry) {
    upstream.script = call -> call.answer(status, "", call.body().substring(0, 1).repeat(bytes));
    Ask ask = ask(target);

    assertThat(ask.send().verdict()).isEqualTo(first);
    assertThat(ask.send().verdict()).isEqualTo(retry);
  }

  @Test
  void headersPastTheLimitAndWebSocketAreRefused() {
    Ask large = ask("/pay").header("X-Large", "x".repeat(9_000));
    Ask socket =
        ask("/chat").verb("GET").header("Connection", "Upgrade").header("Upgrade", "WebSocket");

    assertThat(large.send().json().get("detail").getAsString()).contains("--max-header-bytes");
    assertThat(socket.send().status()).isEqualTo(501);
    assertThat(upstream.callsOf(large)).isEmpty();
    assertThat(upstream.callsOf(socket)).isEmpty();
  }

  @Test
  void credentialsUnderTheSingleCallerNameNobody() {
    assertThat(ask("/pay").header("Cookie", "session=1").send().verdict())
        .isEqualTo("401 CALLER_UNKNOWN");
  }

  @Test
  void upstreamIsAskedOnlyAboutTheRoutesThatItReconciles() {
    List<JsonObject> questions = new CopyOnWriteArrayList<>();
    upstream.script =
        call -> {
          String body = call.body();
          if (call.line().startsWith("POST /opledger.v1.Reconciler/Reconcile ")) {
            questions.add(JsonParser.parseString(body).getAsJsonObject());
            call.answer(
                200,
                "",
                "{\"finding\": \"APPLIED\", \"evidence\": \"in the log\", \"response\": \"e30=\", \"http_status\": 201}");
          } else {
            call.answer(500, "", "");
          }
        };
    Ask other = ask("/pay");
    Ask payout = ask("/payouts/");
    other.send();
    String id = payout.send().id();

    Waiting.until(() -> payout.send().verdict().equals("201 replayed"));
    assertThat(payout.send().body()).isEqualTo("{}");
    assertThat(other.send().verdict()).isEqualTo(UNKNOWN);
    assertThat(questions)
        .isNotEmpty()
        .allSatisfy(
            question -> {
              assertThat(question.get("operationId").getAsString()).isEqualTo(id);
              assertThat(question.getAsJsonObject("labels").get("request").getAsString())
                  .isEqualTo("POST /payouts/");
            });
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "/opledger.v1.Reconciler/Reconcile",
        "//OPLEDGER.V1.reconciler//Reconcile/",
        "/public/../%6fpledger%2ev1.Reconciler/Reconcile",
        "/%256fpledger.v1.Reconciler/Reconcile",
        "/opledgerXv1XReconciler/Reconcile"
      })
  void noClientReachesTheReconciler(String target) {
    for (Ask ask :
        List.of(
            ask(target),
            ask(target).key(null),
            ask(target).verb("GET"),
            ask("/a").header("X-Original-URL", target))) {
      assertThat(ask.send().status()).isEqualTo(404);
      assertThat(upstream.callsOf(ask)).isEmpty();
    }
  }

  @Test
  void opsShowsAndSettlesAnHttpOperation() {
    upstream.script = call -> call.answer(500, "", call.body());
    Ask ask = ask("/cards/7");
    String id = ask.send().id();
    String etag =
        JsonParser.parseString(ops("get", id, "--json"))
            .getAsJsonObject()
            .get("etag")
            .getAsString();

    assertThat(ops("list", "--method", "shop/http", "--key", ask.id)).contains(id, "POST /cards/7");
    ops(
        "resolve",
        id,
        "--etag",
        etag,
        "--finding",
        "applied",
        "--evidence",
        "seen",
        "--http-status",
        "201",
        "--response",
        "{\"card\": 7}");
    assertThat(ask.send().verdict()).isEqualTo("201 replayed");
    assertThat(ops("get", id)).contains("HTTP 201", "\"card\"");
  }

  private static String ops(String... words) {
    String[] line =
        Stream.concat(Stream.of("ops", "--admin=127.0.0.1:" + proxy.adminPort()), Stream.of(words))
            .toArray(String[]::new);
    StringWriter out = new StringWriter();
    assertThat(Main.commandLine(line).setOut(new PrintWriter(out, true)).execute(line)).isZero();
    return out.toString();
  }

  @Test
  void policyIsFollowedAsItChanges() throws IOException {
    Files.writeString(policy, POLICY + "  - {match: delete /cards/*, require-key: yes}\n");

    Waiting.until(
        () -> ask("/cards/1").verb("DELETE").key(null).send().verdict().equals("400 KEY_MISSING"));
  }

  @Test
  void logHasEachRequestAndNoneOfItsText() {
    Ask ask =
        ask("/pay/" + "hidden-path?hidden-query")
            .header("X-Token", "hidden-header")
            .body("hidden-body");
    String id = ask.send().id();
    ask.target("/hidden path").send();

    Waiting.until(
        () -> proxy.output().contains("method=shop/http code=201 result=executed operation=" + id));
    assertThat(proxy.output()).doesNotContain("hidden", ask.id);
  }

  @Test
  void upstreamThatIsDownGetsNothingAndShutdownFinishesWhatRuns() throws Exception {
    int port = Ports.lasting();
    try (ServerProcess own = proxyFor(port, "--service=down", "--metrics-listen=127.0.0.1:0")) {
      Ask ask = new Ask(own.port(), "/pay");
      Ask ready = new Ask(own.metricsPort(), "/readyz").verb("GET").body("");
      assertThat(ask.send().verdict()).isEqualTo("503 NOT_APPLIED");
      assertThat(new Ask(own.port(), "/pay").key(null).send().verdict()).isEqualTo("502");
      assertThat(ready.send().status()).isEqualTo(503);

      try (RawUpstream late = new RawUpstream(port)) {
        Waiting.until(() -> ready.send().status() == 200);
        late.script =
            call -> {
              Till.latch(ask.id).await();
              RawUpstream.CREATED.run(call);
            };
        CompletableFuture<Got> running = ask.sendLater();
        Waiting.until(() -> !late.callsOf(ask).isEmpty());
        own.terminate();
        Waiting.until(() -> ready.send().status() == 503);
        // Past the second for which Jetty lets a connection idle once it is stopping.
        Thread.sleep(1_500);
        Till.latch(ask.id).countDown();

        assertThat(running.join().verdict()).isEqualTo("201");
        own.awaitExit();
        assertThat(
                database.queryStrings(
                    "SELECT state FROM opledger.operation WHERE method = 'down/http'"))
            .containsExactly("COMMITTED");
      }
    }
  }

  @Tag(Slow.LOAD)
  @Test
  void manyClientsWithLargeAnswersFitASmallHeap() throws Exception {
    String large = "x".repeat(1 << 20);
    upstream.script = call -> call.answer(201, "", call.body().isEmpty() ? "" : large);
    Map<String, AtomicInteger> verdicts = new ConcurrentHashMap<>();
    ExecutorService clients = Executors.newFixedThreadPool(256);
    try (ServerProcess small =
        ServerProcess.builder(
                "serve",
                "--db=" + database.url(),
                "--upstream=http://127.0.0.1:" + upstream.port(),
                "--caller=single",
                "--service=large")
            .heap("256m")
            .start()) {
      Callable<Boolean> client =
          () -> {
            for (int n = 0; n < 2; n++) {
              Ask ask = new Ask(small.port(), "/report");
              for (int answers = 0; answers < 2; ) {
                Got answer = ask.send();
                verdicts
                    .computeIfAbsent(answer.verdict(), unused -> new AtomicInteger())
                    .incrementAndGet();
                if (answer.header("Retry-After") == null) {
                  assertThat(answer.body().length()).as(answer.verdict()).isEqualTo(large.length());
                  answers++;
                } else {
                  Thread.sleep(200);
                }
              }
              assertThat(upstream.callsOf(ask)).hasSize(1);
            }
            return true;
          };
      for (Future<Boolean> done :
          clients.invokeAll(Collections.nCopies(256, client), 5, TimeUnit.MINUTES)) {
        done.get();
      }
      System.out.println(verdicts);
      assertThat(small.isAlive()).isTrue();
    } finally {
      clients.shutdownNow();
    }
  }
}
