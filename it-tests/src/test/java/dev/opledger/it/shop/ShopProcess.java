package dev.opledger.it.shop;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import com.google.protobuf.ByteString;
import com.google.protobuf.Empty;
import com.google.protobuf.UnknownFieldSet;
import dev.opledger.fixtures.Exchange;
import dev.opledger.fixtures.Leash;
import dev.opledger.fixtures.Ports;
import dev.opledger.fixtures.Unchecked;
import dev.opledger.fixtures.Waiting;
import dev.opledger.v1.OperationsGrpc;
import io.grpc.Grpc;
import io.grpc.InsecureChannelCredentials;
import io.grpc.ManagedChannel;
import io.grpc.Metadata;
import io.grpc.MethodDescriptor;
import io.grpc.Status;
import io.grpc.protobuf.ProtoUtils;
import io.grpc.stub.MetadataUtils;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Base64;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import org.awaitility.Awaitility;

/** One run of the example's jar, with a customer's client and an operator's. */
final class ShopProcess implements AutoCloseable {
  /** The verdict on a call that the shop never answered. */
  static final String NO_ANSWER = "NO_ANSWER";

  /** The shop's messages travel as unknown fields, so that its proto need not be compiled here. */
  private static final MethodDescriptor<Empty, Empty> PLACE_ORDER =
      MethodDescriptor.newBuilder(
              ProtoUtils.marshaller(Empty.getDefaultInstance()),
              ProtoUtils.marshaller(Empty.getDefaultInstance()))
          .setType(MethodDescriptor.MethodType.UNARY)
          .setFullMethodName("shop.Shop/PlaceOrder")
          .build();

  private static final Duration PATIENCE = Duration.ofMinutes(5);

  /** What a caller was told. {@code order} is its id and its charge's id, after a success. */
  record Told(String verdict, String order) {}

  private final String password = UUID.randomUUID().toString();
  private final Path log;
  private final Process process;
  private final Leash leash;
  private final ManagedChannel channel;
  private final ManagedChannel adminChannel;

  ShopProcess(Path jar, Path log, String databaseUrl, String providerUrl) throws IOException {
    this.log = log;
    int port = Ports.lasting();
    int adminPort = Ports.lasting();
    Path tokens = Files.writeString(log.resolveSibling("operators"), "olga " + password + "\n");
    process =
        new ProcessBuilder(
                Path.of(System.getProperty("java.home"), "bin", "java").toString(),
                "-XX:+UseSerialGC",
                "-XX:TieredStopAtLevel=1",
                "-jar",
                jar.toString(),
                "--spring.datasource.url=" + databaseUrl,
                "--spring.grpc.server.port=" + port,
                "--shop.provider-url=" + providerUrl,
                "--shop.password=" + password,
                "--opledger.admin-listen=127.0.0.1:" + adminPort,
                "--opledger.admin-token-file=" + tokens,
                // These three let many calls be held at once, however slow the machine.
                "--spring.datasource.hikari.maximum-pool-size=30",
                "--opledger.db-timeout=50s",
                "--opledger.timeout=5m")
            .redirectErrorStream(true)
            .redirectOutput(log.toFile())
            .start();
    leash = new Leash(process.toHandle(), "KILL");
    Awaitility.await()
        .atMost(PATIENCE)
        .until(() -> !process.isAlive() || output().contains("Started ShopApplication"));
    assertThat(process.isAlive()).as("the shop has started; see %s", log).isTrue();
    channel = channelTo(port);
    adminChannel = channelTo(adminPort);
  }

  /** Orders tea. The key is also the card, by which the order and the charge are found. */
  CompletableFuture<Told> placeOrder(String key) {
    Metadata headers = Exchange.keyed(key);
    headers.merge(
        authorization(
            "Basic " + Base64.getEncoder().encodeToString(("ann:" + password).getBytes(UTF_8))));
    UnknownFieldSet fields =
        UnknownFieldSet.newBuilder().addField(1, text("tea")).addField(2, text(key)).build();
    return Exchange.send(
            channel, PLACE_ORDER, headers, Empty.newBuilder().setUnknownFields(fields).build())
        .thenApply(ShopProcess::told);
  }

  OperationsGrpc.OperationsBlockingStub operations() {
    return OperationsGrpc.newBlockingStub(adminChannel)
        .withDeadlineAfter(PATIENCE)
        .withInterceptors(
            MetadataUtils.newAttachHeadersInterceptor(authorization("Bearer " + password)));
  }

  String output() {
    return new String(Unchecked.get(() -> Files.readAllBytes(log)), UTF_8);
  }

  /** Sends SIGTERM, and does not wait. */
  void terminate() {
    process.destroy();
  }

  void awaitExit() {
    Waiting.until(() -> !process.isAlive());
    leash.release();
  }

  /** Sends SIGKILL, and waits. */
  void kill() {
    process.destroyForcibly();
    awaitExit();
  }

  @Override
  public void close() {
    kill();
    channel.shutdownNow();
    adminChannel.shutdownNow();
  }

  private static Told told(Exchange<Empty> answer) {
    Status status = answer.status();
    if (status.isOk()) {
      UnknownFieldSet order = answer.message().getUnknownFields();
      return new Told(
          "OK",
          order.getField(1).getVarintList().get(0)
              + " "
              + order.getField(2).getLengthDelimitedList().get(0).toStringUtf8());
    }
    boolean lost =
        answer.operationId() == null
            && (status.getCause() != null || status.getCode() == Status.Code.UNAVAILABLE);
    return new Told(lost ? NO_ANSWER : answer.verdict(), null);
  }

  private static UnknownFieldSet.Field text(String value) {
    return UnknownFieldSet.Field.newBuilder()
        .addLengthDelimited(ByteString.copyFromUtf8(value))
        .build();
  }

  private static Metadata authorization(String value) {
    Metadata headers = new Metadata();
    headers.put(Metadata.Key.of("authorization", Metadata.ASCII_STRING_MARSHALLER), value);
    return headers;
  }

  private static ManagedChannel channelTo(int port) {
    return Grpc.newChannelBuilderForAddress("127.0.0.1", port, InsecureChannelCredentials.create())
        .disableRetry()
        .build();
  }
}
