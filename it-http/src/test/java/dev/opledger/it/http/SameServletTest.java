package dev.opledger.it.http;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.Objects.requireNonNullElse;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.params.provider.Arguments.arguments;

import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Unchecked;
import dev.opledger.http.HttpCallerResolver;
import dev.opledger.http.IdempotencyFilter;
import dev.opledger.jdbc.PostgresLedger;
import jakarta.servlet.AsyncContext;
import jakarta.servlet.AsyncEvent;
import jakarta.servlet.AsyncListener;
import jakarta.servlet.DispatcherType;
import jakarta.servlet.Filter;
import jakarta.servlet.MultipartConfigElement;
import jakarta.servlet.ReadListener;
import jakarta.servlet.RequestDispatcher;
import jakarta.servlet.ServletInputStream;
import jakarta.servlet.WriteListener;
import jakarta.servlet.http.HttpServlet;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import jakarta.servlet.http.Part;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.nio.file.Path;
import java.util.Collections;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Function;
import java.util.function.UnaryOperator;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.TestInstance;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.MethodSource;

/** The test of the filter is the same servlet without it, in the same container. */
@TestInstance(TestInstance.Lifecycle.PER_CLASS)
class SameServletTest {
  private static final String FORM = "application/x-www-form-urlencoded";
  private static final String PARTS =
      "--b\r\nContent-Disposition: form-data; name=\"a\"\r\n\r\n1\r\n--b\r\nContent-Disposition: form-data; name=\"f\"; filename=\"é.txt\"\r\nContent-Type: text/plain\r\n\r\n%s\r\n--b--\r\n";

  interface Script {
    void run(HttpServletRequest request, HttpServletResponse response) throws Exception;
  }

  private final Map<String, Script> scripts = new ConcurrentHashMap<>();
  private final Map<String, AtomicInteger> runs = new ConcurrentHashMap<>();
  private final Map<Container, List<Container.Running>> servers = new ConcurrentHashMap<>();
  private final TestDatabase database = TestDatabase.create();
  private final PostgresLedger ledger = PostgresLedger.builder(database.url()).start();

  @AfterAll
  void stop() {
    servers.values().forEach(pair -> pair.forEach(Container.Running::close));
    ledger.close();
    database.close();
  }

  Stream<Arguments> servlets() {
    Script parameters =
        (request, response) ->
            say(
                response,
                describe(request.getParameterMap())
                    + request.getParameter("a")
                    + Collections.list(request.getParameterNames()).size());
    Script raw =
        (request, response) ->
            response.getOutputStream().write(request.getInputStream().readAllBytes());
    Script parts =
        (request, response) -> {
          for (Part part : request.getParts()) {
            say(
                response,
                part.getName()
                    + part.getSubmittedFileName()
                    + part.getContentType()
                    + new String(part.getInputStream().readAllBytes(), UTF_8));
          }
          parameters.run(request, response);
        };
    UnaryOperator<Ask> form = ask -> ask.target("/s?a=0&q=1").body(FORM, "a=1&b=%C3%A9+x&a=2&c");
    UnaryOperator<Ask> upload =
        ask -> ask.body("multipart/form-data; boundary=b", PARTS.formatted("x"));
    UnaryOperator<Ask> json = ask -> ask.body("{\"a\":\"é\"}");
    return Stream.of(
            arguments("a form's parameters", form, parameters),
            arguments(
                "a form with a charset",
                form.andThen(ask -> ask.header("Content-Type", FORM + "; charset=UTF-8")),
                parameters),
            arguments("a form of a PUT", form.andThen(ask -> ask.verb("PUT")), parameters),
            arguments(
                "a form that an earlier filter has parsed",
                form.andThen(ask -> ask.header("X-Parse", "yes")),
                parameters),
            arguments(
                "a form in chunks that an earlier filter has parsed",
                form.andThen(ask -> ask.chunked().header("X-Parse", "yes")),
                parameters),
            arguments("a form's bytes", form, raw),
            script(
                "a form's bytes, and then parameters",
                form,
                (request, response) -> {
                  raw.run(request, response);
                  response.getOutputStream().print(describe(request.getParameterMap()));
                }),
            script(
                "an encoding that the handler sets",
                json,
                (request, response) -> {
                  request.setCharacterEncoding("UTF-8");
                  say(response, request.getReader().readLine());
                }),
            script(
                "a reader",
                json,
                (request, response) ->
                    say(response, request.getReader().readLine() + request.getContentLength())),
            arguments("parts", upload.andThen(ask -> ask.target("/upload")), parts),
            arguments(
                "parts that an earlier filter has parsed",
                upload.andThen(ask -> ask.target("/upload").header("X-Parse", "yes")),
                parts),
            arguments("the bytes of parts", upload, raw),
            arguments("the bytes of parts in chunks", upload.andThen(Ask::chunked), raw),
            arguments(
                "the bytes of related parts",
                upload.andThen(
                    ask ->
                        ask.target("/upload")
                            .header("Content-Type", "multipart/related; boundary=b")),
                raw),
            script(
                "a writer with no charset",
                json,
                (request, response) -> {
                  response.setContentType("application/json");
                  response.getWriter().print("\"é€\"");
                  response.setCharacterEncoding("UTF-16");
                }),
            script(
                "dates, numbers and a locale",
                json,
                (request, response) -> {
                  response.setDateHeader("Last-Modified", 86_400_000);
                  response.setIntHeader("X-Count", 3);
                  response.setLocale(Locale.CANADA_FRENCH);
                  response.addHeader("Vary", "Accept");
                }),
            script(
                "a header and a status after a flush",
                json,
                (request, response) -> {
                  say(response, "early");
                  response.flushBuffer();
                  response.setHeader("X-Late", "1");
                  response.setStatus(400);
                  say(response, " late " + response.isCommitted());
                }),
            script(
                "a buffer that is reset",
                json,
                (request, response) -> {
                  say(response, "draft");
                  response.resetBuffer();
                  say(response, "final");
                }),
            script(
                "sendError with the container's page",
                json,
                (request, response) -> {
                  response.setHeader("X-Own", "1");
                  response.sendError(404, "no such order");
                  response.getOutputStream().print("ignored");
                }),
            script(
                "sendError with the application's page",
                json,
                (request, response) -> response.sendError(410, "sold out")),
            script("a redirect", json, (request, response) -> response.sendRedirect("/orders/1")),
            script(
                "a forward",
                json,
                (request, response) ->
                    request
                        .getServletContext()
                        .getRequestDispatcher("/inner?z=1")
                        .forward(request, response)),
            script(
                "an include",
                form,
                (request, response) -> {
                  say(response, "before ");
                  request.getRequestDispatcher("/inner?z=1").include(request, response);
                  say(response, " after");
                }),
            script(
                "an answer from another thread",
                json,
                (request, response) -> {
                  AsyncContext async = request.startAsync();
                  new Thread(
                          () ->
                              Unchecked.run(
                                  () -> {
                                    ((HttpServletResponse) async.getResponse()).setStatus(202);
                                    raw.run(
                                        (HttpServletRequest) async.getRequest(),
                                        (HttpServletResponse) async.getResponse());
                                    async.complete();
                                  }))
                      .start();
                }),
            script(
                "complete within the dispatch",
                json,
                (request, response) -> {
                  AsyncContext async = request.startAsync();
                  say(response, "at once");
                  async.complete();
                }),
            script(
                "sendError from another thread",
                json,
                (request, response) -> {
                  AsyncContext async = request.startAsync();
                  async.start(
                      () ->
                          Unchecked.run(
                              () -> {
                                response.sendError(410, "later");
                                async.complete();
                              }));
                }),
            script(
                "an asynchronous dispatch",
                form,
                (request, response) -> {
                  AsyncContext async = request.startAsync();
                  async.start(() -> async.dispatch("/inner?z=1"));
                }),
            script(
                "an asynchronous dispatch at once",
                json,
                (request, response) -> request.startAsync(request, response).dispatch("/inner")),
            script(
                "a listener that answers a timeout",
                json,
                (request, response) -> {
                  AsyncContext async = request.startAsync();
                  async.setTimeout(50);
                  async.addListener(new OnTimeout());
                }),
            script("non-blocking input and output", json, SameServletTest::echoWithoutBlocking))
        .flatMap(
            row ->
                Stream.of(Container.values())
                    .map(
                        container ->
                            arguments(container, row.get()[0], row.get()[1], row.get()[2])));
  }

  private static Arguments script(String what, UnaryOperator<Ask> request, Script script) {
    return arguments(what, request, script);
  }

  @ParameterizedTest(name = "{0}: {1}")
  @MethodSource("servlets")
  void clientSeesWhatItWouldWithNoFilterAndSoDoesItsRetry(
      Container container, String what, Function<Ask, Ask> request, Script script) {
    Got expected = ask(container, false, request, script).send();
    Ask ask = ask(container, true, request, script);
    Got first = ask.send();
    Got replay = ask.send();

    assertThat(expected.status()).as(what).isLessThan(500);
    assertThat(first.plain()).as(what).isEqualTo(expected.plain());
    assertThat(replay.plain()).as(what).isEqualTo(expected.plain());
    assertThat(replay.verdict()).endsWith("replayed");
    assertThat(replay.id()).isNotNull().isEqualTo(first.id());
    assertThat(runs.get(ask.id)).hasValue(1);
  }

  @ParameterizedTest
  @EnumSource(Container.class)
  void formIsTheSameRequestWhoeverHasParsedIt(Container container) {
    Ask ask =
        ask(
            container,
            true,
            it -> it.target("/s?a=0").body(FORM, "a=1&b=%C3%A9"),
            (request, response) -> {});

    assertThat(ask.send().verdict()).isEqualTo("200");
    assertThat(ask.header("X-Parse", "yes").send().verdict()).isEqualTo("200 replayed");
    assertThat(ask.body(FORM, "a=2&b=%C3%A9").send().verdict()).isEqualTo("422 KEY_REUSED");
  }

  @ParameterizedTest
  @EnumSource(Container.class)
  void servletsLimitOnPartsHolds(Container container) {
    Ask ask =
        ask(
            container,
            true,
            it ->
                it.target("/upload")
                    .body("multipart/form-data; boundary=b", PARTS.formatted("x".repeat(50_000))),
            (request, response) -> say(response, "read " + request.getParts().size()));

    assertThat(ask.send().status()).isBetween(400, 413);
  }

  @ParameterizedTest
  @EnumSource(Container.class)
  void parametersThatCannotBeReadAreRefusedAndNotUnknown(Container container) {
    Script reading = (request, response) -> say(response, request.getParameter("a"));
    for (UnaryOperator<Ask> malformed :
        List.<UnaryOperator<Ask>>of(it -> it.body(FORM, "a=%zz"), it -> it.target("/s?a=%zz"))) {
      Ask ask = ask(container, true, malformed, reading);

      int expected = ask(container, false, malformed, reading).send().status();

      assertThat(expected).isLessThan(500);
      assertThat(ask.send().verdict()).isEqualTo(String.valueOf(expected));
      assertThat(ask.send().verdict()).isEqualTo(expected + " replayed");
    }
  }

  @ParameterizedTest
  @EnumSource(Container.class)
  void sessionsCookieIsSentOnceAndAnEarlierFiltersHeaderIsNeverStored(Container container) {
    Ask ask =
        ask(
            container,
            true,
            it -> it.header("X-Trace", "one"),
            (request, response) -> {
              request.getSession();
              response.addHeader("Set-Cookie", "own=1");
              say(response, "hello");
            });
    Got first = ask.send();
    Got replay = ask.header("X-Trace", "two").send();

    assertThat(first.headers().get("set-cookie"))
        .hasSize(2)
        .anyMatch(cookie -> cookie.startsWith("JSESSIONID"))
        .contains("own=1");
    assertThat(first.header("X-Trace")).isEqualTo("one");
    assertThat(replay.header("Set-Cookie")).isNull();
    assertThat(replay.header("X-Trace")).isEqualTo("two");
  }

  private Ask ask(
      Container container, boolean filtered, Function<Ask, Ask> request, Script script) {
    List<Container.Running> pair =
        servers.computeIfAbsent(container, it -> List.of(start(it, false), start(it, true)));
    Ask ask = request.apply(new Ask(pair.get(filtered ? 1 : 0).port(), "/s"));
    scripts.put(ask.id, script);
    runs.put(ask.id, new AtomicInteger());
    return ask;
  }

  private Container.Running start(Container container, boolean filtered) {
    Filter earlier =
        (request, response, chain) -> {
          HttpServletRequest http = (HttpServletRequest) request;
          if (request.getDispatcherType() == DispatcherType.REQUEST) {
            ((HttpServletResponse) response)
                .setHeader("X-Trace", requireNonNullElse(http.getHeader("X-Trace"), "none"));
            ((HttpServletResponse) response).setHeader("Vary", "Origin");
          }
          if (http.getHeader("X-Parse") != null) {
            var unused = request.getParameter("a");
          }
          chain.doFilter(request, response);
        };
    Filter idempotency =
        filtered
            ? IdempotencyFilter.builder(ledger, "shop", HttpCallerResolver.singleCaller()).build()
            : (request, response, chain) -> chain.doFilter(request, response);
    return Unchecked.get(
        () ->
            container.start(
                "",
                context -> {
                  Container.mount(context, new Scripted(), earlier, idempotency);
                  var upload = context.addServlet("upload", new Scripted());
                  upload.addMapping("/upload");
                  upload.setMultipartConfig(
                      new MultipartConfigElement(
                          Path.of("target").toAbsolutePath().toString(), 1_000, -1, 10_000));
                }));
  }

  @SuppressWarnings("serial")
  private final class Scripted extends HttpServlet {
    @Override
    protected void service(HttpServletRequest request, HttpServletResponse response)
        throws IOException {
      if (request.getDispatcherType() == DispatcherType.REQUEST) {
        String id = request.getHeader("X-Case");
        runs.get(id).incrementAndGet();
        Unchecked.run(() -> scripts.get(id).run(request, response));
      } else if (request.getDispatcherType() == DispatcherType.ERROR) {
        say(response, "page: " + request.getAttribute(RequestDispatcher.ERROR_MESSAGE));
      } else {
        response.setHeader("X-Inner", "1");
        say(response, request.getDispatcherType() + describe(request.getParameterMap()));
      }
    }
  }

  static class OnTimeout implements AsyncListener {
    @Override
    public void onTimeout(AsyncEvent event) throws IOException {
      HttpServletResponse response = (HttpServletResponse) event.getAsyncContext().getResponse();
      response.setStatus(202);
      say(response, "queued");
      event.getAsyncContext().complete();
    }

    @Override
    public void onComplete(AsyncEvent event) {}

    @Override
    public void onError(AsyncEvent event) {}

    @Override
    public void onStartAsync(AsyncEvent event) {}
  }

  private static void echoWithoutBlocking(HttpServletRequest request, HttpServletResponse response)
      throws IOException {
    AsyncContext async = request.startAsync();
    ServletInputStream in = request.getInputStream();
    ByteArrayOutputStream read = new ByteArrayOutputStream();
    WriteListener echo =
        new WriteListener() {
          @Override
          public void onWritePossible() throws IOException {
            if (read.size() > 0 && response.getOutputStream().isReady()) {
              read.writeTo(response.getOutputStream());
              read.reset();
            }
            if (response.getOutputStream().isReady()) {
              async.complete();
            }
          }

          @Override
          public void onError(Throwable failure) {
            async.complete();
          }
        };
    in.setReadListener(
        new ReadListener() {
          @Override
          public void onDataAvailable() throws IOException {
            while (!in.isFinished() && in.isReady()) {
              byte[] part = new byte[4];
              read.write(part, 0, Math.max(0, in.read(part)));
            }
          }

          @Override
          public void onAllDataRead() throws IOException {
            response.getOutputStream().setWriteListener(echo);
          }

          @Override
          public void onError(Throwable failure) {
            async.complete();
          }
        });
  }

  private static void say(HttpServletResponse response, String text) throws IOException {
    response.setContentType("text/plain;charset=utf-8");
    response.getWriter().print(text);
  }

  private static String describe(Map<String, String[]> parameters) {
    return new TreeMap<>(parameters)
        .entrySet().stream()
            .map(each -> each.getKey() + List.of(each.getValue()))
            .collect(Collectors.joining(" "));
  }
}
