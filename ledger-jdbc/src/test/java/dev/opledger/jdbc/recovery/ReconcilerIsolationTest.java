package dev.opledger.jdbc.recovery;

import static dev.opledger.internal.model.State.COMPLETION_UNKNOWN;
import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.Finding;
import dev.opledger.Reconciler;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.Waiting;
import dev.opledger.jdbc.PostgresLedger;
import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicReference;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

@Tag(Slow.TAG)
class ReconcilerIsolationTest {
  private static final Optional<Finding> APPLIED = Optional.of(Finding.applied("found"));

  @AutoClose private final Table table = new Table();

  /** Waiting for it ignores an interrupt, as reading from a socket does. */
  private final CompletableFuture<Optional<Finding>> never = new CompletableFuture<>();

  @AfterEach
  void freeTheThreads() {
    never.complete(Optional.empty());
  }

  @Test
  void aReconcilerThatBlocksHoldsUpNoOtherMethodAndGetsNoSecondQuestion() {
    AtomicInteger asked = new AtomicInteger();
    Reconciler blocks =
        id -> {
          asked.incrementAndGet();
          return never.join();
        };
    table.add(3, "a.B/Blocks", COMPLETION_UNKNOWN);
    table.ledger(
        builder ->
            builder
                .timeout(Duration.ofHours(1))
                .reconciler("a.B/Blocks", blocks)
                .reconciler("a.B/Works", id -> APPLIED));
    Waiting.until(() -> asked.get() > 0);

    table.add(3, "a.B/Works", COMPLETION_UNKNOWN);

    Waiting.until(() -> table.count("state = 'COMMITTED'") == 3);
    assertThat(asked).hasValue(1);
  }

  @Test
  void aQuestionThatIgnoresItsTimeoutIsLeftBehindAndNotRepeated() {
    AtomicReference<String> stuck = new AtomicReference<>();
    List<String> asked = new CopyOnWriteArrayList<>();
    Reconciler reconciler =
        id -> {
          asked.add(id);
          stuck.compareAndSet(null, id);
          return id.equals(stuck.get()) ? never.join() : APPLIED;
        };
    table.add(3, "a.B/C", COMPLETION_UNKNOWN);
    table.ledger(
        builder -> builder.timeout(Duration.ofMillis(200)).reconciler("a.B/C", reconciler));
    Waiting.until(() -> table.count("state = 'COMMITTED'") == 2);

    // The question's hold has run out, and another unknown queues behind it.
    table.database.execute(
        """
        UPDATE opledger.operation SET reconcile_time = NULL WHERE state = 'COMPLETION_UNKNOWN';
        INSERT INTO opledger.operation
        SELECT (jsonb_populate_record(o, jsonb_build_object(
          'caller', sha256('bob'), 'reconcile_time', now()))).*
        FROM opledger.operation o WHERE state = 'COMPLETION_UNKNOWN'
        """);

    Waiting.until(() -> table.count("state = 'COMMITTED'") == 3);
    assertThat(asked).containsOnlyOnce(stuck.get());
  }

  @Test
  void sixteenQuestionsThatNeverReturnAreTheLastUntilOneDoes() {
    AtomicInteger asked = new AtomicInteger();
    Reconciler stuck = id -> asked.incrementAndGet() <= 16 ? never.join() : APPLIED;
    table.add(20, "a.B/Stuck", COMPLETION_UNKNOWN);
    table.ledger(
        builder ->
            builder
                .timeout(Duration.ofMillis(100))
                .reconciler("a.B/Stuck", stuck)
                .reconciler("a.B/Clock", id -> Optional.empty()));
    Waiting.until(() -> asked.get() >= 16);

    // A second passes between two questions about this one.
    table.add(1, "a.B/Clock", COMPLETION_UNKNOWN);
    Waiting.until(() -> table.count("method = 'a.B/Clock' AND reconcile_count >= 2") == 1);
    assertThat(asked).hasValue(16);

    never.complete(Optional.empty());
    Waiting.until(() -> table.count("state = 'COMMITTED'") == 20);
  }

  @Test
  void aLackOfMemoryInAQuestionIsPassedOnAndOutlived() {
    OutOfMemoryError lack = new OutOfMemoryError();
    List<Throwable> heard = new CopyOnWriteArrayList<>();
    Reconciler reconciler =
        id -> {
          if (heard.isEmpty()) {
            throw lack;
          }
          return APPLIED;
        };
    table.add(1, "a.B/C", COMPLETION_UNKNOWN);
    Thread.UncaughtExceptionHandler usual = Thread.getDefaultUncaughtExceptionHandler();
    Thread.setDefaultUncaughtExceptionHandler((thread, thrown) -> heard.add(thrown));
    try {
      table.ledger(builder -> builder.reconciler("a.B/C", reconciler));
      Waiting.until(() -> table.count("state = 'COMMITTED'") == 1);
    } finally {
      Thread.setDefaultUncaughtExceptionHandler(usual);
    }

    assertThat(heard).containsExactly(lack);
  }

  /** Counts the rows that the server visits, which unlike time does not depend on the machine. */
  @Test
  void aLongQueueIsNotReadForEveryQuestion() {
    table.database.assumeOneServer();
    int queue = 20_000;
    table.add(queue, "a.B/C", COMPLETION_UNKNOWN);
    AtomicInteger asked = new AtomicInteger();
    Reconciler reconciler =
        id -> {
          asked.incrementAndGet();
          return Optional.empty();
        };

    PostgresLedger ledger =
        table.ledger(builder -> builder.lease(Duration.ofHours(1)).reconciler("a.B/C", reconciler));
    Waiting.until(() -> asked.get() >= 300);
    ledger.close();

    // A session reports its counts when it ends.
    Waiting.until(() -> statistic("n_tup_upd") >= 2 * 299);
    assertThat(statistic("seq_tup_read + idx_tup_fetch") / asked.get()).isLessThan(queue / 4);
  }

  private long statistic(String column) {
    return table.database.queryLong(
        "SELECT " + column + " FROM pg_stat_user_tables WHERE relname = 'operation'");
  }
}
