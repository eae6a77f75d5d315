package dev.opledger.it.http;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.zaxxer.hikari.HikariDataSource;
import dev.opledger.Attempt;
import dev.opledger.Codec;
import dev.opledger.Finding;
import dev.opledger.Reconciler;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Unchecked;
import dev.opledger.fixtures.Waiting;
import dev.opledger.http.ExceptionMapper;
import dev.opledger.http.HttpCallerResolver;
import dev.opledger.http.IdempotencyFilter;
import dev.opledger.jdbc.LedgerMetrics;
import dev.opledger.jdbc.PostgresLedger;
import io.micrometer.core.instrument.simple.SimpleMeterRegistry;
import io.opentelemetry.api.GlobalOpenTelemetry;
import io.opentelemetry.api.trace.Span;
import io.opentelemetry.sdk.OpenTelemetrySdk;
import io.opentelemetry.sdk.common.CompletableResultCode;
import io.opentelemetry.sdk.trace.SdkTracerProvider;
import io.opentelemetry.sdk.trace.data.SpanData;
import io.opentelemetry.sdk.trace.export.SimpleSpanProcessor;
import io.opentelemetry.sdk.trace.export.SpanExporter;
import jakarta.servlet.AsyncContext;
import jakarta.servlet.AsyncEvent;
import jakarta.servlet.DispatcherType;
import jakarta.servlet.Filter;
import jakarta.servlet.http.HttpServlet;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletRequestWrapper;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import java.security.Principal;
import java.sql.Connection;
import java.sql.Statement;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.Collection;
import java.util.Deque;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.Executor;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Consumer;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;

/** The engine's features through the filter, and what only a container can do to an attempt. */
class FilterTest {
  @AutoClose private static final TestDatabase database = TestDatabase.create();
  @AutoClose private static final HikariDataSource pool = database.pool(4);

  private final Deque<AutoCloseable> opened = new ArrayDeque<>();
  private final AtomicInteger runs = new AtomicInteger();
  private final String service = "s" + UUID.randomUUID();
  private PostgresLedger ledger;

  @BeforeAll
  static void createTable() {
    database.execute(Till.TABLE);
  }

  @AfterEach
  void stop() {
    opened.forEach(resource -> Unchecked.run(resource::close));
  }

  @Test
  void stepChargesOnceThoughItsHandlerFailsAfterIt() {
    AtomicInteger charges = new AtomicInteger();
    int port =
        serve(
            Container.TOMCAT,
            filter(it -> {}).transactional("*").build(),
            (request, response) -> {
              String charge =
                  Attempt.current()
                      .step(
                          "charge",
                          "5 EUR",
                          Codec.text(),
                          step -> "ch_" + charges.incrementAndGet());
              response.setStatus(runs.get() == 1 ? 500 : 201);
              response.getWriter().print(charge);
            });
    Ask ask = new Ask(port, "/orders");

    assertThat(ask.send().verdict()).isEqualTo("409 IN_PROGRESS");
    assertThat(ask.send().body()).isEqualTo("ch_1");
    assertThat(
            database.queryStrings(
                "SELECT state FROM opledger.operation WHERE method = ?", service + "/http#charge"))
        .containsExactly("COMMITTED");
  }

  @Test
  void reconcilerSettlesAnUnknown() {
    Reconciler found =
        id ->
            Optional.of(
                Finding.applied("the provider has it")
                    .withResponse("{}".getBytes(UTF_8))
                    .withHttpStatus(201));
    Ask ask =
        new Ask(
            serve(
                Container.JETTY,
                filter(it -> it.reconciler(service + "/http", found)).build(),
                (request, response) -> response.sendError(502)),
            "/pay");

    assertThat(ask.send().verdict()).isEqualTo("500 COMPLETION_UNKNOWN");
    Waiting.until(() -> ask.send().verdict().equals("201 replayed"));
    assertThat(runs).hasValue(1);
  }

  @Test
  void runOfUnknownsPausesItsRouteThoughAnotherWorks() {
    Filter filter = filter(it -> it.pauseAfter(3)).requireKey("POST /pay").build();
    SimpleMeterRegistry metrics = new SimpleMeterRegistry();
    new LedgerMetrics(ledger).bindTo(metrics);
    int port =
        serve(
            Container.JETTY,
            filter,
            (request, response) ->
                response.setStatus(request.getRequestURI().equals("/pay") ? 500 : 201));

    for (int i = 0; i < 3; i++) {
      assertThat(new Ask(port, "/pay").send().verdict()).isEqualTo("500 COMPLETION_UNKNOWN");
      assertThat(new Ask(port, "/orders").send().verdict()).isEqualTo("201");
    }

    // A trial passes now and then.
    Waiting.until(() -> new Ask(port, "/pay").send().verdict().equals("503 NOT_APPLIED"));
    assertThat(
            metrics
                .get("opledger.pauses")
                .tag("method", service + "/http POST /pay")
                .counter()
                .count())
        .isOne();
    assertThat(
            metrics
                .get("opledger.calls")
                .tags("method", service + "/http", "result", "executed")
                .counter()
                .count())
        .isEqualTo(3);
  }

  @ParameterizedTest
  @CsvSource({"TOMCAT,POST /orders", "JETTY,POST /orders", "TOMCAT,post /shop/orders/"})
  void routeMayHaveTheContextPathOrNot(Container container, String route) throws Exception {
    Filter filter = filter(it -> {}).requireKey(route).build();
    Container.Running server =
        container.start("/shop", context -> Container.mount(context, new Till(pool), filter));
    opened.push(server);

    for (String path :
        List.of(
            "/shop/orders",
            "/shop/orders/",
            "/shop//orders",
            "/shop/%6frders",
            "/shop/x/../orders")) {
      assertThat(new Ask(server.port(), path).key(null).send().verdict())
          .as(path)
          .isEqualTo("400 KEY_MISSING");
    }
    assertThat(new Ask(server.port(), "/shop/ordersx").key(null).send().verdict()).isEqualTo("201");
  }

  @ParameterizedTest
  @EnumSource(Container.class)
  void asynchronousTransactionCommitsWithItsOutcome(Container container) {
    int port =
        serve(
            container,
            filter(it -> {}).transactional("*").build(),
            (request, response) -> {
              AsyncContext async = request.startAsync();
              async.start(
                  () ->
                      Unchecked.run(
                          () -> {
                            new Till(ledger.dataSource()).service(request, response);
                            async.complete();
                          }));
            });
    Ask sold = new Ask(port, "/tx");
    Ask refused = new Ask(port, "/tx").status(402);
    Ask broken = new Ask(port, "/tx").act("throw");

    assertThat(Stream.of(sold, sold, refused, broken).map(ask -> ask.send().verdict()))
        .containsExactly("201", "201 replayed", "402", "500");
    assertThat(
            database.queryStrings(
                "SELECT id FROM sale WHERE id IN (?, ?, ?)", sold.id, refused.id, broken.id))
        .containsExactly(sold.id);
  }

  @ParameterizedTest
  @EnumSource(Container.class)
  void asynchronousHandlerPastTheTimeoutIsUnknownUntilItsLateResult(Container container)
      throws IOException {
    CompletableFuture<AsyncContext> started = new CompletableFuture<>();
    Filter filter = filter(it -> {}).timeout("*", Duration.ofSeconds(2)).build();
    Ask ask =
        new Ask(
            serve(
                container,
                filter,
                (request, response) -> {
                  AsyncContext async = request.startAsync();
                  async.setTimeout(50);
                  started.complete(async);
                }),
            "/pay");

    assertThat(ask.send().verdict()).isEqualTo("500 COMPLETION_UNKNOWN");
    HttpServletResponse late = (HttpServletResponse) started.join().getResponse();
    late.setStatus(201);
    late.setContentType("text/plain;charset=UTF-8");
    late.getWriter().print("é");
    started.join().complete();

    Waiting.until(() -> ask.send().verdict().equals("201 replayed"));
    assertThat(ask.send().body()).isEqualTo(new String("é".getBytes(UTF_8), ISO_8859_1));
    assertThat(runs).hasValue(1);
  }

  @ParameterizedTest
  @EnumSource(Container.class)
  void dispatchThatGoesRoundTheFilterIsNoSuccess(Container container) {
    Filter filter = filter(it -> {}).build();
    Filter requestsOnly =
        (request, response, chain) -> {
          if (request.getDispatcherType() == DispatcherType.REQUEST) {
            filter.doFilter(request, response, chain);
          } else {
            chain.doFilter(request, response);
          }
        };
    Ask ask =
        new Ask(
            serve(
                container,
                requestsOnly,
                (request, response) -> {
                  if (request.getDispatcherType() == DispatcherType.REQUEST) {
                    request.startAsync().dispatch();
                  }
                }),
            "/pay");

    assertThat(ask.send().status()).isEqualTo(500);
    assertThat(ask.send().verdict()).isEqualTo("500 COMPLETION_UNKNOWN");
  }

  @Test
  void mappedExceptionCountsAsItsStatus() {
    ExceptionMapper mapper =
        (thrown, request, response) -> {
          response.setStatus(402);
          return true;
        };
    Ask ask =
        new Ask(
            serve(
                Container.TOMCAT,
                filter(it -> {}).exceptionMapper(mapper).build(),
                (request, response) -> {
                  response.setHeader("Location", "/orders/1");
                  response.getWriter().print("half");
                  response.flushBuffer();
                  throw new IllegalStateException();
                }),
            "/pay");

    assertThat(ask.send().plain()).isEqualTo(new Got(402, Map.of(), ""));
    assertThat(ask.send().verdict()).isEqualTo("402 replayed");
  }

  @Test
  void bodyThatAnEarlierFilterHasReadRunsNothing() {
    Filter filter = filter(it -> {}).build();
    Filter reading =
        (request, response, chain) -> {
          var unused = request.getInputStream().readAllBytes();
          filter.doFilter(request, response, chain);
        };

    int port = serve(Container.TOMCAT, reading, (request, response) -> {});

    assertThat(new Ask(port, "/pay").send().status()).isEqualTo(500);
    assertThat(new Ask(port, "/pay").chunked().send().status()).isEqualTo(500);
    assertThat(runs).hasValue(0);
  }

  @ParameterizedTest
  @CsvSource({
    "/tx,false,500",
    "/tx,true,500",
    "/pay,false,500 COMPLETION_UNKNOWN",
    "/pay,true,500 COMPLETION_UNKNOWN"
  })
  void handlerThatSetsTheContainersOwnStatusStoresNoOutcome(
      String path, boolean later, String verdict) {
    ExceptionMapper refusing =
        (thrown, request, response) -> {
          response.setStatus(400);
          return true;
        };
    Filter filter = filter(it -> {}).transactional("/tx").exceptionMapper(refusing).build();
    Filter keeping =
        (request, response, chain) -> {
          request.setAttribute("real", response);
          filter.doFilter(request, response, chain);
        };
    SameServletTest.Script script =
        (request, response) -> {
          HttpServletResponse real = (HttpServletResponse) request.getAttribute("real");
          if (later) {
            AsyncContext async = request.startAsync();
            async.start(
                () -> {
                  real.setStatus(402);
                  async.complete();
                });
          } else {
            real.setStatus(402);
          }
        };

    assertThat(new Ask(serve(Container.TOMCAT, keeping, script), path).send().verdict())
        .isEqualTo(verdict);
  }

  @ParameterizedTest
  @CsvSource(
      textBlock =
          """
          # path, the work has written, the listener's status, from another thread, verdict
          /tx,    true,  200, false, 503 NOT_APPLIED
          /tx,    true,  202, false, 503 NOT_APPLIED
          /tx,    true,  400, true,  503 NOT_APPLIED
          /tx,    false, 503, false, 500 COMPLETION_UNKNOWN
          /pay,   false, 200, false, 500 COMPLETION_UNKNOWN
          /pay,   false, 409, true,  500 COMPLETION_UNKNOWN
          /pay,   false, 202, true,  202
          """)
  void answerToAnAsynchronousTimeoutSettlesNoUnfinishedWork(
      String path, boolean written, int status, boolean handsOff, String verdict) {
    String sale = UUID.randomUUID().toString();
    Executor answering =
        handsOff ? CompletableFuture.delayedExecutor(100, TimeUnit.MILLISECONDS) : Runnable::run;
    SameServletTest.Script script =
        (request, response) -> {
          if (written) {
            try (Connection connection = ledger.dataSource().getConnection();
                Statement statement = connection.createStatement()) {
              statement.execute("INSERT INTO sale VALUES ('" + sale + "')");
            }
          }
          AsyncContext async = request.startAsync();
          async.setTimeout(50);
          async.addListener(
              new SameServletTest.OnTimeout() {
                @Override
                public void onTimeout(AsyncEvent event) {
                  answering.execute(
                      () -> {
                        response.setStatus(status);
                        async.complete();
                      });
                }
              });
        };
    int port = serve(Container.JETTY, filter(it -> {}).transactional("/tx").build(), script);

    assertThat(new Ask(port, path).send().verdict()).isEqualTo(verdict);
    assertThat(database.queryStrings("SELECT id FROM sale WHERE id = ?", sale)).isEmpty();
  }

  @Test
  void earlierFilterThatTriesAgainDoesNotRunTheHandlerAgain() {
    Filter filter = filter(it -> {}).build();
    Filter twice =
        (request, response, chain) -> {
          filter.doFilter(request, response, chain);
          filter.doFilter(request, response, chain);
        };
    Ask ask = new Ask(serve(Container.JETTY, twice, (request, response) -> {}), "/pay").body("");

    assertThat(ask.send().verdict()).isEqualTo("200 replayed");
    assertThat(runs).hasValue(1);
  }

  @Test
  void spanSurroundsTheHandlerAndHasNoPath() {
    List<SpanData> spans = new CopyOnWriteArrayList<>();
    SpanExporter collector =
        new SpanExporter() {
          @Override
          public CompletableResultCode export(Collection<SpanData> ended) {
            spans.addAll(ended);
            return CompletableResultCode.ofSuccess();
          }

          @Override
          public CompletableResultCode flush() {
            return CompletableResultCode.ofSuccess();
          }

          @Override
          public CompletableResultCode shutdown() {
            return CompletableResultCode.ofSuccess();
          }
        };
    GlobalOpenTelemetry.resetForTest();
    opened.push(GlobalOpenTelemetry::resetForTest);
    OpenTelemetrySdk.builder()
        .setTracerProvider(
            SdkTracerProvider.builder()
                .addSpanProcessor(SimpleSpanProcessor.create(collector))
                .build())
        .buildAndRegisterGlobal();
    int port =
        serve(
            Container.JETTY,
            filter(it -> {}).build(),
            (request, response) ->
                response.getWriter().print(Span.current().getSpanContext().getSpanId()));

    Got answer = new Ask(port, "/customers/eve").send();

    assertThat(spans)
        .singleElement()
        .satisfies(
            span -> {
              assertThat(span.getSpanId()).isEqualTo(answer.body());
              assertThat(span.getName()).isEqualTo(service + "/http");
              assertThat(span.getAttributes().asMap().values())
                  .containsExactlyInAnyOrder("POST", 200L, "executed", answer.id());
            });
  }

  @Test
  void manualsFilterNeedsAKeyAndAnAuthenticatedUser() throws Exception {
    var unused = filter(it -> {});
    Filter signIn =
        (request, response, chain) ->
            chain.doFilter(
                new HttpServletRequestWrapper((HttpServletRequest) request) {
                  @Override
                  public Principal getUserPrincipal() {
                    return getHeader("X-Caller") == null ? null : () -> getHeader("X-Caller");
                  }
                },
                response);
    Container.Running server =
        Container.TOMCAT.start(
            "",
            context -> {
              Container.mount(context, new Till(pool), signIn);
              ManualExample.protect(context, ledger);
            });
    opened.push(server);
    Ask ask = new Ask(server.port(), "/payouts/1");

    assertThat(ask.status(429).send().verdict()).isEqualTo("429");
    assertThat(ask.status(201).send().verdict()).isEqualTo("201");
    assertThat(ask.header("X-Caller", null).send().verdict()).isEqualTo("401 CALLER_UNKNOWN");
    assertThat(ask.key(null).send().verdict()).isEqualTo("400 KEY_MISSING");
  }

  @Test
  void builderRefusesWhatCannotHaveBeenMeant() {
    IdempotencyFilter.Builder builder = filter(it -> {}).requireKey("POST /orders/*");

    assertThatThrownBy(() -> builder.transactional("POST /orders/{id}/refund"))
        .hasMessageContaining("can never apply");
    assertThatThrownBy(() -> builder.skip("POST /orders/*"))
        .hasMessageContaining("can never apply");
    assertThatThrownBy(() -> builder.requireKey("GET /pay"))
        .hasMessageContaining("always passes through");
    assertThatThrownBy(() -> builder.requireKey("orders")).hasMessageContaining("is not a route");
    assertThatThrownBy(() -> builder.notAppliedCodes("/pay", 302))
        .hasMessageContaining("not an error status");
    assertThatThrownBy(() -> builder.labelFields("/pay", "request"))
        .hasMessageContaining("verb and the path");
    assertThatThrownBy(
            () -> IdempotencyFilter.builder(ledger, "a/b", HttpCallerResolver.singleCaller()))
        .hasMessageContaining("a service's name");
  }

  private IdempotencyFilter.Builder filter(Consumer<PostgresLedger.Builder> settings) {
    PostgresLedger.Builder builder = PostgresLedger.builder(database.url()).transactions(pool);
    settings.accept(builder);
    ledger = builder.start();
    opened.push(ledger);
    return IdempotencyFilter.builder(ledger, service, HttpCallerResolver.singleCaller());
  }

  @SuppressWarnings("serial")
  private int serve(Container container, Filter filter, SameServletTest.Script script) {
    HttpServlet servlet =
        new HttpServlet() {
          @Override
          protected void service(HttpServletRequest request, HttpServletResponse response) {
            runs.incrementAndGet();
            Unchecked.run(() -> script.run(request, response));
          }
        };
    Container.Running server = container.serve(servlet, filter);
    opened.push(server);
    return server.port();
  }
}
