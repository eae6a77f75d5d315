package dev.opledger.it.citus;

import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.demo.v1.TransferRequest;
import dev.opledger.fixtures.BankClient;
import dev.opledger.fixtures.Release;
import dev.opledger.fixtures.ServerProcess;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestCitus;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Unchecked;
import dev.opledger.fixtures.Waiting;
import io.grpc.Status;
import io.grpc.StatusRuntimeException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.sql.Connection;
import java.sql.Statement;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Follows the manual from the last release on one server to four workers, with calls running. */
@Tag(Slow.TAG)
class GrowthTest {
  private static final int CLIENTS = 4;
  private static final int KEYS_IN_EACH_PHASE = 300;

  @AutoClose private final TestCitus citus = TestCitus.create(3);
  @AutoClose private final TestDatabase database = citus.createDatabase();

  @AutoClose("shutdownNow")
  private final ExecutorService threads = Executors.newCachedThreadPool();

  @TempDir private Path directory;

  private final Map<Integer, Object> receipts = new ConcurrentHashMap<>();
  private final AtomicInteger keys = new AtomicInteger();
  private final AtomicInteger retries = new AtomicInteger();
  private volatile boolean calling;

  @Test
  void ledgerOfTheReleaseIsDistributedAndRebalancedUnderLoad() throws Exception {
    ServerProcess.Builder demo =
        ServerProcess.builder("demo", "--db", database.url(), "--lease=2s")
            .dataDirectory(directory);
    ServerProcess.Builder release =
        ServerProcess.builder("demo", "--db", database.url(), "--lease=2s")
            .dataDirectory(directory)
            .jar(Release.jar());
    try (ServerProcess old = release.start()) {
      underLoad("the release", new BankClient(old.channel()), () -> {});
    }

    try (ServerProcess server = demo.start();
        ServerProcess schema = ServerProcess.builder("schema", "--citus").launch()) {
      assertThat(schema.awaitExit()).isZero();
      BankClient bank = new BankClient(server.channel());
      underLoad("the move", bank, () -> moveBehindAReader(schema.output()));
      underLoad(
          "the bank's move and a second run of the script",
          bank,
          () -> {
            database.distribute("bank.account", "name");
            database.distribute("bank.transfer", "id");
            TestCitus.psql(database, schema.output());
          });
      underLoad(
          "the rebalance",
          bank,
          () -> {
            citus.addWorker(database);
            TestCitus.psql(
                database, "SELECT rebalance_table_shards(rebalance_strategy => 'by_shard_count');");
          });
      receipts.forEach(
          (key, receipt) ->
              assertThat(send(bank, key)).isEqualTo(new BankClient.Answer<>(receipt, true)));
    }

    int transfers = (int) receipts.keySet().stream().filter(GrowthTest::isTransfer).count();
    assertThat(database.queryStrings("SELECT memo FROM bank.transfer"))
        .hasSize(transfers)
        .doesNotHaveDuplicates();
    assertThat(Files.readAllLines(directory.resolve("payouts.log")))
        .hasSize(receipts.size() - transfers);
    List<String> rows =
        database.queryStrings(
            """
            SELECT sum(result::bigint)
            FROM run_command_on_placements('opledger.operation', 'SELECT count(*) FROM %s')
            GROUP BY nodeport
            """);
    System.out.println("Operations on each worker: " + rows);
    assertThat(rows).hasSize(4).allMatch(count -> Long.parseLong(count) <= 0.3 * receipts.size());
    assertThat(rows.stream().mapToInt(Integer::parseInt).sum()).isEqualTo(receipts.size());
    assertThat(database.queryLong("SELECT pg_relation_size('opledger.operation')")).isZero();
  }

  /** Calls go on while the script waits for a long reader, such as a backup. */
  private void moveBehindAReader(String script) {
    Unchecked.run(
        () -> {
          Future<?> move;
          try (Connection reader = database.connect();
              Statement statement = reader.createStatement()) {
            statement.execute("BEGIN; SELECT FROM opledger.operation LIMIT 0");
            move = threads.submit(() -> TestCitus.psql(database, script));
            String retrying =
                "wait_event = 'PgSleep' AND query LIKE '%FOR try%' AND pid <> pg_backend_pid()";
            Waiting.until(() -> move.isDone() || database.sessions(retrying) > 0);
            awaitMore(List.of(move));
            assertThat(move).isNotDone();
          }
          move.get();
        });
  }

  /** Calls go on before, during and after the change. */
  private void underLoad(String name, BankClient bank, Runnable change) throws Exception {
    calling = true;
    int first = receipts.size();
    List<Future<?>> clients = new ArrayList<>();
    for (int i = 0; i < CLIENTS; i++) {
      clients.add(threads.submit(() -> keepCalling(bank)));
    }
    try {
      awaitMore(clients);
      change.run();
      awaitMore(clients);
    } finally {
      calling = false;
    }
    for (Future<?> client : clients) {
      client.get();
    }
    System.out.printf(
        "%s: %d keys, %d retries%n", name, receipts.size() - first, retries.getAndSet(0));
  }

  private void awaitMore(List<Future<?>> clients) {
    int wanted = receipts.size() + KEYS_IN_EACH_PHASE / 2;
    Waiting.until(() -> receipts.size() >= wanted || clients.stream().anyMatch(Future::isDone));
  }

  /** Each new key is followed by a retry of an old one. */
  private void keepCalling(BankClient bank) {
    while (calling) {
      int key = keys.incrementAndGet();
      receipts.put(key, send(bank, key).response());
      Object earlier = receipts.get(key / 2);
      if (earlier != null) {
        assertThat(send(bank, key / 2)).isEqualTo(new BankClient.Answer<>(earlier, true));
      }
    }
  }

  private BankClient.Answer<?> send(BankClient bank, int number) {
    String key = "key-" + number;
    TransferRequest transfer =
        TransferRequest.newBuilder()
            .setFrom("alice")
            .setTo("bob")
            .setAmount(1)
            .setMemo(key)
            .build();
    for (int tries = 1; ; tries++) {
      try {
        return isTransfer(number) ? bank.transfer(key, transfer) : bank.payout(key, key, 0);
      } catch (StatusRuntimeException e) {
        if (e.getStatus().getCode() != Status.Code.UNAVAILABLE || tries == 20) {
          throw e;
        }
        retries.incrementAndGet();
      }
    }
  }

  private static boolean isTransfer(int key) {
    return key % 2 == 0;
  }
}
