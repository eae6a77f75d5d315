package dev.opledger.server.proxy;

import static dev.opledger.fixtures.Exchange.keyed;
import static dev.opledger.server.proxy.Calls.ORDER;
import static dev.opledger.server.proxy.Calls.PAY;
import static dev.opledger.server.proxy.Calls.awaitHealth;
import static dev.opledger.server.proxy.Calls.newKey;
import static dev.opledger.server.proxy.Calls.pay;
import static io.grpc.health.v1.HealthCheckResponse.ServingStatus.NOT_SERVING;
import static io.grpc.health.v1.HealthCheckResponse.ServingStatus.SERVING;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.junit.jupiter.api.Named.named;

import dev.opledger.fixtures.Exchange;
import dev.opledger.fixtures.ServerProcess;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Unchecked;
import dev.opledger.fixtures.Waiting;
import dev.opledger.server.proxy.RawUpstream.Ending;
import io.grpc.Channel;
import io.grpc.Metadata;
import io.grpc.Status;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.stream.Stream;
import java.util.zip.DeflaterInputStream;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Named;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Which endings on the wire prove that a call had no effect. Only those let it be sent again. */
@Tag(Slow.TAG)
class ProofTest {
  private static final int MAX_SENDS = 6;

  @AutoClose private static final TestDatabase database = TestDatabase.create();
  @AutoClose private static final RawUpstream upstream = Unchecked.get(RawUpstream::new);

  /** The listed codes are those that gRPC makes up, which must release nothing all the same. */
  @AutoClose
  private static final ServerProcess proxy =
      Calls.proxy(
              database,
              upstream.address(),
              "--timeout=20s",
              "--pause-after=0",
              "--not-applied-codes=UNAVAILABLE,UNKNOWN,ABORTED")
          .start();

  private static final Channel channel = proxy.channel();

  private final String key = newKey();

  @BeforeEach
  void awaitConnection() {
    awaitHealth(channel, SERVING);
    upstream.orders.set(0);
  }

  static List<Named<Ending>> proofs() {
    return List.of(
        named("a refused stream", stream -> stream.reset(RawUpstream.REFUSED_STREAM)),
        named(
            "a GOAWAY that leaves it out", stream -> stream.goAway(Math.max(0, stream.id() - 2))));
  }

  static List<Named<Ending>> doubts() {
    return List.of(
        named("a cancelled stream", stream -> stream.reset(RawUpstream.CANCEL)),
        named("an internal error", stream -> stream.reset(RawUpstream.INTERNAL_ERROR)),
        named("a GOAWAY that covers it", stream -> stream.goAway(stream.id())),
        named("a closed connection", stream -> stream.socket().close()),
        named("a gateway's 503", stream -> stream.answer(":status", "503")),
        // gRPC makes UNIMPLEMENTED of this, which from the upstream itself would be final.
        named("a gateway's 404", stream -> stream.answer(":status", "404")),
        named("a 503 that poses as gRPC", grpcAnswer("503")),
        named("a 404 that poses as gRPC", grpcAnswer("404")),
        named("a 200 with no status", grpcAnswer("200")),
        named(
            "a refusal after the answer has begun",
            stream -> {
              stream.begin("identity");
              stream.reset(RawUpstream.REFUSED_STREAM);
            }),
        named(
            "a reset inside a message's prefix",
            stream -> {
              stream.begin("identity");
              stream.data(new byte[3]);
              stream.reset(RawUpstream.CANCEL);
            }));
  }

  private static Ending grpcAnswer(String httpStatus, String... more) {
    Stream<String> start = Stream.of(":status", httpStatus, "content-type", "application/grpc");
    String[] headers = Stream.concat(start, Stream.of(more)).toArray(String[]::new);
    return stream -> stream.answer(headers);
  }

  @ParameterizedTest
  @MethodSource("proofs")
  void anUpstreamThatKeepsRefusingACallUnprocessedFreesItsKey(Ending ending) {
    upstream.ending = ending;
    assertThat(pay(channel, key).verdict()).isEqualTo("NOT_APPLIED");
    assertThat(upstream.orders).hasValue(MAX_SENDS);

    assertKeyRunsAgain();
  }

  @ParameterizedTest
  @MethodSource("proofs")
  void aCallThatWasRefusedUnprocessedIsSentAgainKeyedOrNot(Ending refusal) {
    Ending answer = grpcAnswer("200", "grpc-status", "5");
    upstream.ending = stream -> (upstream.orders.get() % 3 == 0 ? answer : refusal).end(stream);

    assertThat(pay(channel, key).verdict()).isEqualTo("NOT_FOUND");
    assertThat(pay(channel, keyed()).verdict()).isEqualTo("NOT_FOUND");
    assertThat(upstream.orders).hasValue(6);
  }

  @ParameterizedTest
  @MethodSource("doubts")
  void aCallWithNoKeyIsNotSentAgainWithoutProof(Ending ending) {
    upstream.ending = ending;

    assertThat(pay(channel, keyed()).status().isOk()).isFalse();
    assertThat(upstream.orders).hasValue(1);
  }

  @Test
  void anUpstreamThatPassesOnTheRefusalOfItsOwnCallIsNotCalledAgain() {
    String passedOn = "RST_STREAM closed stream. HTTP/2 error code: REFUSED_STREAM";
    upstream.ending = grpcAnswer("200", "grpc-status", "14", "grpc-message", passedOn);

    assertThat(pay(channel, keyed()).status().getDescription()).isEqualTo(passedOn);
    assertThat(upstream.orders).hasValue(1);
  }

  @Test
  void aCallThatWaitsInVainAtTheUpstreamsStreamLimitIsNotAppliedAndNeverLeavesLater()
      throws IOException {
    List<RawUpstream.Stream> held = new CopyOnWriteArrayList<>();
    upstream.ending = held::add;
    var running =
        Stream.generate(() -> Exchange.send(channel, PAY, keyed(newKey()), ORDER))
            .limit(RawUpstream.MAX_STREAMS)
            .toList();
    Waiting.until(() -> held.size() == running.size());

    assertThat(pay(channel, key).verdict()).isEqualTo("NOT_APPLIED");
    for (RawUpstream.Stream stream : held) {
      grpcAnswer("200", "grpc-status", "5").end(stream);
    }
    assertThat(running).allMatch(call -> call.join().verdict().equals("NOT_FOUND"));
    assertKeyRunsAgain();
    assertThat(upstream.orders).hasValue(running.size() + 1);
  }

  @ParameterizedTest
  @MethodSource("doubts")
  void anyOtherEndWithoutAnAnswerIsUnknown(Ending ending) {
    upstream.ending = ending;

    assertThat(pay(channel, key).verdict()).isEqualTo("COMPLETION_UNKNOWN");
    assertThat(pay(channel, key).verdict()).isEqualTo("COMPLETION_UNKNOWN");
    assertThat(upstream.orders).hasValue(1);
  }

  @ParameterizedTest
  @MethodSource("doubts")
  void aCallWithNoAnswerMayStillAct(Ending ending) {
    upstream.ending = ending;
    Exchange<byte[]> unknown = pay(channel, key);

    assertThatThrownBy(() -> Calls.findNotApplied(proxy.adminChannel(), unknown))
        .hasMessageContaining("may still act");
  }

  @Test
  void aRefusalFreesTheKeyOfALargeRequestToo() {
    upstream.ending = stream -> stream.reset(RawUpstream.REFUSED_STREAM);
    byte[] large = Arrays.copyOf(ORDER, 3 << 20);

    assertThat(Exchange.send(channel, PAY, keyed(key), large).join().verdict())
        .isEqualTo("NOT_APPLIED");
    assertThat(upstream.orders).hasValue(MAX_SENDS);
  }

  @Test
  void aKeyedCallDoesNotQueueBehindStreamsThatPassThrough() {
    upstream.ending = stream -> {};
    var streams =
        Stream.generate(() -> Exchange.send(channel, PAY, keyed(), ORDER))
            .limit(RawUpstream.MAX_STREAMS)
            .toList();
    try {
      Waiting.until(() -> upstream.orders.get() == RawUpstream.MAX_STREAMS);
      upstream.ending = grpcAnswer("200", "grpc-status", "5");

      assertThat(pay(channel, key).verdict()).isEqualTo("NOT_FOUND");
    } finally {
      streams.forEach(stream -> stream.cancel(false));
    }
  }

  @Test
  void aLargeCallThatPassesThroughIsNotKeptForARetry() {
    upstream.ending = stream -> stream.reset(RawUpstream.REFUSED_STREAM);
    byte[] large = Arrays.copyOf(ORDER, 3 << 20);

    assertThat(Exchange.send(channel, PAY, keyed(), large).join().verdict())
        .isEqualTo("UNAVAILABLE");
    assertThat(upstream.orders).hasValue(1);
  }

  @Test
  void healthFollowsTheConnectionOfCallsThatPassThroughToo() {
    upstream.ending = stream -> stream.socket().close();
    upstream.closing = true;
    try {
      assertThat(pay(channel, keyed()).verdict()).isEqualTo("UNAVAILABLE");
      awaitHealth(channel, NOT_SERVING);
    } finally {
      upstream.closing = false;
    }
  }

  @Test
  void aResponseDeflatedUnaskedIsRelayedAndStored() throws IOException {
    byte[] deflated = new DeflaterInputStream(new ByteArrayInputStream(ORDER)).readAllBytes();
    upstream.ending =
        stream -> {
          stream.begin("deflate");
          // The message's prefix is split over two frames.
          stream.data(new byte[] {1, 0, 0});
          stream.data(new byte[] {0, (byte) deflated.length});
          stream.data(deflated);
          stream.answer("grpc-status", "0");
        };

    assertThat(pay(channel, key).message()).isEqualTo(ORDER);
    assertThat(pay(channel, key).message()).isEqualTo(ORDER);
    assertThat(upstream.orders).hasValue(1);
    assertThat(pay(channel, keyed()).message()).isEqualTo(ORDER);
  }

  @ParameterizedTest
  @ValueSource(strings = {"gzip", "deflate"})
  void aResponseThatCannotBeInflatedIsUnknownThoughItsStatusIsOk(String encoding) {
    upstream.ending =
        stream -> {
          stream.begin(encoding);
          stream.data(new byte[] {1, 0, 0, 0, 3, 7, 7, 7});
          stream.answer("grpc-status", "0");
        };

    assertThat(pay(channel, key).verdict()).isEqualTo("COMPLETION_UNKNOWN");
    assertThat(pay(channel, key).verdict()).isEqualTo("COMPLETION_UNKNOWN");
    assertThat(upstream.orders).hasValue(1);
    // The answer races with the rest of the request, so this takes many tries.
    assertThat(Stream.generate(() -> pay(channel, keyed()).verdict()).limit(1_000))
        .containsOnly("INTERNAL");
  }

  @Test
  void aGatewaysHttpHeadersAreNotRelayedAsTrailers() {
    upstream.ending =
        stream -> stream.answer(":status", "503", "content-length", "0", "x-gateway", "edge");

    Exchange<byte[]> answer = pay(channel, keyed());
    assertThat(answer.verdict()).isEqualTo("UNAVAILABLE");
    assertThat(answer.trailers().keys()).doesNotContain("content-length", "x-gateway");
  }

  @Test
  void aStatusNumberThatGrpcDoesNotKnowPassesThroughAsUnknown() {
    upstream.ending = grpcAnswer("200", "grpc-status", "42", "grpc-message", "no funds");

    Status status = pay(channel, new Metadata()).status();

    assertThat(status.getCode()).isEqualTo(Status.Code.UNKNOWN);
    assertThat(status.getDescription()).isEqualTo("no funds");
  }

  @Test
  void aTextHeaderThatIsNotAsciiIsDroppedAndNotLogged() {
    upstream.ending = grpcAnswer("200", "grpc-status", "5", "x-payee", "Zo\u00eb", "x-till", "7");

    assertThat(pay(channel, keyed()).trailers().keys())
        .contains("x-till")
        .doesNotContain("x-payee");
    assertThat(proxy.output()).doesNotContain("x-payee");
  }

  @Test
  void listingACodeThatMayFollowTheEffectIsWarnedOf() {
    assertThat(proxy.output())
        .contains("--not-applied-codes has UNAVAILABLE", "--not-applied-codes has UNKNOWN")
        .doesNotContain("--not-applied-codes has ABORTED");
  }

  @Test
  void aCallThatWaitsInVainForAConnectionIsNotAppliedAndNeverLeavesLater() throws Exception {
    int connections = upstream.connections();
    upstream.mute = true;
    try {
      upstream.dropConnections();
      Waiting.until(() -> upstream.connections() > connections);

      assertThat(pay(channel, key).verdict()).isEqualTo("NOT_APPLIED");
    } finally {
      upstream.mute = false;
      upstream.dropConnections();
    }
    assertKeyRunsAgain();
    assertThat(upstream.orders).hasValue(1);
  }

  private void assertKeyRunsAgain() {
    upstream.ending = grpcAnswer("200", "grpc-status", "5");
    Waiting.until(() -> !pay(channel, key).verdict().equals("NOT_APPLIED"));
    Exchange<byte[]> settled = pay(channel, key);
    assertThat(settled.status().getCode()).isEqualTo(Status.Code.NOT_FOUND);
    assertThat(settled.replayed()).isTrue();
  }
}
