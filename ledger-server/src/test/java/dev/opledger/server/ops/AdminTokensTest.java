package dev.opledger.server.ops;

import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.fixtures.ServerProcess;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestCertificate;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Unchecked;
import dev.opledger.fixtures.Waiting;
import dev.opledger.grpc.internal.admin.StoredOrder;
import dev.opledger.internal.model.State;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.stream.Stream;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** One server with tokens behind mutual TLS, as {@code opledger ops} reaches it. */
@Tag(Slow.TAG)
class AdminTokensTest {
  private static final String LASTING = "ana token-of-ana\r\nben token-of-ben Read-Only\r\n";

  @AutoClose private static final TestDatabase database = TestDatabase.create();
  @AutoClose private static ServerProcess server;
  @TempDir private static Path directory;
  private static TestCertificate host;
  private static Path tokens;

  @BeforeAll
  static void start() throws IOException {
    host = TestCertificate.create(directory, "host", "CN=host", "dns:ledger.test");
    tokens = Files.writeString(directory.resolve("tokens"), LASTING + "old-token\n");
    server =
        ServerProcess.builder(
                "serve",
                "--db=" + database.url(),
                "--admin-token-file=" + tokens,
                "--tls-cert=" + host.certificate(),
                "--tls-key=" + host.key(),
                "--admin-client-ca=" + host.certificate())
            .environment(
                "JDK_JAVA_OPTIONS", "-Xlog:class+load:file=" + directory.resolve("classes"))
            .start();
  }

  @Test
  void aReadOnlyTokenChangesNothingAndItsReadsAreLogged() {
    StoredOrder order = StoredOrder.claim(database, "ana").end(State.COMMITTED);

    assertThat(ops("token-of-ben", "redact", order.id(), "--reason", "asked").failure(1))
        .contains("PERMISSION_DENIED", "read-only");
    assertThat(
            ops(
                    "token-of-ben",
                    "resolve",
                    order.id(),
                    "--etag=1",
                    "--finding=applied",
                    "--evidence=seen")
                .failure(1))
        .contains("PERMISSION_DENIED");
    assertThat(ops("token-of-ben", "stats").output()).contains("Unknown: 0");
    assertThat(ops("token-of-ben", "list").output()).contains(order.id());
    assertThat(ops("token-of-ben", "get", order.id()).output()).contains("Response");
    assertThat(server.output()).contains("Response read: operation=" + order.id() + " by=\"ben\"");
    assertThat(
            ops("\uFEFFana token-of-ana\r\n", "redact", order.id(), "--reason", "asked").output())
        .contains("Redacted: 1");
  }

  @Test
  void tokensRotateUnderLoadAndABadFileAddsNoneButStillRevokes() throws Exception {
    AtomicBoolean done = new AtomicBoolean();
    CompletableFuture<Void> load =
        CompletableFuture.runAsync(
            () -> {
              while (!done.get()) {
                assertThat(ops("token-of-ana", "stats").output()).contains("Unknown");
              }
            });
    try {
      Files.writeString(tokens, LASTING + "# old-token\nnew-token\nthis line is wrong\n");
      Waiting.until(() -> server.output().contains("Line 5 of"));
      assertThat(ops("old-token", "stats").failure(1)).contains("UNAUTHENTICATED");
      assertThat(ops("new-token", "stats").failure(1)).contains("UNAUTHENTICATED");

      Files.writeString(tokens, LASTING + "new-token\n");
      Waiting.until(() -> server.output().contains("Reloaded --admin-token-file"));
      assertThat(ops("new-token", "stats").output()).contains("Unknown");
      assertThat(ops("old-token", "stats").failure(1)).contains("UNAUTHENTICATED");
    } finally {
      done.set(true);
    }
    load.get();
    assertThat(server.output()).doesNotContain("token-of", "old-token", "new-token");
  }

  @Test
  void aClientWithoutTlsOrWithEveryonesTokensIsToldSo() {
    assertThat(Ops.run(server.adminPort(), "stats").failure(1))
        .contains("without TLS?")
        .hasLineCount(1);
    assertThat(ops(LASTING, "stats").failure(1))
        .contains("holds 2 tokens")
        .doesNotContain("token-of");
  }

  @Test
  void aServerLoadsNoneOfTheOpsCommand() throws IOException {
    assertThat(Files.readAllLines(directory.resolve("classes")))
        .anyMatch(line -> line.contains("dev.opledger.server.cli."))
        .noneMatch(line -> line.contains("dev.opledger.server.ops."));
  }

  private static Ops ops(String token, String... arguments) {
    Path file =
        Unchecked.get(() -> Files.writeString(Files.createTempFile(directory, "token", ""), token));
    Stream<String> connection =
        Stream.of(
            "--token-file=" + file,
            "--admin-ca=" + host.certificate(),
            "--admin-cert=" + host.certificate(),
            "--admin-key=" + host.key(),
            "--admin-authority=ledger.test");
    return Ops.run(
        server.adminPort(), Stream.concat(Stream.of(arguments), connection).toArray(String[]::new));
  }
}
