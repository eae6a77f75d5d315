package dev.opledger.grpc;

import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.Finding;
import dev.opledger.fixtures.Waiting;
import dev.opledger.grpc.internal.ServerSeam;
import dev.opledger.internal.model.State;
import dev.opledger.jdbc.recovery.Table;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.atomic.AtomicBoolean;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;

/** When the pause between two questions is cut short, and when it is not. */
class PausesTest {
  private static final int UNKNOWNS = 50;

  @AutoClose private final Table table = new Table();
  private final List<String> asked = new CopyOnWriteArrayList<>();

  @Test
  void pausesStartOverWhenWhatFailedIsAnsweredEvenWithNoFinding() {
    askAboutPausedUnknowns(
        (id, method, time) -> {
          asked.add(id);
          if (asked.size() == 1) {
            throw new IllegalStateException("the books are closed");
          }
          return Optional.empty();
        });

    Waiting.until(() -> stillPaused() == 0);
  }

  @Test
  void pausesFromBeforeTheStartEndAtTheFirstAnswer() {
    askAboutPausedUnknowns((id, method, time) -> Optional.empty());

    Waiting.until(() -> stillPaused() == 0);
  }

  @Test
  void oneOperationThatAlwaysFailsShortensNoPause() {
    askAboutPausedUnknowns(
        (id, method, time) -> {
          asked.add(id);
          if (id.equals(asked.get(0))) {
            throw new IllegalStateException("this entry is damaged");
          }
          return Optional.empty();
        });

    // It fails, another is answered, it fails again, and the next look has begun.
    Waiting.until(() -> asked.size() >= 4);

    assertThat(stillPaused()).isEqualTo(UNKNOWNS);
  }

  @Test
  void aFindingThatWasSetAsideIsAskedForAgainOnceTheAttemptCannotAct() {
    table.add(1, "a.B/C", State.COMPLETION_UNKNOWN);
    table.database.execute(
        """
        UPDATE opledger.operation
        SET owner_ended = false, reconcile_count = 20, deadline = now() + interval '3 min'
        """);

    table.ledger(
        builder -> builder.reconciler("a.B/C", id -> Optional.of(Finding.notApplied("voided"))));

    Waiting.until(() -> table.count("reconcile_count = 21") == 1);
    assertThat(table.count("reconcile_time = deadline + lease_millis * interval '1 ms'")).isOne();
  }

  @Test
  void aMethodThatNoLongerMatchesIsNoLongerAskedAbout() {
    AtomicBoolean matches = new AtomicBoolean(true);
    table.add(1, "a.B/C", State.COMPLETION_UNKNOWN);
    new ServerSeam(table.ledger(builder -> builder))
        .reconcileWith(
            method -> method.equals("a.B/Other") || matches.get(),
            (id, method, time) -> {
              asked.add(method);
              matches.set(false);
              return Optional.empty();
            });
    Waiting.until(() -> !asked.isEmpty());

    table.add(1, "a.B/Other", State.COMPLETION_UNKNOWN);
    Waiting.until(() -> asked.size() >= 3);

    assertThat(asked).containsOnlyOnce("a.B/C");
  }

  private void askAboutPausedUnknowns(ServerSeam.UpstreamQuestion upstream) {
    table.add(UNKNOWNS, "a.B/C", State.COMPLETION_UNKNOWN);
    table.database.execute(
        "UPDATE opledger.operation SET reconcile_count = 20, reconcile_time = now() + '5 min'");
    new ServerSeam(table.ledger(builder -> builder)).reconcileWith(method -> true, upstream);
  }

  private long stillPaused() {
    return table.count("reconcile_count = 20");
  }
}
