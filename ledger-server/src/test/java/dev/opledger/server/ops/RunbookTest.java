package dev.opledger.server.ops;

import static dev.opledger.grpc.internal.admin.Rig.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.demo.v1.BankGrpc;
import dev.opledger.demo.v1.PayoutRequest;
import dev.opledger.fixtures.BankClient;
import dev.opledger.fixtures.ServerProcess;
import dev.opledger.fixtures.Slow;
import dev.opledger.v1.GetStatsRequest;
import dev.opledger.v1.OperationsGrpc;
import io.grpc.Channel;
import io.grpc.Metadata;
import io.grpc.stub.MetadataUtils;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.time.Instant;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledIfSystemProperty;
import org.junit.jupiter.api.io.TempDir;

/** Runs every {@code sh} block of docs/runbook.md, with the real programs against the real demo. */
@EnabledIfSystemProperty(
    named = "opledger.grpcurl",
    matches = ".+",
    disabledReason = "needs -Dopledger.grpcurl=PATH")
@EnabledIfSystemProperty(
    named = "opledger.jq",
    matches = ".+",
    disabledReason = "needs -Dopledger.jq=PATH")
@Tag(Slow.TAG)
class RunbookTest {
  private static final int MANY = 500;

  @TempDir private Path directory;
  private Path payoutLog;
  private ManualShell shell;

  @Test
  void payoutsCutShortByAKillAreSettledOneByItsKeyAndFiveHundredFromAFile() throws Exception {
    shell =
        new ManualShell(
            "docs/runbook.md",
            directory,
            Path.of(System.getProperty("opledger.grpcurl")),
            Path.of(System.getProperty("opledger.jq")));
    shell.set("KEY", "drill-1");
    payoutLog = directory.resolve(".opledger/payouts.log");
    ServerProcess.Builder demo =
        ServerProcess.builder("demo", "--lease", "2s", "--timeout", "10m")
            .dataDirectory(payoutLog.getParent());

    try (ServerProcess killed = demo.start()) {
      aimAt(killed);
      Process payout = shell.start("idempotency-key:");
      eventually().until(() -> Files.size(payoutLog) > 0);
      startSlowPayouts(killed.channel());
      eventually().until(() -> Files.readAllLines(payoutLog).size() == 1 + MANY);
      killed.kill();
      assertThat(ManualShell.finish(payout)).contains("Unavailable");

      try (ServerProcess restarted = demo.start()) {
        aimAt(restarted);
        Channel admin = restarted.adminChannel();
        eventually().until(() -> unknowns(admin) == 1 + MANY);
        settleOne();
        settleMany(restarted);
        assertThat(Files.readAllLines(payoutLog)).hasSize(1 + MANY);
      }
    }
    shell.assertEveryBlockRan();
  }

  private void settleOne() throws Exception {
    assertThat(shell.succeed("GetStats")).contains("\"completion", "op1_");
    assertThat(shell.run("idempotency-key:")).contains("COMPLETION_UNKNOWN");

    String id = find("(op1_\\w+)", shell.succeed("--key"));
    shell.set("ID", id);
    shell.set("ETAG", find("Etag +(\\S+)", shell.succeed("ops get")));
    assertThat(shell.run("grep")).startsWith(id);
    assertThat(shell.run("--finding not-applied")).contains("FAILED_PRECONDITION", "may still act");
    assertThat(shell.run("--finding rejected")).contains("FAILED_PRECONDITION", "may still act");
    assertThat(shell.succeed("--unfinished")).contains("No operation matches");
    assertThat(shell.succeed("--finding applied")).contains("is COMMITTED");

    assertThat(find("\"payout_?[iI]d\": \"(\\w+)\"", shell.run("idempotency-key:"))).isEqualTo(id);
    assertThat(shell.succeed("ops redact")).contains("Redacted: 1 ");
    assertThat(shell.run("idempotency-key:")).contains("APPLIED_WITHOUT_RESPONSE");
  }

  private void settleMany(ServerProcess demo) throws Exception {
    Instant start = Instant.now();
    String stats = shell.succeed("ops stats");
    assertThat(stats).containsPattern("(?m)^500 +unknown .* opledger.demo.v1.Bank/Payout ");
    shell.succeed("> unknown.jsonl");
    shell.succeed("jq -nc");
    assertThat(shell.succeed("--from"))
        .containsSubsequence(
            "Checked 500 of 500",
            "Would be recorded: 500  Refused: 0",
            "Sent 100 of 500",
            "Recorded: 500  Refused: 0");
    System.out.printf(
        "%sThe drill took %s ms%n", stats, Duration.between(start, Instant.now()).toMillis());

    assertThat(unknowns(demo.adminChannel())).isZero();
    var retry = new BankClient(demo.channel()).payout("many-7", "", 30_000);
    assertThat(retry.replayed()).isTrue();
    assertThat(Files.readString(payoutLog)).contains(retry.response().getPayoutId() + "\tcarol");

    // An id that the log has only in another payout's memo proves nothing.
    Files.writeString(directory.resolve("unknown.jsonl"), "{\"id\": \"op1_unpaid\"}\n");
    String paid = Files.readString(payoutLog);
    Files.writeString(payoutLog, paid.replaceFirst("\n", "op1_unpaid\n"));
    shell.succeed("jq -nc");
    assertThat(directory.resolve("findings.jsonl")).isEmptyFile();
  }

  private static void startSlowPayouts(Channel channel) {
    PayoutRequest slow =
        PayoutRequest.newBuilder()
            .setPayee("carol")
            .setAmount(5)
            .setProviderDelayMillis(30_000)
            .build();
    for (int i = 0; i < MANY; i++) {
      Metadata headers = new Metadata();
      headers.put(
          Metadata.Key.of("idempotency-key", Metadata.ASCII_STRING_MARSHALLER), "many-" + i);
      var unused =
          BankGrpc.newFutureStub(channel)
              .withInterceptors(MetadataUtils.newAttachHeadersInterceptor(headers))
              .payout(slow);
    }
  }

  private static long unknowns(Channel admin) {
    return OperationsGrpc.newBlockingStub(admin)
        .getStats(GetStatsRequest.getDefaultInstance())
        .getCompletionUnknown();
  }

  private void aimAt(ServerProcess demo) {
    shell.set("SERVICE", "127.0.0.1:" + demo.port());
    shell.set("OPLEDGER_ADMIN", "127.0.0.1:" + demo.adminPort());
  }

  private static String find(String pattern, String output) {
    Matcher value = Pattern.compile(pattern).matcher(output);
    assertThat(value.find()).as("%s in %s", pattern, output).isTrue();
    return value.group(1);
  }
}
