package dev.opledger.server.proxy;

import static dev.opledger.fixtures.Exchange.keyed;
import static dev.opledger.server.proxy.Calls.newKey;
import static dev.opledger.server.proxy.Calls.pay;
import static dev.opledger.server.proxy.Calls.with;
import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.fixtures.ServerProcess;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Unchecked;
import dev.opledger.fixtures.Waiting;
import dev.opledger.server.proxy.SteadyCalls.Sent;
import io.grpc.Channel;
import io.grpc.Status;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import java.util.function.Function;
import java.util.stream.Stream;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** An upstream that is failing, or has too much to do, leaves few unknowns. */
@Tag(Slow.TAG)
class UpstreamTroubleTest {
  private static final String UNKNOWN = "COMPLETION_UNKNOWN";

  @AutoClose private final TestDatabase database = TestDatabase.create();
  @AutoClose private final TestUpstream upstream = new TestUpstream().start();

  /** Health checks go on passing, so only the calls themselves can tell. */
  @Test
  void outageOfTenSecondsLeavesFewUnknownsWhileReplaysGoOn() throws Exception {
    try (ServerProcess proxy =
        Calls.proxy(database, upstream.address(), "--metrics-listen=127.0.0.1:0").start()) {
      Channel channel = proxy.channel();
      assertThat(pay(channel, "before").verdict()).isEqualTo("OK");

      upstream.behave(call -> call.fail(Status.UNAVAILABLE));
      try (SteadyCalls calls = new SteadyCalls(channel, 20)) {
        calls.awaitMore(200);
        assertThat(pay(channel, "before").replayed()).isTrue();
        String metricsInPause = Calls.metrics(proxy);
        upstream.behave(TestUpstream.Call::echo);
        long endNanos = System.nanoTime();

        assertThat(Duration.ofNanos(calls.await("OK").answeredNanos() - endNanos))
            .isLessThan(Duration.ofSeconds(30));
        assertThat(pay(channel, "after").verdict()).isEqualTo("OK");
        assertThat(calls.finish())
            .extracting(Sent::verdict)
            .isSubsetOf("OK", UNKNOWN, "NOT_APPLIED");
        System.out.println("Unknowns of the outage: " + unknowns());
        assertThat(unknowns()).isBetween(10L, 25L);
        assertThat(metricsInPause)
            .contains("opledger_paused 1.0", "opledger_pauses_total{method=\"shop.Till/Pay\"} 1.0");
      }
      assertThat(Calls.metrics(proxy)).contains("opledger_paused 0.0");
      assertThat(proxy.output())
          .containsPattern("WARN.*Paused method=shop.Till/Pay")
          .contains("Resumed method=shop.Till/Pay");
    }
  }

  @Test
  void pauseIsOneCallersAndNeverComesOfAnotherLedgersAnswers() {
    try (ServerProcess proxy =
        Calls.proxy(database, upstream.address(), "--pause-after=2", "--caller=header:x-user")
            .start()) {
      Channel channel = proxy.channel();
      Function<String, String> payAs =
          user -> pay(channel, with(keyed(newKey()), "x-user", user)).verdict();
      String passedOn =
          "IN_PROGRESS: it is running. Send it again. (operation op1_" + "0".repeat(44) + ")";
      upstream.behave(call -> call.fail(Status.ABORTED.withDescription(passedOn)));
      assertThat(Stream.of("ann", "ann", "ann").map(payAs)).containsOnly(UNKNOWN);

      upstream.behave(call -> call.fail(Status.INTERNAL));
      assertThat(Stream.of("ann", "ann").map(payAs)).containsOnly(UNKNOWN);
      upstream.behave(TestUpstream.Call::echo);
      assertThat(payAs.apply("ben")).isEqualTo("OK");
      upstream.behave(call -> call.fail(Status.INTERNAL));

      // On a slow machine some of these are trials.
      assertThat(Stream.of("ann", "ann", "ann", "ann").map(payAs)).contains("NOT_APPLIED");
    }
  }

  /** As in gRPC's servers, a call that is cancelled while it is in the queue never runs. */
  @Test
  @Tag(Slow.LOAD)
  void threefoldOverloadStopsTimingOutAndTheUpstreamGoesOnWorking() throws Exception {
    ExecutorService workers = Executors.newFixedThreadPool(10);
    upstream.behave(
        call ->
            workers.execute(
                () -> {
                  if (!call.context().isCancelled()) {
                    Unchecked.run(() -> Thread.sleep(100));
                    call.echo();
                  }
                }));
    try (ServerProcess proxy = Calls.proxy(database, upstream.address(), "--timeout=6s").start()) {
      Channel channel = proxy.channel();
      Waiting.until(() -> pay(channel, newKey()).status().isOk());
      try (SteadyCalls calls = new SteadyCalls(channel, 300)) {
        long firstTimeout = calls.await(UNKNOWN).answeredNanos();
        calls.awaitMore(300 * 18);
        long end = System.nanoTime();
        List<Sent> all = calls.finish();

        List<Sent> later = all.stream().filter(call -> call.sentNanos() > firstTimeout).toList();
        long unknown = later.stream().filter(call -> call.verdict().equals(UNKNOWN)).count();
        long succeeded = later.stream().filter(call -> call.verdict().equals("OK")).count();
        // Until then the upstream's queue holds the calls that were sent before the first timeout.
        long cleared = firstTimeout + TimeUnit.SECONDS.toNanos(6);
        long useful =
            all.stream()
                .filter(
                    call ->
                        call.verdict().equals("OK")
                            && call.answeredNanos() > cleared
                            && call.answeredNanos() <= end)
                .count();
        double perSecond = useful * 1e9 / (end - cleared);
        System.out.printf(
            "Of %d later calls, %d succeeded and %d were unknown; %.0f successes a second; %d unknowns in all%n",
            later.size(), succeeded, unknown, perSecond, unknowns());
        assertThat(unknown * 50).isLessThan(unknown + succeeded);
        assertThat(perSecond).isGreaterThan(70);
      }
    } finally {
      workers.shutdownNow();
    }
  }

  private long unknowns() {
    return database.queryLong(
        "SELECT count(*) FROM opledger.operation WHERE state = 'COMPLETION_UNKNOWN'");
  }
}
