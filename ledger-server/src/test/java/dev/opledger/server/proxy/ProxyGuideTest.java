package dev.opledger.server.proxy;

import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.demo.v1.TransferResponse;
import dev.opledger.fixtures.Manual;
import dev.opledger.fixtures.Ports;
import dev.opledger.fixtures.ServerProcess;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Waiting;
import dev.opledger.server.ops.ManualShell;
import io.grpc.Status;
import io.grpc.protobuf.services.ProtoReflectionServiceV1;
import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledIfSystemProperty;
import org.junit.jupiter.api.io.TempDir;

/** Runs the commands of docs/proxy.md that start a proxy, with real clients. */
@Tag(Slow.TAG)
class ProxyGuideTest {
  private static final String GUIDE = "docs/proxy.md";

  private final Map<String, String> variables = new HashMap<>();
  @TempDir private Path directory;

  /** Stands in for the launcher, so that the test owns the process that its arguments start. */
  @BeforeEach
  void writeLauncher() throws IOException {
    Path launcher = Files.writeString(directory.resolve("opledger"), "printf '%s\\n' \"$@\"\n");
    assertThat(launcher.toFile().setExecutable(true)).isTrue();
  }

  @Test
  @EnabledIfSystemProperty(
      named = "opledger.node",
      matches = ".+",
      disabledReason = "needs -Dopledger.node=PATH")
  void theHttpTrialPaysOnce() throws Exception {
    putOnPath("opledger.node");
    String port = Integer.toString(Ports.lasting());
    Process service = start("exec " + Manual.block(GUIDE, "sh", "node -e").replace("8000", port));
    try (ServerProcess proxy =
        serve(Manual.block(GUIDE, "sh", "--service").replace("8000", port))) {
      Waiting.until(() -> proxy.output().contains("The upstream is serving"));
      String pay = Manual.block(GUIDE, "sh", "curl -si").replace("50051", "" + proxy.port());

      assertThat(shell(pay)).contains("payment 1").doesNotContain("Idempotent-Replayed");
      assertThat(shell(pay)).contains("payment 1", "Idempotent-Replayed: true");
      assertThat(shell(pay.replace("pay-1", "pay-2"))).contains("payment 2");
    } finally {
      service.destroyForcibly();
    }
  }

  @Test
  @EnabledIfSystemProperty(
      named = "opledger.grpcurl",
      matches = ".+",
      disabledReason = "needs -Dopledger.grpcurl=PATH")
  void theProductionLineRequiresAKeyRunsItOnceAndPassesTheRestThrough() throws Exception {
    putOnPath("opledger.grpcurl");
    try (TestDatabase database = TestDatabase.create();
        TestUpstream upstream =
            new TestUpstream()
                .start(
                    TestUpstream.describing(TransferResponse.getDescriptor().getFile()),
                    ProtoReflectionServiceV1.newInstance())) {
      variables.put("UPSTREAM", upstream.address());
      variables.put("DATABASE_URL", database.url());
      byte[] receipt = TransferResponse.newBuilder().setTransferId(77).build().toByteArray();
      upstream.behave(call -> call.answer(receipt));

      try (ServerProcess proxy = serve(Manual.block(GUIDE, "sh", "--require-key"))) {
        variables.put("PROXY", "127.0.0.1:" + proxy.port());
        assertThat(proxy.output()).doesNotContain("embedded", "WARN");
        String transfer = "grpcurl -plaintext -v %s -d '{}' $PROXY opledger.demo.v1.Bank/Transfer";
        String keyed = transfer.replace("%s", "-H 'idempotency-key: order-1' -H 'x-user: ann'");
        assertThat(shell(transfer.replace("%s", ""))).contains("KEY_MISSING");
        assertThat(shell(keyed)).contains("\"77\"").doesNotContain("idempotent-replayed");
        assertThat(shell(keyed)).contains("\"77\"", "idempotent-replayed: true");
        assertThat(upstream.calls()).hasSize(1);

        upstream.behave(TestUpstream.Call::echo);
        assertSameAsDirect("%s describe", "rpc Transfer");
        assertSameAsDirect("-v %s opledger.demo.v1.Bank/GetAccount", "Response contents");
        upstream.behave(call -> call.fail(Status.NOT_FOUND.withDescription("no such account")));
        assertSameAsDirect("-v %s opledger.demo.v1.Bank/GetAccount", "no such account");
      }
    }
  }

  private void assertSameAsDirect(String arguments, String expected) throws Exception {
    String command = "grpcurl -plaintext " + arguments;
    assertThat(shell(command.replace("%s", "$PROXY")))
        .isEqualTo(shell(command.replace("%s", "$UPSTREAM")))
        .contains(expected);
  }

  private void putOnPath(String property) {
    Path folder = Path.of(System.getProperty(property)).toAbsolutePath().getParent();
    variables.put("PATH", folder + File.pathSeparator + System.getenv("PATH"));
  }

  private ServerProcess serve(String command) throws Exception {
    return ServerProcess.start(shell(command).lines().toArray(String[]::new));
  }

  private String shell(String script) throws Exception {
    return ManualShell.finish(start(script));
  }

  private Process start(String script) throws IOException {
    ProcessBuilder shell =
        new ProcessBuilder("sh", "-uc", script)
            .directory(directory.toFile())
            .redirectErrorStream(true);
    shell.environment().putAll(variables);
    return shell.start();
  }
}
