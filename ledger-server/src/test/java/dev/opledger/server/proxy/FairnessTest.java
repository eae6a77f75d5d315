package dev.opledger.server.proxy;

import static dev.opledger.fixtures.Exchange.keyed;
import static dev.opledger.server.proxy.Calls.ORDER;
import static dev.opledger.server.proxy.Calls.PAY;
import static dev.opledger.server.proxy.Calls.newKey;
import static dev.opledger.server.proxy.Calls.pay;
import static dev.opledger.server.proxy.Calls.with;
import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.fixtures.Exchange;
import dev.opledger.fixtures.ServerProcess;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Waiting;
import dev.opledger.grpc.internal.wire.Headers;
import io.grpc.Channel;
import io.grpc.Metadata;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Supplier;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Whatever one caller fills, another gets through. */
@Tag(Slow.TAG)
class FairnessTest {
  private static final int CALLS = 8;
  private static final int OPEN_CALLS = 16;
  private static final int KIB = 1024;

  @AutoClose private static final TestDatabase database = TestDatabase.create();
  @AutoClose private final TestUpstream upstream = new TestUpstream().start();

  /** One for each test, since a call gives its room back only after its answer. */
  @AutoClose
  private final ServerProcess proxy =
      Calls.proxy(
              database,
              upstream.address(),
              "--caller=header:x-user",
              "--max-calls=" + CALLS,
              "--max-open-calls=" + OPEN_CALLS,
              "--max-buffered-bytes=1MiB")
          .start();

  /** Shared by all callers, as behind a gateway. */
  private final Channel channel = proxy.channel();

  private final List<OpenCall> flood = new ArrayList<>();

  @BeforeEach
  void answerAllButTheFlood() {
    upstream.behave(
        call -> {
          if (!"flo".equals(call.headers().get(Headers.ascii("x-user")))) {
            call.answer(ORDER);
          }
        });
  }

  @Test
  void oneCallerMayUseEveryPlaceAndStillShutsNobodyOut() {
    fill(CALLS, () -> from("flo", newKey()), ORDER);

    assertThat(pay(channel, from("flo", newKey())).verdict()).isEqualTo("OVERLOADED");
    assertThat(pay(channel, from("ann", newKey())).verdict()).isEqualTo("OK");
  }

  @Test
  void oneCallersLargeRequestsLeaveRoomForAnothers() {
    fill(4, () -> from("flo", newKey()), new byte[224 * KIB]);

    assertThat(send(from("flo", newKey()), 200 * KIB)).isEqualTo("OVERLOADED");
    assertThat(send(from("ann", newKey()), 140 * KIB)).isEqualTo("OK");
  }

  @Test
  void oneCallersCallsWithNoKeyShutNobodyOut() {
    fill(OPEN_CALLS, () -> from("flo"), ORDER);

    assertThat(pay(channel, from("flo")).verdict()).isEqualTo("RESOURCE_EXHAUSTED");
    assertThat(pay(channel, from("ann", newKey())).verdict()).isEqualTo("OK");
    assertThat(pay(channel, from("bob")).verdict()).isEqualTo("OK");
  }

  @ParameterizedTest
  @ValueSource(strings = {"keyed", "keyed and never closed", "no key"})
  void requestsThatStallGiveWayEvenToTheirOwnCaller(String kind) {
    for (int i = 0; i < 2 * OPEN_CALLS; i++) {
      OpenCall open =
          OpenCall.start(channel, PAY, kind.equals("no key") ? from("ann") : from("ann", newKey()));
      flood.add(kind.endsWith("closed") ? open.send(ORDER) : open);
    }
    Waiting.until(() -> flood.stream().filter(open -> open.end.isDone()).count() >= OPEN_CALLS);

    assertThat(pay(channel, from("ann", newKey())).verdict()).isEqualTo("OK");
    assertThat(upstream.calls()).filteredOn(call -> !call.requests().isEmpty()).hasSize(1);
  }

  @Test
  void aRequestThatStallsGivesUpItsBytes() {
    OpenCall stalled =
        OpenCall.start(channel, PAY, from("ann", newKey())).send(new byte[900 * KIB]);
    Waiting.until(stalled.call::isReady);

    Waiting.until(
        () -> send(from("ann", newKey()), 500 * KIB).equals("OK") && stalled.end.isDone());
    assertThat(stalled.end.join().verdict()).isEqualTo("OVERLOADED");
  }

  private void fill(int calls, Supplier<Metadata> headers, byte[] request) {
    while (flood.size() < calls) {
      OpenCall open = OpenCall.start(channel, PAY, headers.get()).send(request);
      open.call.halfClose();
      open.call.request(1);
      flood.add(open);
      Waiting.until(() -> arrived() == flood.size());
    }
  }

  private int arrived() {
    return (int) upstream.calls().stream().filter(call -> !call.requests().isEmpty()).count();
  }

  private String send(Metadata headers, int bytes) {
    return Exchange.send(channel, PAY, headers, new byte[bytes]).join().verdict();
  }

  private static Metadata from(String user, String... key) {
    return with(keyed(key), "x-user", user);
  }
}
