package dev.opledger.server.telemetry;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import dev.opledger.fixtures.Exchange;
import dev.opledger.fixtures.ServerProcess;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Waiting;
import dev.opledger.grpc.internal.wire.Headers;
import dev.opledger.server.Main;
import dev.opledger.server.proxy.Calls;
import dev.opledger.server.proxy.TestUpstream;
import io.grpc.Grpc;
import io.grpc.InsecureChannelCredentials;
import io.grpc.ManagedChannel;
import io.grpc.Metadata;
import io.grpc.Status;
import io.grpc.health.v1.HealthCheckResponse.ServingStatus;
import io.grpc.protobuf.services.HealthStatusManager;
import java.io.IOException;
import java.net.URI;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import org.awaitility.Awaitility;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.MethodOrderer;
import org.junit.jupiter.api.Order;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestMethodOrder;
import org.junit.jupiter.api.io.TempDir;

/** One proxy, started as the image and the Kubernetes example start it, with everything on. */
@TestMethodOrder(MethodOrderer.OrderAnnotation.class)
@Tag(Slow.TAG)
class WatchedProxyTest {
  private static final String PAY = "shop.Till/Pay";
  private static final String CLIENT_SPAN = "00f067aa0ba902b7";

  @AutoClose private static final TestDatabase database = TestDatabase.create();
  @AutoClose private static final TestUpstream upstream = new TestUpstream();
  @AutoClose private static final Collector collector = new Collector();
  private static final HealthStatusManager upstreamHealth = new HealthStatusManager();
  @AutoClose private static ServerProcess proxy;

  @AutoClose("shutdownNow")
  private static ManagedChannel channel;

  private static int metricsPort;

  private final String trace = UUID.randomUUID().toString().replace("-", "");

  @BeforeAll
  static void start(@TempDir Path folder) throws IOException {
    upstream.start(upstreamHealth.getHealthService());
    Path policy = folder.resolve("policy.yaml");
    Files.writeString(policy, "methods: [{match: shop.Till/*, timeout: 2m}]");
    Map<String, String> changed =
        Map.of(
            "--upstream",
            upstream.address(),
            "--listen",
            "127.0.0.1:0",
            "--metrics-listen",
            "127.0.0.1:0",
            "--timeout",
            "100ms",
            "--policy",
            policy.toString(),
            "--db-timeout",
            "2s");
    List<String> arguments = new ArrayList<>();
    for (String argument : DeployFiles.proxyArguments()) {
      String flag = argument.split("=", 2)[0];
      arguments.add(changed.containsKey(flag) ? flag + "=" + changed.get(flag) : argument);
    }
    arguments.add("--access-log");
    ServerProcess.Builder builder = ServerProcess.builder(arguments.toArray(String[]::new));
    for (String variable :
        DeployFiles.matches("(OPLEDGER_\\w+=\\S+)", DeployFiles.read("Dockerfile"))) {
      String[] parts = variable.split("=", 2);
      builder.environment(parts[0], parts[1].replaceFirst("0.0.0.0:\\d+", "127.0.0.1:0"));
    }
    proxy =
        builder
            .jvmFlags(
                "-XX:TieredStopAtLevel=1",
                "-XX:+UseSerialGC",
                "-Dorg.slf4j.simpleLogger.log.dev.opledger=debug")
            .environment("OPLEDGER_DB", database.url())
            .environment("OTEL_EXPORTER_OTLP_ENDPOINT", collector.endpoint())
            .environment("OTEL_EXPORTER_OTLP_HEADERS", "authorization=hidden-exporter-token")
            .environment("OTEL_BSP_SCHEDULE_DELAY", "50")
            .environment("OTEL_METRICS_EXPORTER", "otlp")
            .environment("OTEL_METRIC_EXPORT_INTERVAL", "50")
            .start();
    JsonObject ready =
        logLines().stream().filter(line -> line.has("listen")).findAny().orElseThrow();
    metricsPort = URI.create(ready.get("metrics").getAsString()).getPort();
    int port = URI.create("//" + ready.get("listen").getAsString()).getPort();
    channel =
        Grpc.newChannelBuilderForAddress("127.0.0.1", port, InsecureChannelCredentials.create())
            .build();
  }

  @BeforeEach
  void echo() {
    upstream.behave(TestUpstream.Call::echo);
    Waiting.until(() -> probe("readinessProbe") == 200);
  }

  @Test
  void aSpanIsTheChildOfTheClientsAndTheParentOfTheUpstreams() {
    String operation = send("first", "order").join().operationId();
    send("first", "order").join();
    send("first", "another order").join();
    send("", "order").join();

    Waiting.until(() -> collector.spansOf(trace).size() == 4);
    List<Collector.Span> spans = collector.spansOf(trace);
    assertThat(spans).extracting(Collector.Span::parent).containsOnly(CLIENT_SPAN);
    assertThat(spans).extracting(Collector.Span::name).containsOnly(PAY);
    assertThat(spans)
        .extracting(span -> span.attributes().get("opledger.result"))
        .containsExactly("executed", "replayed", "key_reused", "key_invalid");
    assertThat(spans.get(0).attributes()).containsEntry("opledger.operation_id", operation);
    assertThat(upstream.callsWith("first").get(0).headers().getAll(Headers.TRACEPARENT))
        .containsExactly("00-" + trace + "-" + spans.get(0).id() + "-01");
    assertThat(collector.everything()).containsPattern("(?s)service\\.name.{4}opledger");
  }

  @Test
  void aCallThatItsClientGaveUpIsTracedAndLogged() {
    upstream.behave(call -> {});
    CompletableFuture<Exchange<byte[]>> sent = send("given-up", "order");
    TestUpstream.Call held = arrived("given-up");
    sent.cancel(false);

    Waiting.until(() -> collector.spansOf(trace).size() == 1 && accessLines().size() == 1);
    held.echo();
    assertThat(collector.spansOf(trace).get(0).attributes())
        .containsEntry("opledger.result", "cancelled");
    assertThat(accessLines().get(0).get("code").getAsString()).isEqualTo("CANCELLED");
  }

  @Test
  void theAccessLogHasFieldsAndNoSpanOrLogHasASecret() {
    String operation = send("hidden-key", "hidden-request").join().operationId();
    send("hidden-key", "hidden-other-request").join();
    upstream.behave(call -> call.fail(Status.INTERNAL.withDescription("hidden-error")));
    send("hidden-key-2", "hidden-request").join();
    upstream.behave(call -> call.fail(Status.NOT_FOUND.withDescription("hidden-refusal")));
    send("hidden-key-3", "hidden-request").join();

    Waiting.until(() -> collector.spansOf(trace).size() == 4 && accessLines().size() == 4);
    assertThat(accessLines())
        .extracting(line -> line.get("code").getAsString() + " " + line.get("result").getAsString())
        .containsExactlyInAnyOrder(
            "OK executed",
            "INVALID_ARGUMENT key_reused",
            "UNKNOWN completion_unknown",
            "NOT_FOUND executed");
    assertThat(accessLines())
        .anySatisfy(
            line -> {
              assertThat(line.get("operation").getAsString()).isEqualTo(operation);
              assertThat(line.get("method").getAsString()).isEqualTo(PAY);
              assertThat(line.getAsJsonPrimitive("millis").isNumber()).isTrue();
            });
    assertThat(proxy.output())
        .contains("\"state\":\"COMPLETION_UNKNOWN\"")
        .doesNotContain("hidden-");
    assertThat(collector.everything()).doesNotContain("hidden-");
  }

  @Test
  void aRedactionIsFoundInTheLogByItsOperation() {
    String operation = send("erased", "order").join().operationId();
    JsonObject ready =
        logLines().stream().filter(line -> line.has("admin")).findAny().orElseThrow();
    String[] redact = {
      "ops", "redact", operation, "--reason=asked", "--admin=" + ready.get("admin").getAsString()
    };

    assertThat(Main.commandLine(redact).execute(redact)).isZero();

    Waiting.until(() -> proxy.output().contains("\"redacted\":1"));
    assertThat(proxy.output()).contains("\"operation\":\"" + operation + "\",\"redacted\":1");
  }

  @Test
  void everyMetricOfTheDashboardAndTheRulesExists() throws IOException {
    send("measured", "order").join();
    List<String> queries = new ArrayList<>(DeployFiles.dashboardQueries());
    queries.addAll(DeployFiles.alertQueries());
    Waiting.until(() -> metrics().contains("opledger_call_seconds_bucket"));
    List<String> published = new ArrayList<>(DeployFiles.matches("(?m)^(\\w+)", metrics()));
    published.add("up");

    assertThat(queries)
        .hasSizeGreaterThan(30)
        .allSatisfy(
            query -> assertThat(DeployFiles.metricsOf(query)).isNotEmpty().isSubsetOf(published));
  }

  @Test
  void aProxyWithoutItsUpstreamIsAliveAndNotReady() throws IOException {
    assertThat(metrics()).contains("opledger_upstream_healthy 1.0");
    upstreamHealth.setStatus("", ServingStatus.NOT_SERVING);
    try {
      Waiting.until(() -> probe("readinessProbe") == 503);
      assertThat(probe("livenessProbe")).isEqualTo(200);
      assertThat(probe("startupProbe")).isEqualTo(200);
      assertThat(metrics()).contains("opledger_upstream_healthy 0.0");
    } finally {
      upstreamHealth.setStatus("", ServingStatus.SERVING);
    }
  }

  @Test
  @Order(Integer.MAX_VALUE)
  void aShutdownWaitsForAMethodsOwnTimeoutAndSendsItsSpan() throws Exception {
    upstream.behave(call -> {});
    CompletableFuture<Exchange<byte[]>> sent = send("slow", "order");
    TestUpstream.Call held = arrived("slow");
    proxy.terminate();
    Waiting.until(() -> probe("readinessProbe") == 503);

    // By the flags alone, the ledger would give the call up after 6.1 seconds.
    Awaitility.await()
        .during(Duration.ofSeconds(7))
        .atMost(Duration.ofMinutes(1))
        .until(() -> !sent.isDone());
    assertThat(probe("livenessProbe")).isEqualTo(200);
    held.echo();

    assertThat(sent.join().verdict()).isEqualTo("OK");
    proxy.awaitExit();
    assertThat(collector.spansOf(trace)).hasSize(1);
    assertThat(collector.paths).containsOnly("/v1/traces");
    assertThat(logLines())
        .allSatisfy(
            line -> assertThat(line.keySet()).contains("time", "level", "logger", "message"));
  }

  private CompletableFuture<Exchange<byte[]>> send(String key, String request) {
    Metadata headers = Exchange.keyed(key);
    headers.put(Headers.ascii("x-user"), "hidden-caller");
    headers.put(Headers.ascii("authorization"), "Bearer hidden-token");
    headers.put(Headers.TRACEPARENT, "00-" + trace + "-" + CLIENT_SPAN + "-01");
    return Exchange.send(channel, Calls.method(PAY), headers, request.getBytes(UTF_8));
  }

  private static TestUpstream.Call arrived(String key) {
    Waiting.until(
        () -> upstream.callsWith(key).stream().anyMatch(call -> !call.requests().isEmpty()));
    return upstream.callsWith(key).get(0);
  }

  private static int probe(String name) throws IOException {
    return Page.get(metricsPort, DeployFiles.probePath(name)).status();
  }

  private static String metrics() throws IOException {
    return Page.get(metricsPort, "/metrics").text();
  }

  private List<JsonObject> accessLines() {
    return logLines().stream()
        .filter(line -> line.has("millis") && line.get("trace").getAsString().equals(trace))
        .toList();
  }

  /** Fails on a whole line that is not a JSON object. */
  private static List<JsonObject> logLines() {
    String output = proxy.output();
    return output
        .substring(0, output.lastIndexOf('\n') + 1)
        .lines()
        .map(line -> JsonParser.parseString(line).getAsJsonObject())
        .toList();
  }
}
