package dev.opledger.server;

import static java.util.concurrent.CompletableFuture.supplyAsync;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.catchThrowable;

import dev.opledger.demo.v1.TransferRequest;
import dev.opledger.fixtures.BankClient;
import dev.opledger.fixtures.ServerProcess;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestDatabase;
import io.grpc.Channel;
import io.grpc.Status;
import io.grpc.reflection.v1.ServerReflectionGrpc;
import io.grpc.reflection.v1.ServerReflectionRequest;
import io.grpc.reflection.v1.ServiceResponse;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse.BodyHandlers;
import java.nio.file.Files;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** Two demos, started at once on one empty database. */
@Tag(Slow.TAG)
class DemoTest {
  private static TestDatabase database;
  private static ServerProcess one;
  private static ServerProcess other;
  private static BankClient bank;

  @BeforeAll
  static void startBothAtOnce() {
    database = TestDatabase.create();
    database.execute(
        "ALTER DATABASE "
            + database.name()
            + " SET default_transaction_isolation = 'repeatable read'");
    ServerProcess.Builder demo =
        ServerProcess.builder("demo", "--metrics-listen", "127.0.0.1:0")
            .environment("OPLEDGER_DB", database.url());
    one = demo.launch();
    other = demo.launch();
    one.awaitReady();
    other.awaitReady();
    bank = new BankClient(one.channel());
  }

  @AfterAll
  static void stop() {
    one.close();
    other.close();
    database.close();
  }

  @Test
  void eitherDemoReplaysTheOthersTransfer() {
    TransferRequest request =
        TransferRequest.newBuilder()
            .setFrom("alice")
            .setTo("bob")
            .setAmount(7)
            .setMemo("shared")
            .putLabels("it's", "\"text\"")
            .build();
    var first = bank.transfer("shared", request);
    var second = new BankClient(other.channel()).transfer("shared", request);

    assertThat(second).isEqualTo(new BankClient.Answer<>(first.response(), true));
    assertThat(
            database.queryStrings(
                "SELECT labels ->> 'it''s' FROM bank.transfer WHERE memo = 'shared'"))
        .containsExactly("\"text\"");
  }

  @Test
  void transfersInOppositeDirectionsDoNotDeadlock() {
    BankClient otherBank = new BankClient(other.channel());
    long before = bank.balance("alice");
    ExecutorService clients = Executors.newFixedThreadPool(16);
    try {
      IntStream.range(0, 200)
          .mapToObj(
              i ->
                  supplyAsync(
                      () ->
                          i % 2 == 0
                              ? bank.transfer("cross-" + i, "alice", "bob", 3)
                              : otherBank.transfer("cross-" + i, "bob", "alice", 1),
                      clients))
          .toList()
          .forEach(CompletableFuture::join);
    } finally {
      clients.shutdownNow();
    }
    assertThat(bank.balance("alice")).isEqualTo(before - 200);
  }

  @Test
  void refusedTransfersMoveNothing() {
    long before = bank.balance("alice");
    assertThat(code(() -> bank.transfer("r1", "alice", "zed", 1))).isEqualTo(Status.Code.NOT_FOUND);
    assertThat(code(() -> bank.transfer("r2", "alice", "bob", 5_000_000)))
        .isEqualTo(Status.Code.FAILED_PRECONDITION);
    assertThat(code(() -> bank.transfer("r3", "bob", "alice", Long.MAX_VALUE)))
        .isEqualTo(Status.Code.FAILED_PRECONDITION);
    assertThat(code(() -> bank.transfer("r4", "alice", "bob", -1)))
        .isEqualTo(Status.Code.INVALID_ARGUMENT);
    assertThat(code(() -> bank.transfer("r5", "alice", "b\0b", 1)))
        .isEqualTo(Status.Code.INVALID_ARGUMENT);
    assertThat(bank.balance("alice")).isEqualTo(before);
    assertThat(database.queryLong("SELECT sum(balance) FROM bank.account")).isEqualTo(2_000_000);
  }

  @Test
  void payoutIsOneLineWhateverItsMemoAndHoweverOftenItIsSent() throws Exception {
    String id = bank.payout("wages", "two\nlines\t$1\\", 0).response().getPayoutId();
    assertThat(bank.payout("wages", "two\nlines\t$1\\", 0).replayed()).isTrue();

    assertThat(Files.readAllLines(one.dataDirectory().resolve("payouts.log")))
        .containsExactly(id + "\tcarol\t5\ttwo\\nlines\\t$1\\\\");
  }

  @Test
  void bothPortsOfferReflectionAndHealthButOnlyOneOffersOperations() throws Exception {
    String[] everywhere = {
      "grpc.health.v1.Health",
      "grpc.reflection.v1.ServerReflection",
      "grpc.reflection.v1alpha.ServerReflection"
    };
    assertThat(services(one.channel()))
        .contains(everywhere)
        .contains("opledger.demo.v1.Bank")
        .hasSize(4);
    assertThat(services(one.adminChannel()))
        .contains(everywhere)
        .contains("opledger.v1.Operations")
        .hasSize(4);
  }

  @Test
  void metricsCountCallsByMethod() throws Exception {
    bank.transfer("counted", "alice", "bob", 1);
    URI uri = URI.create("http://127.0.0.1:" + one.metricsPort() + "/metrics");

    String text =
        HttpClient.newHttpClient()
            .send(HttpRequest.newBuilder(uri).build(), BodyHandlers.ofString())
            .body();

    assertThat(text)
        .containsPattern("(?m)^opledger_calls\\w*\\{.*opledger.demo.v1.Bank/Transfer.* [1-9]");
  }

  private static Status.Code code(Runnable call) {
    return Status.fromThrowable(catchThrowable(call::run)).getCode();
  }

  private static List<String> services(Channel channel) throws Exception {
    var call = ServerReflectionGrpc.newBlockingV2Stub(channel).serverReflectionInfo();
    call.write(ServerReflectionRequest.newBuilder().setListServices("").build());
    call.halfClose();
    return call.read().getListServicesResponse().getServiceList().stream()
        .map(ServiceResponse::getName)
        .toList();
  }
}
