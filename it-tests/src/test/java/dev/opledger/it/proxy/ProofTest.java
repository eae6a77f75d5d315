package dev.opledger.it.proxy;

import static dev.opledger.it.proxy.Calls.ORDER;
import static dev.opledger.it.proxy.Calls.PAY;
import static dev.opledger.it.proxy.Calls.awaitHealth;
import static dev.opledger.it.proxy.Calls.newKey;
import static dev.opledger.it.proxy.Calls.pay;
import static dev.opledger.it.support.Exchange.keyed;
import static io.grpc.health.v1.HealthCheckResponse.ServingStatus.NOT_SERVING;
import static io.grpc.health.v1.HealthCheckResponse.ServingStatus.SERVING;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Named.named;

import dev.opledger.it.proxy.RawUpstream.Ending;
import dev.opledger.it.support.Exchange;
import dev.opledger.it.support.ServerProcess;
import dev.opledger.it.support.TestDatabase;
import dev.opledger.it.support.Unchecked;
import dev.opledger.it.support.Waiting;
import io.grpc.Channel;
import io.grpc.Status;
import java.util.Arrays;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Named;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

/** Which endings on the wire prove that a call had no effect. It is sent once whichever it is. */
class ProofTest {
  @AutoClose private static final TestDatabase database = TestDatabase.create();
  @AutoClose private static final RawUpstream upstream = Unchecked.get(RawUpstream::new);

  /** The listed codes are those that gRPC makes up, which must release nothing all the same. */
  @AutoClose
  private static final ServerProcess proxy =
      Calls.proxy(
              database,
              upstream.address(),
              "--timeout=20s",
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
        named("a 200 with no status", grpcAnswer("200")));
  }

  private static Ending grpcAnswer(String httpStatus, String... more) {
    Stream<String> start = Stream.of(":status", httpStatus, "content-type", "application/grpc");
    String[] headers = Stream.concat(start, Stream.of(more)).toArray(String[]::new);
    return stream -> stream.answer(headers);
  }

  @ParameterizedTest
  @MethodSource("proofs")
  void anUpstreamThatRefusesACallUnprocessedFreesItsKey(Ending ending) {
    upstream.ending = ending;
    assertThat(pay(channel, key).verdict()).isEqualTo("NOT_APPLIED");
    assertThat(upstream.orders).hasValue(1);

    assertKeyRunsAgain();
  }

  @ParameterizedTest
  @MethodSource("doubts")
  void anyOtherEndWithoutAnAnswerIsUnknown(Ending ending) {
    upstream.ending = ending;

    assertThat(pay(channel, key).verdict()).isEqualTo("COMPLETION_UNKNOWN");
    assertThat(pay(channel, key).verdict()).isEqualTo("COMPLETION_UNKNOWN");
    assertThat(upstream.orders).hasValue(1);
  }

  @Test
  void aRefusalFreesTheKeyOfALargeRequestToo() {
    upstream.ending = stream -> stream.reset(RawUpstream.REFUSED_STREAM);
    byte[] large = Arrays.copyOf(ORDER, 3 << 20);

    assertThat(Exchange.send(channel, PAY, keyed(key), large).join().verdict())
        .isEqualTo("NOT_APPLIED");
    assertThat(upstream.orders).hasValue(1);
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
  void aCallThatPassesThroughIsNotKeptForARetry() {
    upstream.ending = stream -> stream.reset(RawUpstream.REFUSED_STREAM);

    assertThat(pay(channel, keyed()).verdict()).isEqualTo("UNAVAILABLE");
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
  void aGatewaysHttpHeadersAreNotRelayedAsTrailers() {
    upstream.ending =
        stream -> stream.answer(":status", "503", "content-length", "0", "x-gateway", "edge");

    Exchange<byte[]> answer = pay(channel, keyed());
    assertThat(answer.verdict()).isEqualTo("UNAVAILABLE");
    assertThat(answer.trailers().keys()).doesNotContain("content-length", "x-gateway");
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
