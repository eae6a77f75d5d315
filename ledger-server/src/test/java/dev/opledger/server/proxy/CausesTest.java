package dev.opledger.server.proxy;

import static dev.opledger.fixtures.Exchange.keyed;
import static dev.opledger.server.proxy.Calls.ORDER;
import static dev.opledger.server.proxy.Calls.newKey;
import static dev.opledger.server.proxy.Calls.pay;
import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.fixtures.Exchange;
import dev.opledger.fixtures.ServerProcess;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.server.ops.Ops;
import io.grpc.Channel;
import io.grpc.Status;
import java.util.concurrent.CompletableFuture;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** What on-call can tell from the queue and the metrics of a proxy. */
@Tag(Slow.TAG)
class CausesTest {
  @AutoClose private final TestDatabase database = TestDatabase.create();

  @Test
  void statsTellABalancersAnswerFromABrokenConnection() throws Exception {
    try (RawUpstream balancer = new RawUpstream();
        ServerProcess proxy = Calls.proxy(database, balancer.address()).start()) {
      Channel channel = proxy.channel();
      balancer.ending = stream -> stream.answer(":status", "502", "content-type", "text/html");
      pay(channel, newKey());
      pay(channel, newKey());
      balancer.ending = stream -> stream.answer(":status", "504");
      pay(channel, newKey());
      balancer.ending = stream -> stream.socket().close();
      pay(channel, newKey());

      assertThat(Ops.run(proxy.adminPort(), "stats").output())
          .containsPattern("(?m)^2 .*answered HTTP 502")
          .containsPattern("(?m)^1 .*answered HTTP 504")
          .containsPattern("(?m)^1 .*the connection to the upstream broke");
    }
  }

  @Test
  void madeUpMethodsTakeNoMetricLabelFromARealOne() {
    try (TestUpstream upstream = new TestUpstream().start();
        ServerProcess proxy =
            Calls.proxy(database, upstream.address(), "--metrics-listen=127.0.0.1:0").start()) {
      Channel channel = proxy.channel();
      upstream.behave(call -> call.fail(Status.UNIMPLEMENTED));
      IntStream.range(0, 250)
          .mapToObj(n -> Exchange.send(channel, Calls.method("made.Up/M" + n), keyed("k"), ORDER))
          .toList()
          .forEach(CompletableFuture::join);

      upstream.behave(TestUpstream.Call::echo);
      pay(channel, newKey());
      pay(channel, newKey());

      assertThat(Calls.metrics(proxy))
          .contains("opledger_calls_total{method=\"shop.Till/Pay\",result=\"executed\"}")
          .contains("opledger_calls_total{method=\"other\",result=\"executed\"}");
    }
  }
}
