package dev.opledger.server.proxy;

import static dev.opledger.fixtures.Exchange.keyed;
import static dev.opledger.server.proxy.Calls.awaitHealth;
import static dev.opledger.server.proxy.Calls.newKey;
import static dev.opledger.server.proxy.Calls.operation;
import static dev.opledger.server.proxy.TestUpstream.describing;
import static io.grpc.health.v1.HealthCheckResponse.ServingStatus.NOT_SERVING;
import static io.grpc.health.v1.HealthCheckResponse.ServingStatus.SERVING;
import static org.assertj.core.api.Assertions.assertThat;

import com.google.protobuf.DescriptorProtos.FileDescriptorProto;
import com.google.protobuf.DescriptorProtos.FileDescriptorSet;
import com.google.protobuf.Descriptors.FileDescriptor;
import dev.opledger.demo.v1.TransferRequest;
import dev.opledger.demo.v1.TransferResponse;
import dev.opledger.fixtures.Exchange;
import dev.opledger.fixtures.ServerProcess;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Unchecked;
import dev.opledger.fixtures.Waiting;
import io.grpc.BindableService;
import io.grpc.Channel;
import io.grpc.protobuf.services.ProtoReflectionService;
import io.grpc.protobuf.services.ProtoReflectionServiceV1;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** What descriptors add, and that no retry is lost when they arrive or change. */
@Tag(Slow.TAG)
class DescriptorsTest {
  private static final String BANK = "opledger.demo.v1.Bank";
  private static final TransferRequest PLAIN =
      TransferRequest.newBuilder().setFrom("ann").setAmount(5).build();

  /** One request in two encodings, neither of them the canonical one. */
  private static final byte[] LABELLED = labelled("b", "c", "a");

  private static final byte[] RELABELLED = labelled("c", "a", "b");

  @AutoClose private static final TestDatabase database = TestDatabase.create();
  @AutoClose private final TestUpstream upstream = new TestUpstream();

  private Channel channel;

  @Test
  @SuppressWarnings("deprecation") // Many servers still have only v1alpha.
  void aRetryMatchesAfterDescriptorsAppearAndAfterTheUpstreamAddsAField() {
    try (ServerProcess proxy = Calls.proxy(database, upstream.address()).start()) {
      channel = proxy.channel();
      restartWith();
      String beforeDescriptors = newKey();
      assertThat(transfer(beforeDescriptors, LABELLED).verdict()).isEqualTo("OK");
      assertThat(transfer(beforeDescriptors, RELABELLED).verdict()).isEqualTo("KEY_REUSED");

      restartWith(describing(bankWithoutLabels()), ProtoReflectionService.newInstance());
      Waiting.until(() -> call("GetAccount", newKey(), LABELLED).operationId() == null);
      assertThat(transfer(beforeDescriptors, LABELLED).replayed()).isTrue();
      String beforeField = newKey();
      String withoutField = newKey();
      assertThat(transfer(beforeField, LABELLED).verdict()).isEqualTo("OK");
      assertThat(transfer(withoutField, PLAIN.toByteArray()).verdict()).isEqualTo("OK");

      restartWith(describing(bankWithAStream()), ProtoReflectionServiceV1.newInstance());
      Waiting.until(
          () -> call("Watch", newKey(), LABELLED).verdict().equals("STREAMING_UNSUPPORTED"));
      assertThat(transfer(beforeDescriptors, LABELLED).replayed()).isTrue();
      assertThat(transfer(beforeField, LABELLED).replayed()).isTrue();
      assertThat(transfer(withoutField, PLAIN.toByteArray()).replayed()).isTrue();
      assertThat(transfer(withoutField, LABELLED).verdict()).isEqualTo("KEY_REUSED");
      assertThat(upstream.callsWith(beforeDescriptors)).hasSize(1);
      assertThat(upstream.callsWith(beforeField)).hasSize(1);

      assertDescriptorsAreUsed(proxy);

      // With no new connection, a call to the new method is what has it looked up.
      upstream.gain(describing(ticker()));
      Waiting.until(
          () ->
              Exchange.send(channel, Calls.method("Ticker/Watch"), keyed(newKey()), LABELLED)
                  .join()
                  .verdict()
                  .equals("STREAMING_UNSUPPORTED"));
    }
  }

  @Test
  void aDescriptorSetTakesThePlaceOfReflection(@TempDir Path directory) throws Exception {
    Path file =
        Files.write(
            directory.resolve("bank.binpb"),
            FileDescriptorSet.newBuilder()
                .addFile(bankWithAStream().toProto())
                .build()
                .toByteArray());
    upstream.start();
    try (ServerProcess proxy =
        Calls.proxy(
                database,
                upstream.address(),
                "--descriptor-set=" + file,
                "--require-key=*,Tpyo",
                "--skip=*Pay*,*transfer*")
            .start()) {
      channel = proxy.channel();
      assertDescriptorsAreUsed(proxy);

      assertThat(withNoKey("Transfer")).isEqualTo("KEY_MISSING");
      assertThat(withNoKey("GetAccount")).isEqualTo("OK");
      assertThat(withNoKey("Watch")).isEqualTo("OK");
      assertThat(proxy.output())
          .contains("--require-key Tpyo matches no method")
          .containsPattern("(?m)unprotected: opledger.demo.v1.Bank/Payout$");
    }
  }

  private void assertDescriptorsAreUsed(ServerProcess proxy) {
    String key = newKey();
    upstream.behave(
        call -> call.answer(TransferResponse.newBuilder().setTransferId(77).build().toByteArray()));
    Exchange<byte[]> first = transfer(key, LABELLED);
    assertThat(transfer(key, RELABELLED).replayed()).isTrue();
    assertThat(operation(proxy.adminChannel(), first).getOutcome().getResponse().toString())
        .containsPattern("transfer_?[iI]d")
        .contains("77");

    String read = newKey();
    call("GetAccount", read, new byte[0]);
    call("GetAccount", read, new byte[0]);
    assertThat(upstream.callsWith(read)).hasSize(2);
    assertThat(call("Watch", newKey(), LABELLED).verdict()).isEqualTo("STREAMING_UNSUPPORTED");

    String malformed = newKey();
    assertThat(transfer(malformed, new byte[] {-1}).verdict()).isEqualTo("OK");
    assertThat(transfer(malformed, new byte[] {-1}).replayed()).isTrue();
    assertThat(Calls.health(channel, BANK)).isEqualTo(SERVING);
  }

  private void restartWith(BindableService... services) {
    upstream.stop();
    awaitHealth(channel, NOT_SERVING);
    upstream.start(services);
    awaitHealth(channel, SERVING);
  }

  private Exchange<byte[]> transfer(String key, byte[] request) {
    return call("Transfer", key, request);
  }

  private Exchange<byte[]> call(String method, String key, byte[] request) {
    return Exchange.send(channel, Calls.method(BANK + "/" + method), keyed(key), request).join();
  }

  private String withNoKey(String method) {
    return Exchange.send(channel, Calls.method(BANK + "/" + method), keyed(), LABELLED)
        .join()
        .verdict();
  }

  private static byte[] labelled(String... names) {
    TransferRequest.Builder request = PLAIN.toBuilder();
    for (String name : names) {
      request.putLabels(name, "yes");
    }
    return request.build().toByteArray();
  }

  private static FileDescriptor bankWithoutLabels() {
    FileDescriptorProto.Builder file = bank();
    file.getMessageTypeBuilder(TransferRequest.getDescriptor().getIndex())
        .removeField(TransferRequest.getDescriptor().findFieldByName("labels").getIndex())
        .clearNestedType();
    return link(file);
  }

  private static FileDescriptor bankWithAStream() {
    FileDescriptorProto.Builder file = bank();
    file.getServiceBuilder(0)
        .addMethod(
            file.getService(0).getMethod(0).toBuilder().setName("Watch").setServerStreaming(true));
    return link(file);
  }

  private static FileDescriptor ticker() {
    FileDescriptorProto.Builder file = FileDescriptorProto.newBuilder().setName("ticker.proto");
    file.addMessageTypeBuilder().setName("Tick");
    file.addServiceBuilder()
        .setName("Ticker")
        .addMethodBuilder()
        .setName("Watch")
        .setInputType("Tick")
        .setOutputType("Tick")
        .setServerStreaming(true);
    return link(file);
  }

  private static FileDescriptorProto.Builder bank() {
    return TransferRequest.getDescriptor().getFile().toProto().toBuilder();
  }

  private static FileDescriptor link(FileDescriptorProto.Builder file) {
    return Unchecked.get(() -> FileDescriptor.buildFrom(file.build(), new FileDescriptor[0]));
  }
}
