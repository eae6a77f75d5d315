package dev.opledger.server.proxy;

import static dev.opledger.fixtures.Exchange.keyed;
import static dev.opledger.server.proxy.Calls.ORDER;
import static dev.opledger.server.proxy.Calls.PAY;
import static dev.opledger.server.proxy.Calls.awaitHealth;
import static dev.opledger.server.proxy.Calls.health;
import static dev.opledger.server.proxy.Calls.newKey;
import static dev.opledger.server.proxy.Calls.operation;
import static dev.opledger.server.proxy.Calls.pay;
import static io.grpc.health.v1.HealthCheckResponse.ServingStatus.NOT_SERVING;
import static io.grpc.health.v1.HealthCheckResponse.ServingStatus.SERVING;
import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.fixtures.CuttableLink;
import dev.opledger.fixtures.Exchange;
import dev.opledger.fixtures.Relay;
import dev.opledger.fixtures.ServerProcess;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Waiting;
import dev.opledger.v1.GetStatsRequest;
import dev.opledger.v1.Operation;
import dev.opledger.v1.OperationsGrpc;
import io.grpc.Channel;
import io.grpc.Grpc;
import io.grpc.InsecureChannelCredentials;
import io.grpc.ManagedChannel;
import io.grpc.Metadata;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** A key is released when its call never left, and never because a connection broke. */
@Tag(Slow.TAG)
class LostUpstreamTest {
  @AutoClose private static final TestDatabase database = TestDatabase.create();
  @AutoClose private static final Relay toDatabase = Relay.to(database.port());
  @AutoClose private static final TestUpstream upstream = new TestUpstream();

  /** Even told that the upstream's UNAVAILABLE is proof, it must not take its own for that. */
  @AutoClose
  private static final ServerProcess proxy =
      Calls.proxy(
              database.atPort(toDatabase.port()),
              upstream.address(),
              "--not-applied-codes=UNAVAILABLE",
              "--lease=2s")
          .start();

  private static final Channel channel = proxy.channel();
  private static final Channel admin = proxy.adminChannel();

  private final String key = newKey();

  @BeforeEach
  void restartUpstream() {
    upstream.stop();
    awaitHealth(channel, NOT_SERVING);
    upstream.behave(TestUpstream.Call::echo);
    upstream.start();
    awaitHealth(channel, SERVING);
  }

  @Test
  void upstreamDownBeforeTheCallIsNotAppliedAndTheKeyWorksLater() {
    long unknowns = unknowns();
    upstream.stop();
    awaitHealth(channel, NOT_SERVING);

    Exchange<byte[]> refused = pay(channel, key);
    assertThat(refused.verdict()).isEqualTo("NOT_APPLIED");
    assertThat(operation(admin, refused).getState()).isEqualTo(Operation.State.RELEASED);
    assertThat(unknowns()).isEqualTo(unknowns);
    Exchange<byte[]> unkeyed = pay(channel, new Metadata());
    assertThat(unkeyed.verdict()).isEqualTo("UNAVAILABLE");
    assertThat(unkeyed.status().getDescription()).contains("connection to its upstream");
    assertThat(health(admin, "")).isEqualTo(SERVING);

    upstream.start();
    awaitHealth(channel, SERVING);
    assertThat(pay(channel, key).message()).isEqualTo(ORDER);
    assertThat(upstream.callsWith(key)).hasSize(1);
  }

  @Test
  void upstreamThatDiesAfterActingIsUnknownAndNeverCalledAgain() {
    long unknowns = unknowns();
    upstream.behave(call -> {});
    ManagedChannel retrying = retrying(proxy.port());
    try {
      CompletableFuture<Exchange<byte[]>> first = Exchange.send(retrying, PAY, keyed(key), ORDER);
      upstream.awaitCallWith(key);
      upstream.behave(TestUpstream.Call::echo);
      upstream.stop();
      upstream.start();

      assertThat(first.join().verdict()).isEqualTo("COMPLETION_UNKNOWN");
      awaitHealth(channel, SERVING);
      assertThat(pay(retrying, key).verdict()).isEqualTo("COMPLETION_UNKNOWN");
      assertThat(upstream.callsWith(key)).hasSize(1);
      assertThat(unknowns()).isEqualTo(unknowns + 1);
    } finally {
      retrying.shutdownNow();
    }
  }

  @Test
  void proxyKilledMidCallIsUnknownAndItsSuccessorForwardsNothing() throws Exception {
    upstream.behave(call -> {});
    try (ServerProcess doomed = Calls.proxy(database, upstream.address(), "--lease=2s").start();
        CuttableLink balancer = new CuttableLink(doomed.port())) {
      ManagedChannel retrying = retrying(balancer.port());
      try {
        CompletableFuture<Exchange<byte[]>> call = Exchange.send(retrying, PAY, keyed(key), ORDER);
        upstream.awaitCallWith(key);
        upstream.behave(TestUpstream.Call::echo);
        doomed.kill();
        balancer.retarget(proxy.port());
        balancer.cut();

        assertThat(call.join().verdict()).isEqualTo("COMPLETION_UNKNOWN");
        assertThat(operation(admin, call.join()).getState())
            .isEqualTo(Operation.State.COMPLETION_UNKNOWN);
        assertThat(upstream.callsWith(key)).hasSize(1);
      } finally {
        retrying.shutdownNow();
      }
    }
  }

  @Test
  void upstreamThatNeverAnswersIsUnknownAtTheTimeoutAndItsCallIsCancelled() {
    upstream.behave(call -> {});
    try (ServerProcess hasty = Calls.proxy(database, upstream.address(), "--timeout=2s").start()) {
      Channel toHasty = hasty.channel();
      // On a busy machine so short a timeout can pass before the call has left.
      Waiting.until(
          () ->
              pay(toHasty, key).verdict().equals("COMPLETION_UNKNOWN")
                  && !upstream.callsWith(key).isEmpty());

      Waiting.until(upstream.awaitCallWith(key).context()::isCancelled);
      assertThat(pay(toHasty, key).verdict()).isEqualTo("COMPLETION_UNKNOWN");
      assertThat(upstream.callsWith(key)).hasSize(1);
    }
  }

  @Test
  void healthFollowsTheUpstreamsOwnAndNoKeyedCallStartsWhileThatIsBad() {
    String earlier = newKey();
    pay(channel, earlier);
    upstream.health.setStatus("", NOT_SERVING);
    try {
      awaitHealth(channel, NOT_SERVING);
      assertThat(pay(channel, key).verdict()).isEqualTo("NOT_APPLIED");
      assertThat(upstream.callsWith(key)).isEmpty();
      assertThat(pay(channel, earlier).replayed()).isTrue();
      assertThat(pay(channel, new Metadata()).verdict()).isEqualTo("OK");
    } finally {
      upstream.health.setStatus("", SERVING);
    }
    awaitHealth(channel, SERVING);
  }

  @Test
  void withoutItsDatabaseTheProxyIsUnhealthyAndForwardsOnlyCallsWithNoKey() {
    toDatabase.blackHole();
    try {
      CompletableFuture<Exchange<byte[]>> keyed = Exchange.send(channel, PAY, keyed(key), ORDER);
      awaitHealth(channel, NOT_SERVING);

      assertThat(keyed.join().verdict()).isEqualTo("LEDGER_UNAVAILABLE");
      assertThat(upstream.callsWith(key)).isEmpty();
      assertThat(pay(channel, new Metadata()).message()).isEqualTo(ORDER);
    } finally {
      toDatabase.heal();
    }
    awaitHealth(channel, SERVING);
  }

  private static long unknowns() {
    return OperationsGrpc.newBlockingStub(admin)
        .getStats(GetStatsRequest.getDefaultInstance())
        .getCompletionUnknown();
  }

  /** A client whose built-in retries are as eager as they can be made, UNKNOWN included. */
  private static ManagedChannel retrying(int port) {
    Map<String, ?> policy =
        Map.of(
            "maxAttempts",
            100.0,
            "initialBackoff",
            "0.2s",
            "maxBackoff",
            "1s",
            "backoffMultiplier",
            2.0,
            "retryableStatusCodes",
            List.of("UNAVAILABLE", "ABORTED", "UNKNOWN", "INTERNAL"));
    return Grpc.newChannelBuilderForAddress("127.0.0.1", port, InsecureChannelCredentials.create())
        .defaultServiceConfig(
            Map.of(
                "methodConfig", List.of(Map.of("name", List.of(Map.of()), "retryPolicy", policy))))
        .maxRetryAttempts(100)
        .build();
  }
}
