package dev.opledger.server.proxy;

import static dev.opledger.fixtures.Exchange.keyed;
import static dev.opledger.server.proxy.Calls.ORDER;
import static dev.opledger.server.proxy.Calls.PAY;
import static dev.opledger.server.proxy.Calls.newKey;
import static dev.opledger.server.proxy.Calls.operation;
import static dev.opledger.server.proxy.Calls.pay;
import static dev.opledger.server.proxy.Calls.with;
import static org.assertj.core.api.Assertions.assertThat;

import com.google.protobuf.Any;
import com.google.rpc.ErrorInfo;
import dev.opledger.fixtures.Exchange;
import dev.opledger.fixtures.ServerProcess;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Waiting;
import dev.opledger.grpc.internal.wire.Headers;
import dev.opledger.v1.Operation;
import io.grpc.CallOptions;
import io.grpc.Channel;
import io.grpc.ClientCall;
import io.grpc.ManagedChannel;
import io.grpc.Metadata;
import io.grpc.Status;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HexFormat;
import java.util.List;
import java.util.TreeSet;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** What clients and the upstream see of each other, through a proxy that has no descriptors. */
@Tag(Slow.TAG)
class AnswersTest {
  @AutoClose private static final TestDatabase database = TestDatabase.create();
  @AutoClose private static final TestUpstream upstream = new TestUpstream().start();

  @AutoClose
  private static final ServerProcess proxy =
      Calls.proxy(
              database,
              upstream.address(),
              "--require-key=shop.Safe/*",
              "--skip=/shop.Safe/Peek, shop.Radio",
              "--not-applied-codes=Unauthenticated",
              "--wait=1m")
          .start();

  private static final Channel channel = proxy.channel();
  private static final Channel admin = proxy.adminChannel();

  private final String key = newKey();

  @BeforeEach
  void echo() {
    upstream.behave(TestUpstream.Call::echo);
  }

  @ParameterizedTest
  @CsvSource({
    "OK, true",
    "FAILED_PRECONDITION, true",
    "FAILED_PRECONDITION, false",
    "NOT_FOUND, false",
    "PERMISSION_DENIED, false",
    "ABORTED, true"
  })
  void directFirstAndReplayedAnswersAgree(Status.Code code, boolean hasHeaders) {
    upstream.behave(
        call -> {
          Metadata trailers = awkwardMetadata("trailer");
          Status status = code.toStatus();
          if (hasHeaders) {
            call.server().sendHeaders(awkwardMetadata("header"));
          }
          if (status.isOk()) {
            call.server().sendMessage(new byte[] {0, -1, 7});
          } else {
            status = status.withDescription("100% “no”\n\t😈");
            trailers.put(binary("grpc-status-details-bin"), details(status));
          }
          call.server().close(status, trailers);
        });

    List<String> direct = describe(pay(upstream.direct(), new Metadata()));
    Exchange<byte[]> first = pay(channel, key);
    Exchange<byte[]> replayed = pay(channel, key);

    assertThat(direct).contains("code " + code, "trailer x-trailer-bin: 00ff0a");
    assertThat(describe(pay(channel, new Metadata()))).isEqualTo(direct);
    // The one addition: a stored ABORTED tells the client to stop retrying.
    for (Exchange<byte[]> stored : List.of(first, replayed)) {
      assertThat(stored.trailers().removeAll(Headers.PUSHBACK))
          .isEqualTo(code == Status.Code.ABORTED ? List.of("-1") : null);
    }
    assertThat(describe(first)).isEqualTo(direct);
    assertThat(describe(replayed)).isEqualTo(direct);
    assertThat(List.of(first.replayed(), replayed.replayed())).containsExactly(false, true);
    assertThat(replayed.operationId()).isNotNull().isEqualTo(first.operationId());
    assertThat(upstream.callsWith(key)).hasSize(1);
  }

  @Test
  void theUpstreamGetsTheClientsMetadataAndOnlyTheLedgersOperationId() {
    Metadata sent = awkwardMetadata("sent");
    sent.merge(keyed(key));
    Exchange<byte[]> answer = pay(channel, with(sent, "opledger-operation-id", "op1_mine"));

    Metadata received = upstream.awaitCallWith(key).headers();
    assertThat(lines("", received)).containsAll(lines("", awkwardMetadata("sent")));
    assertThat(received.getAll(Headers.OPERATION_ID)).containsExactly(answer.operationId());
  }

  @Test
  void aCompressedRequestStaysCompressedAndMatchesItsPlainRetry() {
    assertThat(pay(Calls.gzip(channel), key).message()).isEqualTo(ORDER);

    assertThat(lines("", upstream.awaitCallWith(key).headers())).contains(" grpc-encoding: gzip");
    assertThat(pay(channel, key).replayed()).isTrue();
  }

  @Test
  void aCallThatPassesThroughTakesItsDeadlineAndCancellationAlong() {
    upstream.behave(call -> {});
    ClientCall<byte[], byte[]> call =
        channel.newCall(
            Calls.method("shop.Radio/Play"),
            CallOptions.DEFAULT.withDeadlineAfter(Duration.ofHours(2)));
    call.start(new ClientCall.Listener<>() {}, keyed(key));
    call.sendMessage(ORDER);

    TestUpstream.Call received = upstream.awaitCallWith(key);
    assertThat(received.context().getDeadline().timeRemaining(TimeUnit.MINUTES))
        .isBetween(110L, 120L);
    call.cancel("enough", null);
    Waiting.until(received.context()::isCancelled);
  }

  @Test
  void aClientThatDisconnectsMidCallGetsTheRealResultOnRetry() throws Exception {
    upstream.behave(call -> {});
    ManagedChannel doomed = proxy.channel();
    CompletableFuture<Exchange<byte[]>> lost = Exchange.send(doomed, PAY, keyed(key), ORDER);
    TestUpstream.Call running = upstream.awaitCallWith(key);
    assertThat(doomed.shutdownNow().awaitTermination(1, TimeUnit.MINUTES)).isTrue();
    assertThat(lost.join().verdict()).isEqualTo("UNAVAILABLE");
    // A whole call on a new connection gives the proxy time to have seen the old one go.
    upstream.behave(TestUpstream.Call::echo);
    pay(proxy.channel(), newKey());

    assertThat(running.context().isCancelled()).isFalse();
    running.answer(new byte[] {42});

    Exchange<byte[]> retry = pay(channel, key);
    assertThat(retry.message()).containsExactly(42);
    assertThat(retry.replayed()).isTrue();
    assertThat(upstream.callsWith(key)).hasSize(1);
  }

  @Test
  void simultaneousDuplicatesAreForwardedOnce() {
    List<CompletableFuture<Exchange<byte[]>>> answers =
        IntStream.range(0, 50)
            .mapToObj(i -> Exchange.send(channel, PAY, keyed(key), ORDER))
            .toList();

    assertThat(answers).allSatisfy(answer -> assertThat(answer.join().message()).isEqualTo(ORDER));
    assertThat(upstream.callsWith(key)).hasSize(1);
  }

  @Test
  void otherBytesUnderTheSameKeyAreRefused() {
    pay(channel, key);

    assertThat(Exchange.send(channel, PAY, keyed(key), new byte[] {1}).join().verdict())
        .isEqualTo("KEY_REUSED");
    assertThat(upstream.callsWith(key)).hasSize(1);
  }

  @Test
  void aSecondRequestMessageIsRefusedBeforeAnythingIsForwarded() {
    assertThat(OpenCall.start(channel, PAY, keyed(key)).send(ORDER, ORDER).finish().verdict())
        .isEqualTo("STREAMING_UNSUPPORTED");

    assertThat(pay(channel, key).replayed()).isFalse();
    assertThat(upstream.callsWith(key)).hasSize(1);
  }

  @Test
  void anAnswerOfSeveralMessagesIsRelayedAndRecordedWithoutItsBody() {
    upstream.behave(call -> call.answer(new byte[1], new byte[20], new byte[300]));
    OpenCall first = OpenCall.start(channel, PAY, keyed(key)).send(ORDER);

    assertThat(first.finish().verdict()).isEqualTo("OK");
    assertThat(first.messages).hasValue(3);
    assertThat(first.bytes).hasValue(321);
    assertThat(pay(channel, key).verdict()).isEqualTo("APPLIED_WITHOUT_RESPONSE");
    assertThat(upstream.callsWith(key)).hasSize(1);
  }

  @ParameterizedTest
  @ValueSource(strings = {"UNAVAILABLE", "INTERNAL", "UNKNOWN", "DEADLINE_EXCEEDED", "CANCELLED"})
  void anAmbiguousStatusFromTheUpstreamIsNeverForwardedAgain(Status.Code code) {
    upstream.behave(call -> call.fail(code.toStatus()));

    assertThat(pay(channel, key).verdict()).isEqualTo("COMPLETION_UNKNOWN");
    assertThat(pay(channel, key).verdict()).isEqualTo("COMPLETION_UNKNOWN");
    assertThat(upstream.callsWith(key)).hasSize(1);
  }

  @Test
  void theUpstreamReleasesAKeyByNamingItsOperation() {
    upstream.behave(
        call -> {
          String id = call.headers().get(Headers.OPERATION_ID);
          call.server().close(Status.INTERNAL, with(new Metadata(), "opledger-not-applied", id));
        });
    Exchange<byte[]> refused = pay(channel, key);
    assertThat(refused.verdict()).isEqualTo("INTERNAL");
    assertThat(operation(admin, refused).getState()).isEqualTo(Operation.State.RELEASED);

    upstream.behave(TestUpstream.Call::echo);
    assertThat(pay(channel, key).message()).isEqualTo(ORDER);
  }

  @Test
  void namingAnotherOperationReleasesNothing() {
    String other = pay(channel, newKey()).operationId();
    upstream.behave(
        call ->
            call.server()
                .close(Status.INTERNAL, with(new Metadata(), "opledger-not-applied", other)));

    assertThat(pay(channel, key).verdict()).isEqualTo("COMPLETION_UNKNOWN");
  }

  @Test
  void aNotAppliedCodeReachesTheClientAndLeavesTheKeyFree() {
    upstream.behave(call -> call.fail(Status.UNAUTHENTICATED));
    assertThat(pay(channel, key).verdict()).isEqualTo("UNAUTHENTICATED");

    upstream.behave(TestUpstream.Call::echo);
    assertThat(pay(channel, key).message()).isEqualTo(ORDER);
  }

  @ParameterizedTest
  @CsvSource({
    "shop.Safe/Open, KEY_MISSING",
    "shop.safe/open, KEY_MISSING",
    "shop.Safe/Open/, UNIMPLEMENTED",
    "shop.%53afe/Open, UNIMPLEMENTED",
    "shop.Safe/Peek, OK",
    "shop.Safer/Open, OK"
  })
  void aCallWithNoKeyIsRefusedWhereOneIsRequired(String method, String verdict) {
    int before = upstream.calls().size();

    assertThat(Exchange.send(channel, Calls.method(method), keyed(), ORDER).join().verdict())
        .isEqualTo(verdict);
    assertThat(upstream.calls()).hasSize(before + (verdict.equals("OK") ? 1 : 0));
  }

  @Test
  void aSkippedMethodRunsEveryTime() {
    Exchange.send(channel, Calls.method("shop.Safe/Peek"), keyed(key), ORDER).join();
    Exchange.send(channel, Calls.method("shop.Safe/Peek"), keyed(key), ORDER).join();

    assertThat(upstream.callsWith(key)).hasSize(2);
  }

  private static Metadata awkwardMetadata(String name) {
    Metadata metadata = new Metadata();
    for (String value : List.of("b, a", "", "b, a", "c")) {
      with(metadata, "x-" + name, value);
    }
    metadata.put(binary("x-" + name + "-bin"), new byte[] {0, -1, '\n'});
    metadata.put(binary("x-" + name + "-bin"), new byte[] {','});
    return metadata;
  }

  private static byte[] details(Status status) {
    return com.google.rpc.Status.newBuilder()
        .setCode(status.getCode().value())
        .setMessage(status.getDescription())
        .addDetails(Any.pack(ErrorInfo.newBuilder().setDomain("shop").setReason("CLOSED").build()))
        .build()
        .toByteArray();
  }

  /** All that the client saw, apart from the ledger's two markers. */
  private static List<String> describe(Exchange<byte[]> answer) {
    List<String> lines = new ArrayList<>();
    lines.add("code " + answer.status().getCode());
    lines.add("description " + answer.status().getDescription());
    lines.add(answer.message() == null ? "no message" : HexFormat.of().formatHex(answer.message()));
    lines.addAll(
        answer.headers() == null ? List.of("trailers-only") : lines("header", answer.headers()));
    lines.addAll(lines("trailer", answer.trailers()));
    lines.removeIf(line -> line.matches("trailer (opledger-operation-id|idempotent-replayed): .*"));
    return lines;
  }

  private static List<String> lines(String label, Metadata metadata) {
    List<String> lines = new ArrayList<>();
    for (String name : new TreeSet<>(metadata.keys())) {
      String start = label + " " + name + ": ";
      if (name.endsWith("-bin")) {
        metadata.getAll(binary(name)).forEach(v -> lines.add(start + HexFormat.of().formatHex(v)));
      } else {
        metadata.getAll(Headers.ascii(name)).forEach(value -> lines.add(start + value));
      }
    }
    return lines;
  }

  private static Metadata.Key<byte[]> binary(String name) {
    return Metadata.Key.of(name, Metadata.BINARY_BYTE_MARSHALLER);
  }
}
