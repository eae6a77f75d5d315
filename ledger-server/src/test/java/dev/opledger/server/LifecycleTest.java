package dev.opledger.server;

import static java.util.concurrent.CompletableFuture.supplyAsync;
import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;

import dev.opledger.fixtures.BankClient;
import dev.opledger.fixtures.ServerProcess;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestCluster;
import dev.opledger.fixtures.TestDatabase;
import io.grpc.Channel;
import io.grpc.Status;
import io.grpc.StatusRuntimeException;
import io.grpc.health.v1.HealthCheckRequest;
import io.grpc.health.v1.HealthCheckResponse.ServingStatus;
import io.grpc.health.v1.HealthGrpc;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicReferenceArray;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Consumer;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

@Tag(Slow.TAG)
class LifecycleTest {
  private static final Duration PATIENCE = Duration.ofMinutes(1);

  @AutoClose("shutdownNow")
  private final ExecutorService clients = Executors.newCachedThreadPool();

  @Test
  void sigtermLetsARunningPayoutFinishAndAnswer() throws Exception {
    try (TestDatabase database = TestDatabase.create();
        ServerProcess demo = ServerProcess.start("demo", "--db", database.url())) {
      BankClient bank = new BankClient(demo.channel());
      var payout = supplyAsync(() -> bank.payout("slow", "memo", 1500), clients);
      await()
          .atMost(PATIENCE)
          .until(() -> Files.size(demo.dataDirectory().resolve("payouts.log")) > 0);

      demo.terminate();

      assertThat(payout.get().response().getPayoutId()).isNotEmpty();
      demo.awaitExit();
      assertThat(database.queryStrings("SELECT state FROM opledger.operation"))
          .containsExactly("COMMITTED");
    }
  }

  @Test
  void rollingRestartUnderLoadLeavesNoUnknownAndNoSecondEffect(@TempDir Path shared)
      throws Exception {
    List<ServerProcess> demos = new ArrayList<>();
    try (TestDatabase database = TestDatabase.create()) {
      ServerProcess.Builder demo =
          ServerProcess.builder("demo", "--db", database.url()).dataDirectory(shared);
      demos.addAll(List.of(demo.launch(), demo.launch()));
      Load load = new Load(demos.get(0).awaitReady(), demos.get(1).awaitReady());
      List<CompletableFuture<Void>> running = new ArrayList<>();
      for (int i = 0; i < 8; i++) {
        running.add(CompletableFuture.runAsync(load, clients));
      }

      for (int slot = 0; slot < 2; slot++) {
        load.awaitProgress();
        demos.get(slot).terminate();
        demos.get(slot).awaitExit();
        demos.add(demo.start());
        load.banks.set(slot, new BankClient(demos.get(2 + slot).channel()));
      }
      load.awaitProgress();
      load.stopped.set(true);
      running.forEach(CompletableFuture::join);

      int rounds = load.rounds.get();
      assertThat(database.queryStrings("SELECT state FROM opledger.operation"))
          .hasSize(2 * rounds)
          .containsOnly("COMMITTED");
      assertThat(Files.readAllLines(shared.resolve("payouts.log"))).hasSize(rounds);
      assertThat(database.queryLong("SELECT count(*) FROM bank.transfer")).isEqualTo(rounds);
    } finally {
      demos.forEach(ServerProcess::close);
    }
  }

  @Test
  void healthFollowsTheDatabaseOnBothPorts() {
    try (TestCluster cluster = TestCluster.create();
        ServerProcess demo =
            ServerProcess.start("demo", "--db", cluster.admin().url(), "--lease", "1s")) {
      List<Channel> ports = List.of(demo.channel(), demo.adminChannel());
      awaitHealth(ports, ServingStatus.SERVING);
      cluster.stop();
      awaitHealth(ports, ServingStatus.NOT_SERVING);
      cluster.start();
      awaitHealth(ports, ServingStatus.SERVING);
    }
  }

  private static void awaitHealth(List<Channel> ports, ServingStatus expected) {
    HealthCheckRequest request = HealthCheckRequest.getDefaultInstance();
    for (Channel port : ports) {
      await()
          .atMost(PATIENCE)
          .until(
              () -> HealthGrpc.newBlockingStub(port).check(request).getStatus(), expected::equals);
    }
  }

  /** Clients that make a payout and a transfer each round, retrying on any instance. */
  private static final class Load implements Runnable {
    final AtomicReferenceArray<BankClient> banks;
    final AtomicInteger rounds = new AtomicInteger();
    final AtomicBoolean stopped = new AtomicBoolean();

    Load(ServerProcess one, ServerProcess other) {
      banks =
          new AtomicReferenceArray<>(
              new BankClient[] {new BankClient(one.channel()), new BankClient(other.channel())});
    }

    @Override
    public void run() {
      while (!stopped.get()) {
        String key = "round-" + rounds.incrementAndGet();
        retry(bank -> bank.payout(key, key, 200));
        retry(bank -> bank.transfer(key, "alice", "bob", 1));
      }
    }

    void awaitProgress() {
      int target = rounds.get() + 24;
      await().atMost(PATIENCE).until(() -> rounds.get() >= target);
    }

    private void retry(Consumer<BankClient> call) {
      while (!Thread.currentThread().isInterrupted()) {
        try {
          call.accept(banks.get(ThreadLocalRandom.current().nextInt(2)));
          return;
        } catch (StatusRuntimeException e) {
          Status.Code code = e.getStatus().getCode();
          if (code != Status.Code.UNAVAILABLE && code != Status.Code.ABORTED) {
            throw e;
          }
          LockSupport.parkNanos(Duration.ofMillis(10).toNanos());
        }
      }
      stopped.set(true);
    }
  }
}
