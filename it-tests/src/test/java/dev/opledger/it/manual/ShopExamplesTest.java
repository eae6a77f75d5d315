package dev.opledger.it.manual;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeFalse;

import dev.opledger.fixtures.Leash;
import dev.opledger.fixtures.Manual;
import dev.opledger.fixtures.Ports;
import dev.opledger.fixtures.Slow;
import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.nio.file.attribute.PosixFilePermissions;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.awaitility.Awaitility;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Runs each folder of examples/ as its README says. */
@Tag(Slow.TAG)
class ShopExamplesTest {
  /** Stands for the project's root, so that no data is left in the real one. */
  @TempDir private Path root;

  private String path;

  @ParameterizedTest
  @CsvSource({"python-shop, opledger.micromamba", "node-shop, opledger.node"})
  void oneCommandStartsAShopThatReplaysItsOrderAndLeavesNothingRunning(
      String example, String property) throws Exception {
    path =
        String.join(
            File.pathSeparator,
            folderOf(property),
            folderOf("opledger.grpcurl"),
            System.getenv("PATH"));
    whileRunning(example, this::orderWithGrpcurl);
  }

  @Test
  void oneCommandStartsADjangoShopThatReplaysItsOrderAndLeavesNothingRunning() throws Exception {
    path = folderOf("opledger.micromamba") + File.pathSeparator + System.getenv("PATH");
    whileRunning("django-shop", this::orderWithCurl);
  }

  private void orderWithGrpcurl(String readme, String proxy) throws Exception {
    String order = Manual.block(readme, "sh", "grpcurl").replace("127.0.0.1:50051", proxy);
    String receipt = Manual.block(readme, "json", "total");

    assertThat(output(order)).contains(receipt).doesNotContain("idempotent-replayed");
    assertThat(output(order)).contains(receipt, "idempotent-replayed: true");
    assertThat(output(order.replace("order-1", "order-2"))).contains("orderId\": \"2\"");
    assertThat(output(order.replace("order-1", "order-3").replace("tea", "soup")))
        .contains("NotFound", "there is no such item");
    assertThat(output(order.replace("order-1", "order-4").replace("ann", "\\u0000")))
        .contains("InvalidArgument", "cannot be saved");
    assertThat(output(order.replace("idempotency-key", "other"))).contains("KEY_MISSING");
  }

  private void orderWithCurl(String readme, String proxy) throws Exception {
    String order = Manual.block(readme, "sh", "curl").replace("127.0.0.1:50051", proxy);
    String receipt = Manual.block(readme, "json", "total").strip();

    assertThat(output(order)).contains(" 201 ", receipt).doesNotContain("Idempotent-Replayed");
    assertThat(output(order))
        .contains(" 201 ", receipt, "application/json", "Idempotent-Replayed: true");
    assertThat(output(order.replace("order-1", "order-2"))).contains("\"order_id\": 2");
    assertThat(output(order.replace(": 2}", ": 3}"))).contains(" 422 ", "KEY_REUSED");
    assertThat(output(order.replace("Idempotency-Key", "Other"))).contains(" 400 ", "KEY_MISSING");
    String soup = order.replace("order-1", "order-3").replace("tea", "soup");
    assertThat(output(soup)).contains(" 404 ", "there is no such item");
    assertThat(output(soup)).contains(" 404 ", "there is no such item", "Idempotent-Replayed");
    assertThat(
            output(order.replace("order-1", "order-4").replace("application/json", "text/plain")))
        .contains(" 415 ");
    List<String> mistakes =
        List.of(
            order.replace("ann", "\\u0000"),
            order.replace("ann", "\\ud800"),
            order.replace("\"ann\"", "[1]"),
            order.replace(": 2}", ": 0}"),
            order.replace(": 2}", ": 1e400}"),
            order.replace(": 2}", ": 99999999999}"),
            order.replace(": 2}", ": 2"),
            order.replace("{", "[{").replace("}", "}]"));
    for (int i = 0; i < mistakes.size(); i++) {
      String mistake = mistakes.get(i).replace("order-1", "mistake-" + i);
      assertThat(output(mistake)).as(mistake).contains(" 400 ", "\"error\"");
    }
  }

  private interface Client {
    void use(String readme, String proxy) throws Exception;
  }

  private void whileRunning(String example, Client client) throws Exception {
    String readme = "examples/" + example + "/README.md";
    layOutRoot(example);
    Path log = root.resolve("log");
    Process run = start("exec " + Manual.block(readme, "sh", "examples/run"), log);
    Leash leash = new Leash(run.toHandle(), "TERM");
    try {
      Awaitility.await()
          .atMost(Duration.ofMinutes(5))
          .until(() -> !run.isAlive() || Files.readString(log).contains("The upstream is serving"));
      Matcher proxy =
          Pattern.compile("Service +(?:http://)?(\\S+:\\d+)").matcher(Files.readString(log));
      assertThat(run.isAlive() && proxy.find()).as(Files.readString(log)).isTrue();
      client.use(readme, proxy.group(1));
      assertThat(run.children().count()).as("the proxy and the shop").isEqualTo(2);
    } finally {
      List<ProcessHandle> started = run.descendants().toList();
      run.destroy();
      assertThat(run.waitFor(2, TimeUnit.MINUTES)).isTrue();
      leash.release();
      assertThat(started).noneMatch(ProcessHandle::isAlive);
    }
    assertThat(root.resolve(".opledger/" + example + "/postgres/data"))
        .isDirectoryNotContaining("glob:**/postmaster.pid");
  }

  @ParameterizedTest
  @CsvSource({"python, django-shop/shop/views.py", "js, node-shop/shop.js"})
  void theManualQuotesTheExample(String language, String file) throws IOException {
    String source = Files.readString(Manual.ROOT.resolve("examples/" + file));
    String block = Manual.block("docs/exactly-once.md", language, "opledger.complete");

    assertThat(source).containsIgnoringWhitespaces(block);
  }

  /** A shell makes its background jobs deaf to SIGINT, and Maven would inherit that. */
  @Test
  @EnabledOnOs(OS.LINUX)
  void interruptReachesTheFirstBuild() throws Exception {
    path = System.getenv("PATH");
    layOutRoot("node-shop");
    Path shop = Files.createDirectory(root.resolve("examples/shop"));
    writeScript(shop.resolve("install"), "");
    writeScript(shop.resolve("start"), "");
    writeScript(root.resolve("opledger"), "echo building >&2; kill -INT $$; echo still going >&2");

    assertThat(output("exec env --default-signal=INT examples/run shop")).isEqualTo("building\n");
  }

  /** The launcher runs this JVM's classes, where the real one would build the jar. */
  private void layOutRoot(String example) throws IOException {
    Path examples = Manual.ROOT.resolve("examples").toRealPath();
    Path copy = Files.createDirectory(root.resolve("examples"));
    Files.copy(examples.resolve("run"), copy.resolve("run"), StandardCopyOption.COPY_ATTRIBUTES);
    Files.createSymbolicLink(copy.resolve(example), examples.resolve(example));
    writeScript(
        root.resolve("opledger"),
        """
        exec '%s/bin/java' -XX:TieredStopAtLevel=1 -XX:+UseSerialGC dev.opledger.server.Main "$@"
        """
            .formatted(System.getProperty("java.home")));
  }

  private static void writeScript(Path file, String commands) throws IOException {
    Files.writeString(file, "#!/bin/sh\n" + commands);
    Files.setPosixFilePermissions(file, PosixFilePermissions.fromString("rwx------"));
  }

  private String output(String command) throws Exception {
    Path output = root.resolve("output");
    assertThat(start(command, output).waitFor(2, TimeUnit.MINUTES)).isTrue();
    return Files.readString(output);
  }

  private Process start(String command, Path output) throws IOException {
    ProcessBuilder shell =
        new ProcessBuilder("sh", "-uc", command)
            .directory(root.toFile())
            .redirectErrorStream(true)
            .redirectOutput(output.toFile());
    Map<String, String> environment = shell.environment();
    environment.put("PATH", path);
    environment.put("CLASSPATH", System.getProperty("java.class.path"));
    environment.put("OPLEDGER_LISTEN", "127.0.0.1:0");
    environment.put("OPLEDGER_ADMIN_LISTEN", "127.0.0.1:0");
    environment.put("SHOP_LISTEN", "127.0.0.1:" + Ports.lasting());
    return shell.start();
  }

  private static String folderOf(String property) {
    String program = System.getProperty(property, "");
    assumeFalse(program.isEmpty(), "needs -D" + property + "=PATH");
    return Path.of(program).toAbsolutePath().getParent().toString();
  }
}
