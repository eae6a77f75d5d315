package dev.opledger.it.faults;

import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.Effect;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.Waiting;
import dev.opledger.it.faults.Teller.Pause;
import dev.opledger.it.faults.Teller.Told;
import java.time.Duration;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.Callable;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** An instance with a multi-host URL follows the primary, with no restart and no lost answer. */
@Tag(Slow.TAG)
class FailoverTest {
  private static final int CLIENTS = 4;
  private static final int CALLS_EACH_SIDE = 40;

  private final ReplicatedPair pair = new ReplicatedPair();
  private final Stage stage = new Stage(pair.database);
  private final Teller teller =
      stage.at(
          pair.url() + "&targetServerType=primary&hostRecheckSeconds=1",
          ledger -> ledger.databaseTimeout(Duration.ofSeconds(3)));

  @AfterEach
  void stop() {
    stage.close();
    pair.close();
  }

  @Test
  void everyAcknowledgedTransferSurvivesAPromotion() throws Exception {
    Map<String, String> acknowledged = new ConcurrentHashMap<>();
    AtomicBoolean running = new AtomicBoolean(true);
    Callable<Void> client =
        () -> {
          while (running.get()) {
            String key = UUID.randomUUID().toString();
            acknowledged.put(key, teller.retry(Effect.TRANSACTIONAL, key).receipt());
          }
          return null;
        };
    ExecutorService threads = Executors.newCachedThreadPool();
    var clients = Stream.generate(() -> threads.submit(client)).limit(CLIENTS).toList();
    try {
      Waiting.until(() -> acknowledged.size() >= CALLS_EACH_SIDE);
      pair.primary.stopImmediately();
      pair.standby.promote();
      int before = acknowledged.size();
      Waiting.until(() -> acknowledged.size() >= before + CALLS_EACH_SIDE);
    } finally {
      running.set(false);
      threads.shutdown();
    }
    for (Future<Void> ended : clients) {
      ended.get();
    }

    assertThat(debitsOnTheCopy()).isEqualTo(acknowledged);
    acknowledged.forEach(
        (key, receipt) ->
            assertThat(teller.retry(Effect.TRANSACTIONAL, key))
                .isEqualTo(new Told("OK", receipt, true)));
  }

  @Test
  void commitThatOnlyTheOldPrimaryHadIsNeverToldAndRunsAgain() {
    Pause pause = teller.pause("k");
    var first = teller.send(Effect.TRANSACTIONAL, "k");
    pause.awaitReached();
    pair.standby.stopImmediately();
    pause.resume();
    Waiting.until(
        () -> {
          pair.cancelWaits();
          return stage.effects("k").size() == 1;
        });

    pair.primary.stopImmediately();
    pair.standby.start();
    pair.standby.promote();

    assertThat(first.join().verdict()).isIn("NOT_APPLIED", "COMPLETION_UNKNOWN");
    assertThat(debitsOnTheCopy()).isEmpty();
    Told retry = teller.retry(Effect.TRANSACTIONAL, "k");
    assertThat(debitsOnTheCopy()).isEqualTo(Map.of("k", retry.receipt()));
  }

  /** The old primary keeps its sessions, so only their errors show that it has been demoted. */
  @Test
  void connectionsToADemotedPrimaryAreEvicted() {
    Told before = teller.retry(Effect.TRANSACTIONAL, "before");
    pair.primary.set("default_transaction_read_only", "on");
    pair.standby.promote();

    Told transfer = teller.retry(Effect.TRANSACTIONAL, "after");
    Told payout = teller.retry(Effect.EXTERNAL, "payout");

    assertThat(debitsOnTheCopy())
        .isEqualTo(Map.of("before", before.receipt(), "after", transfer.receipt()));
    assertThat(teller.payouts("payout")).containsExactly(payout.receipt());
    assertThat(teller.retry(Effect.TRANSACTIONAL, "before")).isEqualTo(before.asReplay());
    String sessions = "SELECT pid FROM pg_stat_activity WHERE application_name = 'opledger'";
    Waiting.until(() -> stage.query(sessions).isEmpty() && teller.bank.ledger().isHealthy());
  }

  /** Each key's receipt. It throws if a key has two. */
  private Map<String, String> debitsOnTheCopy() {
    return pair.copy().queryRows("SELECT memo, id FROM debit").stream()
        .collect(Collectors.toMap(row -> row.get("memo"), row -> row.get("id")));
  }
}
