package dev.opledger.server.proxy;

import static dev.opledger.fixtures.Exchange.keyed;
import static dev.opledger.server.proxy.Calls.ORDER;
import static dev.opledger.server.proxy.Calls.PAY;
import static dev.opledger.server.proxy.Calls.newKey;
import static dev.opledger.server.proxy.Calls.pay;
import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.fixtures.CuttableLink;
import dev.opledger.fixtures.Exchange;
import dev.opledger.fixtures.ServerProcess;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestCluster;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Waiting;
import dev.opledger.grpc.internal.wire.Headers;
import dev.opledger.server.proxy.SteadyCalls.Sent;
import io.grpc.Channel;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** The ledger's own troubles leave no unknown, and one caller's locks fail nobody else. */
@Tag(Slow.TAG)
class DatabaseTroubleTest {
  @AutoClose private final TestUpstream upstream = new TestUpstream().start();

  @Test
  void restartStartsNoCallWithLittleOfItsTimeoutLeft() throws Exception {
    Executor later = CompletableFuture.delayedExecutor(800, TimeUnit.MILLISECONDS);
    upstream.behave(call -> later.execute(call::echo));
    try (TestCluster cluster = TestCluster.create();
        ServerProcess proxy =
            Calls.proxy(cluster.admin(), upstream.address(), "--timeout=2s").start()) {
      Channel channel = proxy.channel();
      Waiting.until(() -> pay(channel, newKey()).status().isOk());
      long before = unsettled(cluster.admin());
      try (SteadyCalls calls = new SteadyCalls(channel, 50)) {
        calls.await("OK");

        cluster.stop();
        calls.awaitMore(50);
        cluster.start();

        calls.await("OK");
        assertThat(calls.finish()).extracting(Sent::verdict).doesNotContain("COMPLETION_UNKNOWN");
      }
      Waiting.until(() -> unsettled(cluster.admin()) == before);
    }
  }

  @Test
  @Tag(Slow.LOAD)
  void burstOfAnswersGetsThroughASlowLink() throws Exception {
    byte[] response = noise(64 << 10);
    upstream.behave(call -> {});
    try (TestDatabase database = TestDatabase.create();
        CuttableLink link = new CuttableLink(database.port());
        ServerProcess proxy =
            Calls.proxy(database.atPort(link.port()), upstream.address()).start()) {
      Channel channel = proxy.channel();
      var calls =
          Stream.generate(() -> Exchange.send(channel, PAY, keyed(newKey()), ORDER))
              .limit(160)
              .toList();
      Waiting.until(
          () ->
              upstream.calls().stream().filter(call -> !call.requests().isEmpty()).count() == 160);

      link.limitTo(500_000);
      upstream.calls().forEach(call -> call.answer(response));

      assertThat(calls).extracting(call -> call.join().verdict()).containsOnly("OK");
      Waiting.until(() -> unsettled(database) == 0);
      assertThat(
              database.queryLong(
                  "SELECT count(*) FROM opledger.operation WHERE length(outcome) > 65536"))
          .isEqualTo(160);
      assertThat(database.queryStrings("SELECT detail FROM opledger.event")).isEmpty();
    }
  }

  @Test
  void responseThatCanNeverCrossTheLinkIsLeftOutAndHoldsUpNoOther() throws Exception {
    try (TestDatabase database = TestDatabase.create();
        CuttableLink link = new CuttableLink(database.port());
        ServerProcess proxy =
            Calls.proxy(database.atPort(link.port()), upstream.address(), "--db-timeout=1s")
                .start()) {
      Channel channel = proxy.channel();
      Waiting.until(() -> pay(channel, "warm").status().isOk());
      link.limitTo(500_000);
      upstream.behave(call -> call.answer(noise(2 << 20)));
      Waiting.until(() -> pay(channel, "large").status().isOk());

      upstream.behave(TestUpstream.Call::echo);
      Waiting.until(() -> pay(channel, "small").replayed());

      Waiting.until(() -> unsettled(database) == 0);
      Waiting.until(() -> pay(channel, "large").verdict().equals("APPLIED_WITHOUT_RESPONSE"));
      assertThat(upstream.callsWith("large")).hasSize(1);
    }
  }

  @Test
  void rowsThatAwaitTheirCommitFailNoOtherKeyAndTheirRetriesAreToldToWait() throws Exception {
    upstream.behave(call -> {});
    try (TestDatabase database = TestDatabase.create();
        ServerProcess owner = Calls.proxy(database, upstream.address()).start();
        ServerProcess other = Calls.proxy(database, upstream.address(), "--wait=1s").start();
        Connection transaction = database.connect();
        PreparedStatement complete =
            transaction.prepareStatement("SELECT pg_current_xact_id(), opledger.complete(?, '')")) {
      Channel toOwner = owner.channel();
      Channel toOther = other.channel();
      List<String> keys = Stream.generate(Calls::newKey).limit(300).toList();
      keys.forEach(
          key -> {
            var unused = Exchange.send(toOwner, PAY, keyed(key), ORDER);
          });
      Waiting.until(() -> upstream.calls().size() == keys.size());
      transaction.setAutoCommit(false);
      for (TestUpstream.Call call : upstream.calls()) {
        complete.setString(1, call.headers().get(Headers.ATTEMPT));
        complete.execute();
      }
      upstream.behave(TestUpstream.Call::echo);
      assertThat(pay(toOther, newKey()).verdict()).isEqualTo("OK");

      var retries = new ArrayList<CompletableFuture<Exchange<byte[]>>>();
      var others = new ArrayList<CompletableFuture<Exchange<byte[]>>>();
      for (String key : keys) {
        retries.add(Exchange.send(toOther, PAY, keyed(key), ORDER));
        if (retries.size() % 10 == 0) {
          others.add(Exchange.send(toOther, PAY, keyed(newKey()), ORDER));
        }
      }

      assertThat(others).extracting(call -> call.join().verdict()).containsOnly("OK");
      assertThat(retries).extracting(call -> call.join().verdict()).containsOnly("IN_PROGRESS");
    }
  }

  private static long unsettled(TestDatabase database) {
    return database.queryLong(
        "SELECT count(*) FROM opledger.operation WHERE state IN ('IN_PROGRESS', 'COMPLETION_UNKNOWN')");
  }

  private static byte[] noise(int bytes) {
    byte[] noise = new byte[bytes];
    new Random(1).nextBytes(noise);
    return noise;
  }
}
