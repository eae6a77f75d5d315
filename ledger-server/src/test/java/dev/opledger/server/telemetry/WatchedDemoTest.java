package dev.opledger.server.telemetry;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.junit.jupiter.api.Assumptions.assumeFalse;

import dev.opledger.fixtures.BankClient;
import dev.opledger.fixtures.Ports;
import dev.opledger.fixtures.ServerProcess;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Waiting;
import java.io.File;
import java.io.IOException;
import java.net.URLEncoder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.stream.Collectors;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.MethodOrderer;
import org.junit.jupiter.api.Order;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestMethodOrder;
import org.junit.jupiter.api.io.TempDir;

/** One demo with plain logs, and with nothing of OpenTelemetry on its class path. */
@TestMethodOrder(MethodOrderer.OrderAnnotation.class)
@Tag(Slow.TAG)
class WatchedDemoTest {
  @AutoClose private static final TestDatabase database = TestDatabase.create();

  @AutoClose
  private static final ServerProcess demo =
      ServerProcess.builder(
              "demo", "--db", database.url(), "--metrics-listen", "127.0.0.1:0", "--access-log")
          .environment(
              "CLASSPATH",
              Arrays.stream(System.getProperty("java.class.path").split(File.pathSeparator))
                  .filter(entry -> !entry.contains("opentelemetry"))
                  .collect(Collectors.joining(File.pathSeparator)))
          .start();

  private final BankClient bank = new BankClient(demo.channel());

  @Test
  @Order(0)
  void theCountersOfTheAlertsAreThereBeforeAnyCall() throws IOException {
    assertThat(Page.get(demo.metricsPort(), "/metrics").text())
        .contains(
            "opledger_calls_total{method=\"\",result=\"key_reused\"} 0.0",
            "opledger_calls_total{method=\"\",result=\"overloaded\"} 0.0",
            "opledger_unused_transactions_total{method=\"\"} 0.0",
            "opledger_uncompleted_successes_total{effect=\"transactional\",method=\"\"} 0.0");
  }

  @Test
  void callsAreTimedAndLoggedInThePlainFormat() {
    bank.transfer("timed", "alice", "bob", 1);
    bank.transfer("timed", "alice", "bob", 1);
    bank.balance("alice");

    Waiting.until(() -> demo.output().contains("GetAccount code=OK result=- operation=-"));
    Waiting.until(() -> demo.output().contains("result=replayed"));
    assertThat(demo.output())
        .doesNotContain("SLF4J")
        .containsPattern(
            "(?m)^\\d{4}-\\S+ INFO access - method=\\S+/Transfer code=OK result=replayed operation=\\S+ trace=- millis=\\d+$");
    String method = "{method=\"opledger.demo.v1.Bank/Transfer\"}";
    Waiting.until(
        () ->
            Page.get(demo.metricsPort(), "/metrics")
                .text()
                .contains("opledger_call_seconds_count" + method + " 2"));
    Waiting.until(
        () ->
            Page.get(demo.metricsPort(), "/metrics")
                .text()
                .contains("opledger_handler_seconds_count" + method + " 1"));
  }

  @Test
  void aRealPrometheusFiresForAnUnknown(@TempDir Path folder) throws Exception {
    String program = System.getProperty("opledger.prometheus", "");
    assumeFalse(program.isEmpty(), "this test needs -Dopledger.prometheus=PATH");
    Path config = folder.resolve("prometheus.yaml");
    Files.writeString(
        config,
        """
        global: {scrape_interval: 1s, evaluation_interval: 500ms}
        rule_files: ['%s']
        scrape_configs: [{job_name: demo, static_configs: [{targets: ['127.0.0.1:%s']}]}]
        """
            .formatted(DeployFiles.RULES.toRealPath(), demo.metricsPort()));
    int port = Ports.lasting();
    Process prometheus =
        new ProcessBuilder(
                program,
                "--config.file=" + config,
                "--storage.tsdb.path=" + folder.resolve("data"),
                "--web.listen-address=127.0.0.1:" + port)
            .redirectErrorStream(true)
            .redirectOutput(folder.resolve("log").toFile())
            .start();
    try {
      Waiting.until(() -> query(port, "opledger_unknown").text().contains("demo"));
      assertThat(query(port, "ALERTS").text()).doesNotContain("Opledger");

      Path payouts = demo.dataDirectory().resolve("payouts.log");
      Files.delete(payouts);
      Files.createDirectory(payouts);
      assertThatThrownBy(() -> bank.payout("lost", "", 0))
          .hasMessageContaining("COMPLETION_UNKNOWN");
      database.execute(
          "UPDATE opledger.operation SET claim_time = now() - interval '16 minutes' WHERE outcome IS NULL");

      Waiting.until(
          () ->
              query(port, "ALERTS{alertstate='firing'}").text().contains("OpledgerUnknownWaiting"));
      for (String query : DeployFiles.dashboardQueries()) {
        Page answer = query(port, query.replace("$job", "demo").replace("$__rate_interval", "1m"));
        assertThat(answer.status()).as(answer.text()).isEqualTo(200);
      }
    } finally {
      prometheus.destroyForcibly().waitFor();
    }
  }

  private static Page query(int port, String query) throws IOException {
    return Page.get(port, "/api/v1/query?query=" + URLEncoder.encode(query, UTF_8));
  }
}
