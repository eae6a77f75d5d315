package dev.opledger.server.telemetry;

import static org.assertj.core.api.Assertions.assertThat;

import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import dev.opledger.fixtures.Manual;
import dev.opledger.fixtures.ServerProcess;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.server.policy.MethodPatterns;
import dev.opledger.server.policy.Policy;
import dev.opledger.server.policy.Protocol;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Set;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

@Tag(Slow.TAG)
class DeployFilesTest {
  @Test
  void theGracePeriodCoversTheLongestShutdown() {
    String arguments = String.join(" ", DeployFiles.proxyArguments());
    int preStop =
        DeployFiles.proxyContainer()
            .getAsJsonObject("lifecycle")
            .getAsJsonObject("preStop")
            .getAsJsonObject("exec")
            .getAsJsonArray("command")
            .get(1)
            .getAsInt();
    int portsAndSpans = 15;
    int longest =
        preStop
            + seconds("--timeout", arguments)
            + 3 * seconds("--db-timeout", arguments)
            + portsAndSpans;

    JsonObject pod = DeployFiles.pod();
    assertThat(pod.get("terminationGracePeriodSeconds").getAsInt()).isGreaterThan(longest);
    assertThat(
            pod.getAsJsonArray("initContainers")
                .get(0)
                .getAsJsonObject()
                .get("restartPolicy")
                .getAsString())
        .isEqualTo("Always");
  }

  @Test
  void theExampleGuardsItsHeaderAndItsPodsAndMountsAPolicy(@TempDir Path folder)
      throws IOException {
    JsonElement pods = DeployFiles.object("Deployment").getAsJsonObject("spec").get("selector");
    JsonObject network = DeployFiles.object("NetworkPolicy").getAsJsonObject("spec");
    JsonObject policy = DeployFiles.object("ConfigMap");

    assertThat(network.get("podSelector")).isEqualTo(pods);
    assertThat(network.getAsJsonArray("ingress"))
        .isNotEmpty()
        .allMatch(rule -> rule.getAsJsonObject().has("from"));
    assertThat(DeployFiles.object("PodDisruptionBudget").getAsJsonObject("spec").get("selector"))
        .isEqualTo(pods);
    assertThat(DeployFiles.probePath("readinessProbe")).isEqualTo("/readyz?exclude=database");
    assertThat(DeployFiles.proxyArguments()).contains("--policy=/etc/opledger/policy.yaml");
    assertThat(DeployFiles.proxyContainer().get("volumeMounts").toString())
        .contains("\"/etc/opledger\"");
    assertThat(DeployFiles.pod().get("volumes").toString())
        .contains(policy.getAsJsonObject("metadata").get("name").toString());
    Path file =
        Files.writeString(
            folder.resolve("policy.yaml"),
            policy.getAsJsonObject("data").get("policy.yaml").getAsString());
    MethodPatterns none = new MethodPatterns(List.of(), false);
    assertThat(
            Policy.read(file, new Policy.Flags(Protocol.GRPC, none, none, Set.of()))
                .of("shop.Shop/PlaceOrder")
                .keyRequired())
        .isTrue();
  }

  @Test
  void everyAlertHasAUnitTest() {
    assertThat(
            DeployFiles.matches(
                "alertname: (\\w+)", DeployFiles.read("prometheus/rules.test.yaml")))
        .isNotEmpty()
        .hasSameElementsAs(
            DeployFiles.matches("alert: (\\w+)", DeployFiles.read("prometheus/rules.yaml")));
  }

  @Test
  void theRunbookSaysWhatToDoAboutEveryAlert() throws IOException {
    String runbook = Files.readString(Manual.ROOT.resolve("docs/runbook.md"));

    assertThat(DeployFiles.matches("\\| `(Opledger\\w+)` \\|", runbook))
        .isNotEmpty()
        .hasSameElementsAs(
            DeployFiles.matches("alert: (\\w+)", DeployFiles.read("prometheus/rules.yaml")));
  }

  @Test
  void aMalformedExporterVariableStopsTheStartInJsonAndKeepsItsSecret() {
    try (Collector collector = new Collector();
        TestDatabase database = TestDatabase.create();
        ServerProcess process =
            ServerProcess.builder("serve", "--db", database.url(), "--log-format", "JSON")
                .environment("OTEL_EXPORTER_OTLP_ENDPOINT", collector.endpoint())
                .environment("OTEL_EXPORTER_OTLP_HEADERS", "Bearer hidden-token")
                .launch()) {
      assertThat(process.awaitExit()).isEqualTo(1);
      assertThat(process.output())
          .startsWith("{")
          .contains("otel.exporter.otlp.headers")
          .doesNotContain("hidden-");
    }
  }

  private static int seconds(String flag, String arguments) {
    return Integer.parseInt(DeployFiles.matches(flag + "=(\\d+)s", arguments).get(0));
  }
}
