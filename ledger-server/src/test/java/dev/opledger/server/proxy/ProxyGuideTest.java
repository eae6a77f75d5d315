package dev.opledger.server.proxy;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.demo.v1.TransferResponse;
import dev.opledger.fixtures.ServerProcess;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestDatabase;
import io.grpc.Status;
import io.grpc.protobuf.services.ProtoReflectionServiceV1;
import java.io.File;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.TimeUnit;
import java.util.regex.Pattern;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledIfSystemProperty;
import org.junit.jupiter.api.io.TempDir;

/** Runs every {@code sh} block of docs/proxy.md, with real grpcurl. */
@EnabledIfSystemProperty(
    named = "opledger.grpcurl",
    matches = ".+",
    disabledReason = "needs -Dopledger.grpcurl=PATH")
@Tag(Slow.TAG)
class ProxyGuideTest {
  @AutoClose private final TestDatabase database = TestDatabase.create();

  @AutoClose
  private final TestUpstream upstream =
      new TestUpstream()
          .start(
              TestUpstream.describing(TransferResponse.getDescriptor().getFile()),
              ProtoReflectionServiceV1.newInstance());

  private final Map<String, String> variables = new HashMap<>();
  private final Set<String> blocksRun = new HashSet<>();
  private List<String> blocks;
  @TempDir private Path directory;

  @Test
  void theStepsLeadFromARunningServiceToAProtectedOne() throws Exception {
    blocks =
        Pattern.compile("(?s)```sh\n(.*?)```")
            .matcher(Files.readString(Path.of("../docs/proxy.md")))
            .results()
            .map(block -> block.group(1))
            .toList();
    Files.createSymbolicLink(
        directory.resolve("grpcurl"), Path.of(System.getProperty("opledger.grpcurl")).toRealPath());
    // Stands in for the launcher, so that the test owns the process that these arguments start.
    Path launcher = Files.writeString(directory.resolve("opledger"), "printf '%s\\n' \"$@\"\n");
    assertThat(launcher.toFile().setExecutable(true)).isTrue();
    variables.put("PATH", directory + File.pathSeparator + System.getenv("PATH"));
    variables.put("UPSTREAM", upstream.address());
    variables.put("DATABASE_URL", database.url());
    upstream.behave(
        call -> call.answer(TransferResponse.newBuilder().setTransferId(77).build().toByteArray()));

    try (ServerProcess proxy = serve("--caller single")) {
      assertThat(proxy.output()).contains("embedded");
      assertThat(run("Health/Check")).contains("\"SERVING\"", "opledger.demo.v1.Bank");
      assertRunsOnce();
    }
    try (ServerProcess proxy = serve("--require-key")) {
      assertThat(proxy.output()).doesNotContain("embedded", "WARN");
      assertThat(run("'{\"amount\": 5}'")).contains("KEY_MISSING");
      assertRunsOnce();

      upstream.behave(TestUpstream.Call::echo);
      assertSameAsDirect("%s describe", "rpc Transfer");
      assertSameAsDirect("-v %s opledger.demo.v1.Bank/GetAccount", "Response contents");
      upstream.behave(call -> call.fail(Status.NOT_FOUND.withDescription("no such account")));
      assertSameAsDirect("-v %s opledger.demo.v1.Bank/GetAccount", "no such account");
    }
    assertThat(blocksRun).containsExactlyInAnyOrderElementsOf(blocks);
  }

  private void assertRunsOnce() throws Exception {
    int before = upstream.calls().size();
    assertThat(run("order-1")).contains("\"77\"").doesNotContain("idempotent-replayed");
    assertThat(run("order-1")).contains("\"77\"", "idempotent-replayed: true");
    assertThat(upstream.calls()).hasSize(before + 1);
  }

  private void assertSameAsDirect(String arguments, String expected) throws Exception {
    String command = "grpcurl -plaintext " + arguments;
    assertThat(shell(command.replace("%s", "$PROXY")))
        .isEqualTo(shell(command.replace("%s", "$UPSTREAM")))
        .contains(expected);
  }

  private ServerProcess serve(String marker) throws Exception {
    variables.put("PROXY", "127.0.0.1:0");
    ServerProcess proxy = ServerProcess.start(run(marker).lines().toArray(String[]::new));
    variables.put("PROXY", "127.0.0.1:" + proxy.port());
    return proxy;
  }

  /** Runs the one block that holds the marker. */
  private String run(String marker) throws Exception {
    List<String> matching = blocks.stream().filter(block -> block.contains(marker)).toList();
    assertThat(matching).as("blocks with %s", marker).hasSize(1);
    blocksRun.add(matching.get(0));
    return shell(matching.get(0));
  }

  private String shell(String script) throws Exception {
    ProcessBuilder shell =
        new ProcessBuilder("sh", "-uc", script)
            .directory(directory.toFile())
            .redirectErrorStream(true);
    shell.environment().putAll(variables);
    Process process = shell.start();
    assertThat(process.waitFor(1, TimeUnit.MINUTES)).isTrue();
    return new String(process.getInputStream().readAllBytes(), UTF_8);
  }
}
