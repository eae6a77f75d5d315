package dev.opledger.jdbc.recovery;

import static dev.opledger.internal.model.State.COMPLETION_UNKNOWN;
import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.Finding;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.Waiting;
import dev.opledger.internal.Engine;
import dev.opledger.internal.recovery.Reconciliation;
import java.sql.Connection;
import java.sql.SQLException;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Predicate;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** Which unknowns are asked about, when, and how many at once. */
@Tag(Slow.TAG)
class ReconcilerScheduleTest {
  private static final Optional<Finding> APPLIED = Optional.of(Finding.applied("found"));

  @AutoClose private final Table table = new Table();

  @Test
  void pauseIsAtMostThirtySecondsHoweverOftenTheQuestionWasPut() {
    table.add(1, "a.B/C", COMPLETION_UNKNOWN);
    table.database.execute("UPDATE opledger.operation SET reconcile_count = 5000");
    String before = table.database.queryString("SELECT now()");

    table.ledger(builder -> builder.reconciler("a.B/C", id -> Optional.empty()));

    Waiting.until(() -> table.count("reconcile_count = 5001") == 1);
    String paused = "reconcile_time - interval '30 s' BETWEEN '%s' AND now()".formatted(before);
    assertThat(table.count(paused)).isOne();
  }

  @Test
  void lockedRowIsPassedOverAndAskedAboutLater() throws SQLException {
    table.add(3, "a.B/C", COMPLETION_UNKNOWN);
    List<String> asked = new CopyOnWriteArrayList<>();
    try (Connection holder =
        table.holding("SELECT FROM opledger.operation WHERE key_hash = sha256('1') FOR UPDATE")) {
      askUpstream(
          method -> true,
          unknown -> {
            asked.add(unknown.identity().id().text());
            return APPLIED;
          });

      Waiting.until(() -> table.count("state = 'COMMITTED'") == 2);
      assertThat(asked).hasSize(2);
      holder.rollback();
    }

    Waiting.until(() -> table.count("state = 'COMMITTED'") == 3);
    assertThat(asked).hasSize(3).doesNotHaveDuplicates();
  }

  @Test
  void upstreamGetsEightQuestionsForEachOfSixteenMethodsAtOnce() {
    for (int i = 0; i < 20; i++) {
      table.add(10, "a.B/M" + i, COMPLETION_UNKNOWN);
    }
    AtomicInteger rounds = new AtomicInteger();
    AtomicInteger asked = new AtomicInteger();
    CountDownLatch answers = new CountDownLatch(1);
    askUpstream(
        method -> !method.equals("a.B/M0") || rounds.incrementAndGet() > 0,
        unknown -> {
          asked.incrementAndGet();
          answers.await();
          return APPLIED;
        });

    Waiting.until(() -> asked.get() >= 8 * 16);
    int seen = rounds.get();
    Waiting.until(() -> rounds.get() >= seen + 3);
    assertThat(asked).hasValue(8 * 16);

    answers.countDown();
    Waiting.until(() -> table.count("state = 'COMMITTED'") == 200);
  }

  @Test
  void methodThatNoLongerMatchesIsNoLongerAskedAbout() {
    AtomicBoolean matches = new AtomicBoolean(true);
    List<String> asked = new CopyOnWriteArrayList<>();
    table.add(1, "a.B/C", COMPLETION_UNKNOWN);
    askUpstream(
        method -> method.equals("a.B/Other") || matches.get(),
        unknown -> {
          asked.add(unknown.identity().method());
          matches.set(false);
          return Optional.empty();
        });
    Waiting.until(() -> !asked.isEmpty());

    table.add(1, "a.B/Other", COMPLETION_UNKNOWN);
    Waiting.until(() -> asked.size() >= 3);

    assertThat(asked).containsOnlyOnce("a.B/C");
  }

  private void askUpstream(Predicate<String> methods, Reconciliation.Source upstream) {
    Engine.of(table.ledger(builder -> builder)).reconciliation().askUpstream(methods, upstream);
  }
}
