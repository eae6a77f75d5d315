package dev.opledger.server.telemetry;

import com.google.common.collect.Streams;
import com.google.gson.Gson;
import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import dev.opledger.fixtures.Manual;
import dev.opledger.fixtures.Unchecked;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.snakeyaml.engine.v2.api.Load;
import org.snakeyaml.engine.v2.api.LoadSettings;

/** Reads the files of {@code deploy/}. */
final class DeployFiles {
  static final Path RULES = Manual.ROOT.resolve("deploy/prometheus/rules.yaml");

  private DeployFiles() {}

  static String read(String file) {
    return Unchecked.get(() -> Files.readString(Manual.ROOT.resolve("deploy").resolve(file)));
  }

  private static Stream<JsonObject> documents(String file) {
    return Streams.stream(new Load(LoadSettings.builder().build()).loadAllFromString(read(file)))
        .map(one -> new Gson().toJsonTree(one).getAsJsonObject());
  }

  private static Stream<JsonObject> children(JsonObject parent, String list) {
    return parent.getAsJsonArray(list).asList().stream().map(JsonElement::getAsJsonObject);
  }

  /** The example's one object of a kind. */
  static JsonObject object(String kind) {
    return documents("kubernetes/sidecar.yaml")
        .filter(one -> one.get("kind").getAsString().equals(kind))
        .findFirst()
        .orElseThrow(() -> new AssertionError("the example has no " + kind));
  }

  static JsonObject pod() {
    return object("Deployment")
        .getAsJsonObject("spec")
        .getAsJsonObject("template")
        .getAsJsonObject("spec");
  }

  static JsonObject proxyContainer() {
    return pod().getAsJsonArray("containers").get(0).getAsJsonObject();
  }

  static List<String> proxyArguments() {
    return proxyContainer().getAsJsonArray("args").asList().stream()
        .map(JsonElement::getAsString)
        .toList();
  }

  static String probePath(String probe) {
    return proxyContainer()
        .getAsJsonObject(probe)
        .getAsJsonObject("httpGet")
        .get("path")
        .getAsString();
  }

  static List<String> dashboardQueries() {
    JsonObject dashboard = JsonParser.parseString(read("grafana/dashboard.json")).getAsJsonObject();
    return queries(children(dashboard, "panels").flatMap(panel -> children(panel, "targets")));
  }

  static List<String> alertQueries() {
    return queries(
        documents("prometheus/rules.yaml")
            .flatMap(file -> children(file, "groups"))
            .flatMap(group -> children(group, "rules")));
  }

  private static List<String> queries(Stream<JsonObject> holders) {
    return holders.map(holder -> holder.get("expr").getAsString()).toList();
  }

  static List<String> matches(String pattern, String text) {
    return Pattern.compile(pattern).matcher(text).results().map(found -> found.group(1)).toList();
  }

  /** What is left of a query without its labels, ranges, functions and operators. */
  static List<String> metricsOf(String query) {
    String bare =
        query.replaceAll(
            "\\{.*?}|\\[.*?]|\\b(by|on) \\(.*?\\)|\\w+\\(|\\b(sum|max|and|or)\\b", " ");
    return matches("\\b([a-z]\\w*)", bare);
  }
}
