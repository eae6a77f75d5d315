package dev.opledger.it.http;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.junit.jupiter.params.provider.Arguments.arguments;

import com.google.protobuf.util.JsonFormat;
import dev.opledger.fixtures.Waiting;
import dev.opledger.v1.Operation;
import dev.opledger.v1.RedactOperationsRequest;
import dev.opledger.v1.ResolveOperationRequest;
import dev.opledger.v1.ResolveOperationRequest.Finding;
import io.grpc.StatusRuntimeException;
import java.io.IOException;
import java.net.Socket;
import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.function.UnaryOperator;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestInstance;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.MethodSource;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * What HTTP promises, through whichever {@link Door} a subclass gives. It has the requirements of
 * the IETF draft "The Idempotency-Key HTTP Header Field" too.
 */
@TestInstance(TestInstance.Lifecycle.PER_CLASS)
abstract class Cases {
  private static final String UNKNOWN = "500 COMPLETION_UNKNOWN";
  private static final String FORM = "application/x-www-form-urlencoded";

  private final Door door;

  Cases(Door door) {
    this.door = door;
  }

  @AfterAll
  void closeDoor() {
    door.close();
  }

  /** The retry's handler would answer 201, so that status shows that the key ran again. */
  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
      # route  | status | act             | first answer           | retry                  | state
      /orders  | 200    |                 | 200                    | 200 replayed           | COMMITTED
      /orders  | 201    |                 | 201                    | 201 replayed           | COMMITTED
      /orders  | 202    |                 | 202                    | 202 replayed           | COMMITTED
      /orders  | 204    |                 | 204                    | 204 replayed           | COMMITTED
      /orders  | 208    |                 | 208                    | 208 replayed           | COMMITTED
      /orders  | 301    |                 | 301                    | 301 replayed           | COMMITTED
      /orders  | 302    |                 | 302                    | 302 replayed           | COMMITTED
      /orders  | 303    |                 | 303                    | 303 replayed           | COMMITTED
      /orders  | 307    |                 | 307                    | 201                    | RELEASED
      /orders  | 308    |                 | 308                    | 201                    | RELEASED
      /orders  | 304    |                 | 500 COMPLETION_UNKNOWN | 500 COMPLETION_UNKNOWN | COMPLETION_UNKNOWN
      /orders  | 400    |                 | 400                    | 400 replayed           | REJECTED
      /orders  | 402    |                 | 402                    | 402 replayed           | REJECTED
      /orders  | 404    |                 | 404                    | 404 replayed           | REJECTED
      /orders  | 422    |                 | 422                    | 422 replayed           | REJECTED
      /orders  | 499    |                 | 499                    | 499 replayed           | REJECTED
      /orders  | 401    |                 | 401                    | 401 replayed           | REJECTED
      /orders  | 403    |                 | 403                    | 403 replayed           | REJECTED
      /orders  | 409    |                 | 409                    | 409 replayed           | REJECTED
      /orders  | 408    |                 | 500 COMPLETION_UNKNOWN | 500 COMPLETION_UNKNOWN | COMPLETION_UNKNOWN
      /orders  | 425    |                 | 500 COMPLETION_UNKNOWN | 500 COMPLETION_UNKNOWN | COMPLETION_UNKNOWN
      /orders  | 429    |                 | 500 COMPLETION_UNKNOWN | 500 COMPLETION_UNKNOWN | COMPLETION_UNKNOWN
      /orders  | 500    |                 | 500 COMPLETION_UNKNOWN | 500 COMPLETION_UNKNOWN | COMPLETION_UNKNOWN
      /orders  | 503    |                 | 500 COMPLETION_UNKNOWN | 500 COMPLETION_UNKNOWN | COMPLETION_UNKNOWN
      /orders  | 201    | throw           | 500 COMPLETION_UNKNOWN | 500 COMPLETION_UNKNOWN | COMPLETION_UNKNOWN
      /orders  | 201    | break           | 500 COMPLETION_UNKNOWN | 500 COMPLETION_UNKNOWN | COMPLETION_UNKNOWN
      /orders  | 503    | declare         | 503                    | 201                    | RELEASED
      /orders  | 401    | declare         | 401                    | 201                    | RELEASED
      /orders  | 200    | declare         | 200                    | 200 replayed           | COMMITTED
      /orders  | 503    | declare-another | 500 COMPLETION_UNKNOWN | 500 COMPLETION_UNKNOWN | COMPLETION_UNKNOWN
      /orders  | 409    | pass-on-header  | 500 COMPLETION_UNKNOWN | 500 COMPLETION_UNKNOWN | COMPLETION_UNKNOWN
      /orders  | 208    | pass-on-header  | 500 COMPLETION_UNKNOWN | 500 COMPLETION_UNKNOWN | COMPLETION_UNKNOWN
      /orders  | 409    | pass-on-text    | 500 COMPLETION_UNKNOWN | 500 COMPLETION_UNKNOWN | COMPLETION_UNKNOWN
      /orders  | 200    | forge           | 200                    | 200 replayed           | COMMITTED
      /lenient | 401    |                 | 401                    | 201                    | RELEASED
      /lenient | 429    |                 | 429                    | 201                    | RELEASED
      /lenient | 503    |                 | 500 COMPLETION_UNKNOWN | 500 COMPLETION_UNKNOWN | COMPLETION_UNKNOWN
      /tx      | 201    |                 | 201                    | 201 replayed           | COMMITTED
      /tx      | 204    |                 | 204                    | 204 replayed           | COMMITTED
      /tx      | 303    |                 | 303                    | 303 replayed           | COMMITTED
      /tx      | 307    |                 | 307                    | 201                    | RELEASED
      /tx      | 402    |                 | 402                    | 402 replayed           | REJECTED
      /tx      | 401    |                 | 401                    | 201                    | RELEASED
      /tx      | 403    |                 | 403                    | 201                    | RELEASED
      /tx      | 409    |                 | 409                    | 201                    | RELEASED
      /tx      | 429    |                 | 429                    | 201                    | RELEASED
      /tx      | 503    |                 | 503                    | 201                    | RELEASED
      /tx      | 201    | cut             | 503 NOT_APPLIED        | 201                    | RELEASED
      /tx      | 201    | throw           | 500                    | 201                    | RELEASED
      """)
  void endingCountsAsItsStatusSays(
      String route, int status, String act, String first, String retry, Operation.State state) {
    Ask ask = door.ask(route).status(status).act(act);

    Got answer = ask.send();
    assertThat(answer.verdict()).isEqualTo(first);
    if (first.equals("503 NOT_APPLIED")) {
      assertThat(answer.header("Retry-After")).isEqualTo("1");
    }
    assertThat(door.operation(answer).getState()).isEqualTo(state);
    assertThat(door.sales(ask))
        .isEqualTo(route.equals("/tx") && state == Operation.State.COMMITTED ? 1 : 0);

    Got again = ask.status(201).act(null).send();
    assertThat(again.verdict()).isEqualTo(retry);
    assertThat(again.id()).isEqualTo(answer.id());
    assertThat(ask.runs()).isEqualTo(state == Operation.State.RELEASED ? 2 : 1);
    assertThat(door.sales(ask))
        .isEqualTo(route.equals("/tx") && state != Operation.State.REJECTED ? 1 : 0);
    if (retry.endsWith("replayed")) {
      assertThat(again.body()).isEqualTo(answer.body());
      assertThat(again.header("X-Hop")).isNull();
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {"POST", "PUT", "PATCH", "DELETE"})
  void replayHasTheHandlersOwnHeadersLessCookiesAndHopByHop(String verb) {
    Ask ask = door.ask("/orders").verb(verb).act("hop");
    Got first = ask.send();
    Got replay = ask.send();

    assertThat(first.header("Set-Cookie")).contains("s3cret");
    assertThat(first.header("X-Own")).isEqualTo("a, b");
    assertThat(first.json().get("text").getAsString()).isEqualTo("é€");
    Got expected = first.stored();
    expected.headers().remove("proxy-authenticate");
    // Jetty adds this to a response that sets a cookie.
    expected.headers().remove("expires", List.of("Thu, 01 Jan 1970 00:00:00 GMT"));
    replay.headers().remove("expires", List.of("Thu, 01 Jan 1970 00:00:00 GMT"));
    assertThat(replay.plain()).isEqualTo(expected);
    assertThat(replay.verdict()).isEqualTo("201 replayed");
    assertThat(
            door.database.queryLong(
                "SELECT count(*) FROM opledger.operation WHERE position('s3cret'::bytea IN outcome) > 0"))
        .isZero();
  }

  @ParameterizedTest
  @CsvSource({
    "GET,/orders,k",
    "HEAD,/orders,k",
    "OPTIONS,/orders,k",
    "POST,/orders,",
    "POST,/skipped,k",
    "POST,/fields,"
  })
  void passesThrough(String verb, String target, String key) {
    Ask ask = door.ask(target).verb(verb).key(key).header("X-Caller", null);

    assertThat(ask.send().id()).isNull();
    assertThat(ask.send().verdict()).isEqualTo("201");
    assertThat(ask.runs()).isEqualTo(2);
    assertThat(Till.SEEN.get(ask.id).get(0)).containsEntry(":body", "{\"amount\":1}");
  }

  static Stream<Arguments> resendings() {
    String json = "application/json";
    String parts =
        "--%1$s\r\nContent-Disposition: form-data; name=\"a\"\r\n\r\n1\r\n--%1$s\r\nContent-Disposition: form-data; name=\"f\"; filename=\"%2$s\"\r\n\r\n%3$s\r\n--%1$s--\r\n";
    UnaryOperator<Ask> upload =
        ask -> ask.body("multipart/form-data; boundary=one", parts.formatted("one", "a.txt", "x"));
    return Stream.of(
        same("a quoted key", ask -> ask, ask -> ask.key("\"" + ask.id + "\"")),
        same("the key twice", ask -> ask, ask -> ask.key(ask.id + "\n" + ask.id)),
        same(
            "other headers",
            ask -> ask,
            ask -> ask.header("Authorization", "Bearer new").header("Accept", "*/*")),
        same("chunks", ask -> ask, Ask::chunked),
        same("a last slash", ask -> ask, ask -> ask.target("/orders/")),
        same(
            "a needless escape",
            ask -> ask.target("/orders/ab"),
            ask -> ask.target("/orders/%61b")),
        same(
            "the host's case and port", ask -> ask, ask -> ask.header("Host", "SHOP.example:8443")),
        same(
            "another address",
            ask -> ask.header("Host", "10.0.0.1:80"),
            ask -> ask.header("Host", "[::1]:81")),
        same(
            "the query's order",
            ask -> ask.target("/orders?a=1&b=x+y&a=2"),
            ask -> ask.target("/orders?b=x%20y&a=1&a=2")),
        same(
            "a form's order",
            ask -> ask.body(FORM, "a=1&b=%C3%A9"),
            ask -> ask.body(FORM, "b=%c3%a9&a=1")),
        same(
            "JSON's spacing, escapes and order",
            ask -> ask.body("{\"a\":\"é/\",\"b\":{\"c\":[1,null],\"d\":true}}"),
            ask ->
                ask.body(
                    "\uFEFF{ \"b\": {\"d\": true, \"c\": [1, null]},\r\n \"\\u0061\": \"\\u00e9\\/\" }\n")),
        same("a number's spelling", ask -> ask.body("[10,0.5]"), ask -> ask.body("[1e1,0.50]")),
        same(
            "JSON's type",
            ask -> ask.body("{\"a\":1}"),
            ask -> ask.body("Application/Merge-Patch+JSON; charset=utf-8", "{ \"a\":1}")),
        same("malformed JSON", ask -> ask.body("{a:1"), ask -> ask),
        same(
            "a new boundary",
            upload,
            ask ->
                ask.body(
                    "multipart/form-data; boundary=\"two\"", parts.formatted("two", "a.txt", "x"))),
        same(
            "ignored fields",
            ask ->
                ask.target("/fields")
                    .body("{\"meta\":{\"sent\":1},\"items\":[{\"n\":1,\"note\":\"x\"}]}"),
            ask -> ask.body("{\"meta\":{\"sent\":2},\"items\":[{\"n\":1}]}")),
        other("verb", ask -> ask, ask -> ask.verb("PUT")),
        other("host", ask -> ask, ask -> ask.header("Host", "other.example")),
        other("path", ask -> ask.target("/orders/1"), ask -> ask.target("/orders/2")),
        other("path's case", ask -> ask.target("/orders/a"), ask -> ask.target("/orders/A")),
        other("route", ask -> ask, ask -> ask.target("/tx")),
        other("query", ask -> ask.target("/orders?a=1"), ask -> ask.target("/orders?a=2")),
        other(
            "order of one name's values",
            ask -> ask.target("/orders?a=1&a=2"),
            ask -> ask.target("/orders?a=2&a=1")),
        other("form", ask -> ask.body(FORM, "a=1"), ask -> ask.body(FORM, "a=2")),
        other(
            "form of a PUT",
            ask -> ask.verb("PUT").body(FORM, "a=1"),
            ask -> ask.body(FORM, "a=2")),
        other(
            "place for a parameter",
            ask -> ask.body(FORM, "a=1&b=2"),
            ask -> ask.target("/orders?a=1").body(FORM, "b=2")),
        other(
            "amount past a double's digits",
            ask -> ask.body("[9007199254740992]"),
            ask -> ask.body("[9007199254740993]")),
        other(
            "fraction past a double's digits",
            ask -> ask.body("[0.1]"),
            ask -> ask.body("[0.10000000000000000001]")),
        other("type of value", ask -> ask.body("[1]"), ask -> ask.body("[\"1\"]")),
        other("order in an array", ask -> ask.body("[1,2]"), ask -> ask.body("[2,1]")),
        other(
            "order of a repeated member",
            ask -> ask.body("{\"a\":1,\"a\":2}"),
            ask -> ask.body("{\"a\":2,\"a\":1}")),
        other(
            "unpaired surrogate",
            ask -> ask.body("[\"\\ud800\"]"),
            ask -> ask.body("[\"\\ud801\"]")),
        other("spacing of malformed JSON", ask -> ask.body("{a:1"), ask -> ask.body("{a: 1")),
        other("value after the JSON", ask -> ask.body("{} 1"), ask -> ask.body("{} 2")),
        other("spacing of text", ask -> ask.body("text/plain", "{}"), ask -> ask.body("{ }")),
        other("file", upload, ask -> ask.body(parts.formatted("one", "a.txt", "y"))),
        other("file's name", upload, ask -> ask.body(parts.formatted("one", "b.txt", "x"))),
        other(
            "field beside an ignored one",
            ask -> ask.target("/fields").body(json, "{\"items\":[{\"n\":1}]}"),
            ask -> ask.body("{\"items\":[{\"n\":2}]}")));
  }

  private static Arguments same(String what, UnaryOperator<Ask> first, UnaryOperator<Ask> retry) {
    return arguments(what, first, retry, "201 replayed");
  }

  private static Arguments other(String what, UnaryOperator<Ask> first, UnaryOperator<Ask> retry) {
    return arguments("another " + what, first, retry, "422 KEY_REUSED");
  }

  @ParameterizedTest(name = "{0}: {3}")
  @MethodSource("resendings")
  void retryMayTakeAnotherFormButNotAnotherMeaning(
      String what, UnaryOperator<Ask> first, UnaryOperator<Ask> retry, String verdict) {
    Ask ask = first.apply(door.ask("/orders"));

    assertThat(ask.send().verdict()).isEqualTo("201");
    assertThat(retry.apply(ask).send().verdict()).as(what).isEqualTo(verdict);
    assertThat(ask.runs()).isOne();
  }

  static Stream<Arguments> refusals() {
    String members =
        IntStream.rangeClosed(0, 50_000)
            .mapToObj(n -> "\"" + n + "\":0")
            .collect(Collectors.joining(",", "{", "}"));
    return Stream.of(
        refusal("400 KEY_MISSING", "no key", ask -> ask.target("/required/1").key(null)),
        refusal("400 KEY_MISSING", "no key in a transaction", ask -> ask.target("/tx").key(null)),
        refusal("400 KEY_MISSING", "a last slash", ask -> ask.target("/required/").key(null)),
        refusal("400 KEY_MISSING", "an escape", ask -> ask.target("/%72equired").key(null)),
        refusal("400 KEY_MISSING", "a parameter", ask -> ask.target("/required;a=b").key(null)),
        refusal("400 KEY_INVALID", "an empty key", ask -> ask.key("\"\"")),
        refusal("400 KEY_INVALID", "a long key", ask -> ask.key("k".repeat(256))),
        refusal("400 KEY_INVALID", "a key outside ASCII", ask -> ask.key("clé")),
        refusal("400 KEY_INVALID", "two keys", ask -> ask.key("a\nb")),
        refusal(
            "400 KEY_INVALID",
            "two keys in the body",
            ask -> ask.target("/fields").body("{\"meta\":{\"id\":\"a\",\"id\":\"b\"}}")),
        refusal(
            "400 KEY_INVALID",
            "a key in malformed JSON",
            ask -> ask.target("/fields").key(null).body("{\"meta\":{\"id\":\"a\"},\"n\":NaN}")),
        refusal("401 CALLER_UNKNOWN", "no caller", ask -> ask.header("X-Caller", null)),
        refusal("401 CALLER_UNKNOWN", "two callers", ask -> ask.header("X-Caller", "ann\nben")),
        refusal(
            "413",
            "a long body",
            ask ->
                ask.header("Content-Length", Door.MAX_BODY_BYTES + 1)
                    .body(" ".repeat(Door.MAX_BODY_BYTES + 1))),
        refusal(
            "413",
            "a long body in chunks",
            ask -> ask.chunked().body(" ".repeat(Door.MAX_BODY_BYTES + 1))),
        refusal("400", "deep JSON", ask -> ask.body("[".repeat(201) + "]".repeat(201))),
        refusal("400", "wide JSON", ask -> ask.body(members)));
  }

  private static Arguments refusal(String verdict, String what, UnaryOperator<Ask> request) {
    return arguments(what, request, verdict);
  }

  @ParameterizedTest(name = "{0}: {2}")
  @MethodSource("refusals")
  void refusalIsAProblemAndRunsNothing(String what, UnaryOperator<Ask> request, String verdict) {
    Ask ask = request.apply(door.ask("/orders"));

    assertProblem(ask.send(), verdict);
    assertThat(ask.runs()).as(what).isZero();
  }

  @Test
  void requestAtTheLimitsRuns() {
    String nested = "[".repeat(200) + "]".repeat(200);
    Ask ask =
        door.ask("/orders")
            .key("k".repeat(255))
            .body(nested + " ".repeat(Door.MAX_BODY_BYTES - nested.length()));

    assertThat(ask.send().verdict()).isEqualTo("201");
    assertThat(Till.SEEN.get(ask.id).get(0).get(":body")).hasSize(Door.MAX_BODY_BYTES);
  }

  @Test
  void duplicateOfARunningRequestGets409AndThenItsAnswer() {
    Ask ask = door.ask("/orders").act("hold");
    CompletableFuture<Got> first = ask.sendLater();
    Waiting.until(() -> ask.runs() == 1);

    Got duplicate = ask.send();
    Till.latch(ask.id).countDown();

    assertProblem(duplicate, "409 IN_PROGRESS");
    assertThat(duplicate.header("Retry-After")).isEqualTo("1");
    assertThat(duplicate.id()).isEqualTo(first.join().id());
    assertThat(ask.send().body()).isEqualTo(first.join().body());
    assertThat(ask.runs()).isOne();
  }

  @ParameterizedTest
  @ValueSource(strings = {"/orders", "/tx"})
  void racingDuplicatesRunOnce(String route) {
    Ask ask = door.ask(route);
    List<CompletableFuture<Got>> race = Stream.generate(ask::sendLater).limit(16).toList();

    assertThat(race.stream().map(answer -> answer.join().verdict()))
        .containsOnlyOnce("201")
        .isSubsetOf("201", "201 replayed", "409 IN_PROGRESS");
    assertThat(ask.runs()).isOne();
  }

  @Test
  void requestPastTheLimitOnCallsGets429AndRunsNothing() {
    List<Ask> asks =
        Stream.generate(() -> door.ask("/orders").act("hold")).limit(Door.MAX_CALLS + 1).toList();
    List<CompletableFuture<Got>> answers = asks.stream().map(Ask::sendLater).toList();
    Got refused = (Got) CompletableFuture.anyOf(answers.toArray(CompletableFuture[]::new)).join();
    asks.forEach(ask -> Till.latch(ask.id).countDown());

    assertProblem(refused, "429 OVERLOADED");
    assertThat(refused.header("Retry-After")).isEqualTo("1");
    for (int i = 0; i < asks.size(); i++) {
      assertThat(answers.get(i).join().status()).isEqualTo(asks.get(i).runs() == 0 ? 429 : 201);
    }
  }

  @Test
  void clientThatLeavesDoesNotStopItsHandler() throws IOException {
    Ask ask = door.ask("/tx").act("hold");
    try (Socket socket = ask.connect()) {
      socket.getOutputStream().write(ask.bytes());
      Waiting.until(() -> ask.runs() == 1);
      socket.setSoLinger(true, 0);
    }
    Till.latch(ask.id).countDown();

    Waiting.until(() -> ask.send().verdict().equals("201 replayed"));
    assertThat(door.sales(ask)).isOne();
    assertThat(ask.runs()).isOne();
  }

  @Test
  void handlerPastItsTimeoutIsUnknown() {
    Ask ask = door.ask("/slow").act("hold");
    CompletableFuture<Got> first = ask.sendLater();
    Waiting.until(() -> ask.runs() == 1);
    Waiting.until(() -> ask.send().verdict().equals(UNKNOWN));
    Till.latch(ask.id).countDown();

    assertProblem(first.join(), UNKNOWN);
    assertThat(first.join().json().get("retryable").getAsBoolean()).isFalse();
    assertThat(ask.runs()).isOne();
  }

  @Test
  void withoutItsDatabaseTheLedgerRunsNothingKeyed() {
    Ask ask = door.ask("/orders");
    door.relay.blackHole();
    Got refused = ask.send();
    Got passed = door.ask("/orders").key(null).send();
    door.relay.heal();
    door.relay.dropConnections();

    assertProblem(refused, "503 LEDGER_UNAVAILABLE");
    assertThat(refused.header("Retry-After")).isEqualTo("1");
    assertThat(ask.runs()).isZero();
    assertThat(passed.verdict()).isEqualTo("201");
    Waiting.until(() -> ask.send().verdict().equals("201"));
  }

  @Test
  void keyBelongsToOneCaller() {
    Ask ask = door.ask("/orders");
    Got ann = ask.send();
    Got ben = ask.header("X-Caller", "ben").send();

    assertThat(ben.verdict()).isEqualTo("201");
    assertThat(ben.id()).isNotEqualTo(ann.id());
    assertThat(ben.body()).isNotEqualTo(ann.body());
  }

  @Test
  void keyIsKeptForADay() {
    Ask ask = door.ask("/orders");
    Operation first = door.operation(ask.send());
    assertThat(first.getExpireTime().getSeconds() - first.getCompleteTime().getSeconds())
        .isEqualTo(Duration.ofDays(1).toSeconds());
  }

  @Test
  void handlerGetsItsOperationIdAndNoneOfTheClientsLedgerHeaders() {
    Ask ask =
        door.ask("/orders")
            .header("Opledger-Operation-Id", "forged")
            .header("Opledger-Attempt", "forged")
            .header("Opledger_Attempt", "forged");
    Got answer = ask.send();
    ask.key(null).send();

    assertThat(Till.SEEN.get(ask.id).get(0)).containsEntry("Opledger-Operation-Id", answer.id());
    assertThat(Till.SEEN.get(ask.id))
        .hasSize(2)
        .allSatisfy(seen -> assertThat(seen).doesNotContainValue("forged"));
  }

  @Test
  void replayIsReadableWhateverItsAcceptEncoding() {
    Ask ask = door.ask("/orders").act("gzip").header("Accept-Encoding", "br, gzip");
    Got first = ask.send();

    assertThat(Till.SEEN.get(ask.id).get(0)).containsEntry("Accept-Encoding", "identity");
    assertThat(ask.send().body()).isEqualTo(first.body());
    for (String accepted : Arrays.asList(null, "br", "gzip;q=0")) {
      Got replay = ask.header("Accept-Encoding", accepted).send();
      assertThat(replay.header("Content-Encoding")).isNull();
      assertThat(replay.json().get("run").getAsInt()).isOne();
    }
  }

  @Test
  void responseTooLargeToStoreIsSentOnceAndThen208() {
    Ask ask = door.ask("/orders").act("large").header("X-Bytes", 5 << 20);

    assertThat(ask.send().body()).hasSize(5 << 20);
    assertProblem(ask.send(), "208 APPLIED_WITHOUT_RESPONSE");
    assertThat(ask.runs()).isOne();
  }

  @Test
  void operatorSeesTheRequestItsLabelsAndItsResponse() {
    String trace = "4bf92f3577b34da6a3ce929d0e0e4736";
    Ask ask =
        door.ask("/fields?secret=1")
            .key(null)
            .header("traceparent", "00-" + trace + "-00f067aa0ba902b7-01");
    ask.body(
        "{\"meta\":{\"id\":\"" + ask.id + "\"},\"payee\":\"eve\",\"price\":{\"units\":12.50}}");
    Operation operation = door.operation(ask.send());

    assertThat(operation.getMethod()).isEqualTo("shop/http");
    assertThat(operation.getLabelsMap())
        .isEqualTo(Map.of("request", "POST /fields", "payee", "eve", "price.units", "12.50"));
    assertThat(operation.getTraceId()).isEqualTo(trace);
    assertThat(operation.getOutcome().getHttpStatus()).isEqualTo(201);
    assertThat(
            operation
                .getOutcome()
                .getResponse()
                .getStructValue()
                .getFieldsOrThrow("text")
                .getStringValue())
        .isEqualTo("é€");
    assertThat(ask.key("the field comes first").send().verdict()).isEqualTo("201 replayed");
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
      APPLIED     | 0   | {"order":7} | 200 replayed
      APPLIED     | 201 | {"order":7} | 201 replayed
      APPLIED     | 0   |             | 208 APPLIED_WITHOUT_RESPONSE
      APPLIED     | 204 |             | 204 replayed
      REJECTED    | 0   |             | 400 replayed
      REJECTED    | 402 |             | 402 replayed
      NOT_APPLIED | 0   |             | 201
      """)
  void findingSettlesAnUnknown(Finding finding, int status, String response, String retry)
      throws IOException {
    Ask ask = door.ask("/orders").status(500);
    ResolveOperationRequest.Builder request =
        about(ask.send()).setFinding(finding).setHttpStatus(status);
    if (response != null) {
      JsonFormat.parser().merge(response, request.getResponseBuilder());
    } else if (finding == Finding.REJECTED) {
      request.setMessage("The card was declined.");
    }
    door.operations().resolveOperation(request.build());

    Got again = ask.status(201).send();
    assertThat(again.verdict()).isEqualTo(retry);
    if (response != null) {
      assertThat(again.body()).isEqualTo(response);
      assertThat(again.header("Content-Type")).isEqualTo("application/json");
    } else if (finding == Finding.REJECTED) {
      assertThat(again.json().get("detail").getAsString()).isEqualTo("The card was declined.");
    }
  }

  @ParameterizedTest
  @CsvSource({"APPLIED,402", "APPLIED,307", "REJECTED,200", "REJECTED,429", "NOT_APPLIED,400"})
  void findingWhoseStatusSaysOtherwiseIsRefused(Finding finding, int status) {
    ResolveOperationRequest request =
        about(door.ask("/orders").status(500).send())
            .setFinding(finding)
            .setHttpStatus(status)
            .build();

    assertThatThrownBy(() -> door.operations().resolveOperation(request))
        .isInstanceOf(StatusRuntimeException.class)
        .hasMessageStartingWith("INVALID_ARGUMENT: http_status");
  }

  @ParameterizedTest
  @CsvSource({"201,208 APPLIED_WITHOUT_RESPONSE", "402,402 replayed", "499,499 replayed"})
  void redactionKeepsTheResultAndDropsTheResponse(int status, String retry) {
    Ask ask = door.ask("/orders").status(status);
    Got first = ask.send();
    door.operations()
        .redactOperations(
            RedactOperationsRequest.newBuilder().setId(first.id()).setReason("asked").build());

    Got again = ask.send();
    assertProblem(again, retry);
    assertThat(again.header("Location")).isNull();
    assertThat(door.operation(first).getLabelsMap()).isEmpty();
    assertThat(door.operation(first).getOutcome().getHttpStatus())
        .isEqualTo(status < 400 ? 208 : status);
  }

  private ResolveOperationRequest.Builder about(Got unknown) {
    return ResolveOperationRequest.newBuilder()
        .setId(unknown.id())
        .setEtag(door.operation(unknown).getEtag())
        .setEvidence("the provider's log");
  }

  private static void assertProblem(Got answer, String verdict) {
    assertThat(answer.verdict()).isEqualTo(verdict);
    assertThat(answer.header("Content-Type")).startsWith("application/problem+json");
    assertThat(answer.json().get("status").getAsInt()).isEqualTo(answer.status());
    assertThat(answer.json().get("detail").getAsString()).isNotBlank();
  }
}
