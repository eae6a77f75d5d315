package dev.opledger.server;

import static java.util.concurrent.CompletableFuture.runAsync;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.catchThrowable;
import static org.awaitility.Awaitility.await;

import com.google.protobuf.util.Structs;
import com.google.protobuf.util.Values;
import dev.opledger.fixtures.BankClient;
import dev.opledger.fixtures.ServerProcess;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestCertificate;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.v1.Event;
import dev.opledger.v1.ListOperationsRequest;
import dev.opledger.v1.Operation;
import dev.opledger.v1.OperationsGrpc;
import dev.opledger.v1.ResolveOperationRequest;
import io.grpc.CallOptions;
import io.grpc.Channel;
import io.grpc.ClientInterceptors;
import io.grpc.Grpc;
import io.grpc.ManagedChannel;
import io.grpc.Metadata;
import io.grpc.MethodDescriptor;
import io.grpc.Status;
import io.grpc.TlsChannelCredentials;
import io.grpc.health.v1.HealthCheckRequest;
import io.grpc.health.v1.HealthCheckResponse.ServingStatus;
import io.grpc.health.v1.HealthGrpc;
import io.grpc.stub.ClientCalls;
import io.grpc.stub.MetadataUtils;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

@Tag(Slow.TAG)
class AdminPortTest {
  @AutoClose private final TestDatabase database = TestDatabase.create();
  private final List<ManagedChannel> channels = new ArrayList<>();
  @TempDir private Path directory;

  @AfterEach
  void closeChannels() {
    channels.forEach(ManagedChannel::shutdownNow);
  }

  @Test
  void withoutTheTokenEveryOperationsCallIsRefused() throws Exception {
    try (ServerProcess server =
        ServerProcess.start("serve", "--db", database.url(), "--admin-token-file", tokens())) {
      Channel admin = server.adminChannel();
      List<Channel> strangers =
          List.of(
              admin,
              authorized(admin, "Bearer"),
              authorized(admin, "Bearer token-of-an"),
              authorized(admin, "Bearer ana"),
              authorized(admin, "token-of-ana"));

      assertThat(OperationsGrpc.getServiceDescriptor().getMethods())
          .isNotEmpty()
          .allSatisfy(
              method -> {
                for (Channel stranger : strangers) {
                  assertThat(emptyCall(stranger, method)).isEqualTo(Status.Code.UNAUTHENTICATED);
                }
                assertThat(emptyCall(authorized(admin, "bearer token-of-ben"), method))
                    .isIn(Status.Code.OK, Status.Code.INVALID_ARGUMENT);
              });
      assertThat(
              HealthGrpc.newBlockingStub(admin)
                  .check(HealthCheckRequest.getDefaultInstance())
                  .getStatus())
          .as("a probe needs no token")
          .isEqualTo(ServingStatus.SERVING);
    }
  }

  @Test
  void payoutCutShortByAKillIsSettledUnderTheTokensName() throws Exception {
    ServerProcess.Builder demo =
        ServerProcess.builder(
                "demo", "--db", database.url(), "--lease", "1s", "--admin-token-file", tokens())
            .dataDirectory(directory);
    Path payouts = directory.resolve("payouts.log");
    try (ServerProcess doomed = demo.launch();
        ServerProcess survivor = demo.start()) {
      BankClient bank = new BankClient(doomed.awaitReady().channel());
      var unused = runAsync(() -> bank.payout("wages", "memo", 30_000));
      await().atMost(Duration.ofMinutes(1)).until(() -> Files.size(payouts) > 0);
      doomed.kill();

      Operation settled = settle(authorized(survivor.adminChannel(), "Bearer token-of-ben"));

      assertThat(settled.getHistoryList()).extracting(Event::getActor).contains("ben");
      assertThat(
              new BankClient(survivor.channel())
                  .payout("wages", "memo", 30_000)
                  .response()
                  .getPayoutId())
          .isEqualTo("found");
      assertThat(Files.readAllLines(payouts))
          .singleElement()
          .asString()
          .startsWith(settled.getId());
    }
  }

  @Test
  void mutualTlsKeepsClientsOutOfTheAdminPortAndNamesTheOperator() throws Exception {
    TestCertificate host = TestCertificate.create(directory, "host");
    TestCertificate client = TestCertificate.create(directory, "client");
    TestCertificate operator = TestCertificate.create(directory, "operator");
    try (ServerProcess demo =
        ServerProcess.start(
            "demo",
            "--db=" + database.url(),
            "--timeout=2s",
            "--tls-cert=" + host.certificate(),
            "--tls-key=" + host.key(),
            "--tls-client-ca=" + client.certificate(),
            "--admin-client-ca=" + operator.certificate())) {
      var stats = OperationsGrpc.getGetStatsMethod();
      assertThat(emptyCall(demo.adminChannel(), stats)).isEqualTo(Status.Code.UNAVAILABLE);
      assertThat(emptyCall(tls(demo.adminPort(), host, client), stats))
          .isNotEqualTo(Status.Code.OK);
      assertThat(emptyCall(tls(demo.port(), host, operator), HealthGrpc.getCheckMethod()))
          .isNotEqualTo(Status.Code.OK);

      BankClient bank = new BankClient(tls(demo.port(), host, client));
      assertThat(
              Status.fromThrowable(catchThrowable(() -> bank.payout("wages", "memo", 30_000)))
                  .getCode())
          .isEqualTo(Status.Code.UNKNOWN);

      assertThat(settle(tls(demo.adminPort(), host, operator)).getHistoryList())
          .extracting(Event::getActor)
          .contains("CN=operator");
    }
  }

  /** Waits for the payout to be unknown, and resolves it as applied with a JSON response. */
  private static Operation settle(Channel admin) {
    var operations = OperationsGrpc.newBlockingStub(admin);
    ListOperationsRequest byKey =
        ListOperationsRequest.newBuilder().setIdempotencyKey("wages").build();
    Operation unknown =
        await()
            .atMost(Duration.ofMinutes(1))
            .until(
                () -> operations.listOperations(byKey).getOperations(0),
                operation -> operation.getState() == Operation.State.COMPLETION_UNKNOWN);
    return operations.resolveOperation(
        ResolveOperationRequest.newBuilder()
            .setId(unknown.getId())
            .setEtag(unknown.getEtag())
            .setFinding(ResolveOperationRequest.Finding.APPLIED)
            .setEvidence("It is in payouts.log")
            .setResponse(Values.of(Structs.of("payout_id", Values.of("found"))))
            .build());
  }

  private String tokens() throws IOException {
    return Files.writeString(
            directory.resolve("tokens"),
            "# On call\r\nana token-of-ana\r\n\r\nben  token-of-ben \r\n")
        .toString();
  }

  private static Channel authorized(Channel channel, String value) {
    Metadata headers = new Metadata();
    headers.put(Metadata.Key.of("authorization", Metadata.ASCII_STRING_MARSHALLER), value);
    return ClientInterceptors.intercept(
        channel, MetadataUtils.newAttachHeadersInterceptor(headers));
  }

  private Channel tls(int port, TestCertificate host, TestCertificate own) throws IOException {
    var credentials =
        TlsChannelCredentials.newBuilder()
            .trustManager(host.certificate().toFile())
            .keyManager(own.certificate().toFile(), own.key().toFile())
            .build();
    ManagedChannel channel =
        Grpc.newChannelBuilderForAddress("127.0.0.1", port, credentials).build();
    channels.add(channel);
    return channel;
  }

  private static <Q> Status.Code emptyCall(Channel channel, MethodDescriptor<Q, ?> method) {
    Q request = method.parseRequest(InputStream.nullInputStream());
    Throwable failure =
        catchThrowable(
            () -> ClientCalls.blockingUnaryCall(channel, method, CallOptions.DEFAULT, request));
    return failure == null ? Status.Code.OK : Status.fromThrowable(failure).getCode();
  }
}
