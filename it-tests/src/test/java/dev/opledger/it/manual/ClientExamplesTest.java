package dev.opledger.it.manual;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeFalse;

import dev.opledger.Reason;
import dev.opledger.demo.v1.BankGrpc;
import dev.opledger.demo.v1.BankGrpc.BankBlockingStub;
import dev.opledger.demo.v1.PayoutRequest;
import dev.opledger.demo.v1.TransferRequest;
import dev.opledger.fixtures.Manual;
import dev.opledger.fixtures.ServerProcess;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.grpc.IdempotencyClientInterceptor;
import dev.opledger.grpc.LedgerError;
import dev.opledger.grpc.TestBank;
import io.grpc.ChannelCredentials;
import io.grpc.Grpc;
import io.grpc.InsecureChannelCredentials;
import io.grpc.ManagedChannel;
import io.grpc.Metadata;
import io.grpc.Status;
import io.grpc.StatusRuntimeException;
import java.io.File;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Optional;
import java.util.concurrent.TimeUnit;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Runs the client examples of the README and docs/clients.md. */
@Tag(Slow.TAG)
class ClientExamplesTest {
  private static final String CLIENTS = "docs/clients.md";
  private static final String DEMO_ADDRESS = "127.0.0.1:50051";

  private TestDatabase database;
  private TestBank server;
  @TempDir private Path directory;

  @Test
  void theReadmesTransferIsReplayedAsTheReadmeShows() throws Exception {
    Path grpcurl = program("opledger.grpcurl");
    database = TestDatabase.create();
    try (ServerProcess demo = ServerProcess.start("demo", "--db", database.url())) {
      String command = aimedAt(demo.port(), Manual.block("README.md", "sh", "grpcurl"));

      assertThat(run(grpcurl, command)).doesNotContain("idempotent-replayed");
      assertThat(run(grpcurl, command))
          .contains(Manual.block("README.md", "text", "idempotent-replayed"));
    }
  }

  @Test
  void theGrpcurlLoopRetriesIntoOneDebit() throws Exception {
    Path grpcurl = program("opledger.grpcurl");
    startBankThatFailsOnce();

    String output = run(grpcurl, aimedAt(server.port(), Manual.block(CLIENTS, "sh", "grpcurl")));

    assertThat(output).contains("Unavailable").containsOnlyOnce("\"1\"");
    assertThat(server.debits()).containsExactly(1L);
  }

  @Test
  void theNodeClientRetriesIntoOneDebitAndThenGetsItsReplay() throws Exception {
    Path node = program("opledger.node");
    directory = Files.createTempDirectory(Path.of("target").toAbsolutePath(), "node-client-");
    startBankThatFailsOnce();
    String client = aimedAt(server.port(), Manual.block(CLIENTS, "js", "grpc-js"));
    Files.writeString(directory.resolve("pay.js"), client);
    Files.writeString(directory.resolve("package.json"), "{}");

    String receipt = "transferId: '1'";
    assertThat(run(node, Manual.block(CLIENTS, "sh", "npm install"))).contains(receipt);
    assertThat(run(node, "node pay.js")).contains(receipt);

    assertThat(server.starts).hasValue(2);
    assertThat(server.debits()).containsExactly(1L);
  }

  @Test
  void theJavaClientKeysItsCallsAndReadsAFailure() throws Exception {
    startBankThatFailsOnce();
    server.onPayout = (request, call) -> call.close(Status.INTERNAL, new Metadata());
    String target = "127.0.0.1:" + server.port();
    ChannelCredentials credentials = InsecureChannelCredentials.create();
    TransferRequest request = TransferRequest.getDefaultInstance();
    PayoutRequest payout = PayoutRequest.getDefaultInstance();

    ManagedChannel channel =
        IdempotencyClientInterceptor.forMethods(
                BankGrpc.getTransferMethod(), BankGrpc.getPayoutMethod())
            .configure(Grpc.newChannelBuilder(target, credentials))
            .build();
    BankBlockingStub bank = BankGrpc.newBlockingStub(channel);

    bank.transfer(request); // a generated key
    IdempotencyClientInterceptor.withKey(bank, "invoice-1042").transfer(request); // your own

    try {
      bank.payout(payout);
    } catch (StatusRuntimeException e) {
      Optional<LedgerError> error = LedgerError.from(e); // reason() and operationId()
      String key = IdempotencyClientInterceptor.keyOf(e).orElseThrow();
      askAgainLater(key, error);
    }

    channel.shutdownNow();
    assertThat(server.debits()).hasSize(2);
    assertThat(server.starts).hasValue(4);
  }

  private void askAgainLater(String key, Optional<LedgerError> error) {
    assertThat(error.map(LedgerError::reason)).contains(Reason.COMPLETION_UNKNOWN);
    assertThat(server.states(key)).containsExactly("COMPLETION_UNKNOWN");
  }

  @AfterEach
  void stop() {
    if (server != null) {
      server.close();
    }
    if (database != null) {
      database.close();
    }
  }

  /** Also puts the two files that the examples need in their directory. */
  private void startBankThatFailsOnce() throws Exception {
    database = TestDatabase.create();
    server = TestBank.on(database).start();
    server.onTransfer =
        (request, call) -> {
          if (server.starts.get() == 1) {
            call.close(Status.UNAVAILABLE, new Metadata());
          } else {
            TestBank.answer(call, server.debit(request));
          }
        };
    copy("demo-proto/src/main/proto/opledger/demo/v1/bank.proto");
    copy("ledger-grpc/src/main/resources/dev/opledger/grpc/retry-service-config.json");
  }

  private void copy(String file) throws Exception {
    Path source = Manual.ROOT.resolve(file);
    Files.copy(source, directory.resolve(source.getFileName()));
  }

  private static String aimedAt(int port, String example) {
    assertThat(example).contains(DEMO_ADDRESS);
    return example.replace(DEMO_ADDRESS, "127.0.0.1:" + port);
  }

  private static Path program(String property) {
    String path = System.getProperty(property, "");
    assumeFalse(path.isEmpty(), "needs -D" + property + "=PATH");
    return Path.of(path).toAbsolutePath();
  }

  /** Runs a script that must succeed, with the program's folder first on the path. */
  private String run(Path program, String script) throws Exception {
    Path output = directory.resolve("output");
    ProcessBuilder shell =
        new ProcessBuilder("sh", "-uc", script)
            .directory(directory.toFile())
            .redirectErrorStream(true)
            .redirectOutput(output.toFile());
    shell
        .environment()
        .put("PATH", program.getParent() + File.pathSeparator + System.getenv("PATH"));
    Process process = shell.start();
    try {
      assertThat(process.waitFor(3, TimeUnit.MINUTES)).isTrue();
      assertThat(process.exitValue()).as(Files.readString(output)).isZero();
      return Files.readString(output);
    } finally {
      process.descendants().forEach(ProcessHandle::destroyForcibly);
      process.destroyForcibly();
    }
  }
}
