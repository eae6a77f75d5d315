package dev.opledger.internal.call;

import dev.opledger.internal.concurrent.Timers;
import dev.opledger.internal.model.Identity;
import dev.opledger.internal.model.Row;
import dev.opledger.internal.model.Transition;
import dev.opledger.internal.report.TransitionLog;
import dev.opledger.internal.store.Store;
import dev.opledger.internal.store.TransactionResult.Committed;
import java.util.Optional;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * Repeats an owner's conditional write until its result is definite. Repeating is safe because the
 * write names its state and token: a second sending matches nothing, and the row then shows whether
 * the first one landed.
 */
public final class Recorder {
  private final Store store;
  private final Timers timers;
  private final SettlementReports reports;

  public Recorder(Store store, Timers timers, SettlementReports reports) {
    this.store = store;
    this.timers = timers;
    this.reports = reports;
  }

  /**
   * Goes on when the database has decided, however long that takes while the ledger is open.
   *
   * @param lost is given the row that stands instead, or null if there is none
   */
  void record(
      Transition transition, String traceId, Runnable written, Consumer<@Nullable Row> lost) {
    new RepeatedWrite(transition, traceId, written, lost).send();
  }

  /** Goes on with the row, or null if there is none, once it has been read. */
  void read(Identity identity, Consumer<@Nullable Row> next) {
    read(identity, next, 0);
  }

  private void read(Identity identity, Consumer<@Nullable Row> next, int pauses) {
    Timers.then(
        store.read(identity),
        result -> {
          if (result instanceof Committed<Optional<Row>> read) {
            next.accept(read.value().orElse(null));
          } else {
            timers.later(Timers.pauseNanos(pauses), () -> read(identity, next, pauses + 1));
          }
        });
  }

  private final class RepeatedWrite {
    private final Transition transition;
    private final String traceId;
    private final Runnable written;
    private final Consumer<@Nullable Row> lost;
    private int pauses;
    private boolean mayHaveLanded;

    RepeatedWrite(
        Transition transition, String traceId, Runnable written, Consumer<@Nullable Row> lost) {
      this.transition = transition;
      this.traceId = traceId;
      this.written = written;
      this.lost = lost;
    }

    void send() {
      Timers.then(
          store.apply(transition),
          result -> {
            if (!(result instanceof Committed<Store.Match> matched)) {
              mayHaveLanded |= result.isAmbiguous();
              pauseThen(this::send);
            } else if (matched.value() != Store.Match.NONE) {
              if (matched.value() == Store.Match.LATE) {
                TransitionLog.abnormal(
                    transition.identity(), traceId, transition.to(), "the owner's late result");
              } else if (matched.value() == Store.Match.OVERTURNED) {
                reports.contradiction(
                    transition.identity(), traceId, transition.token(), transition.to());
              }
              written();
            } else {
              read(transition.identity(), this::judge);
            }
          });
    }

    private void judge(@Nullable Row row) {
      boolean byUpstream = !mayHaveLanded && row != null && row.isCompletedBy(transition.token());
      if (row != null && transition.isShownBy(row) && !byUpstream) {
        written();
      } else if (row != null && transition.isPendingOn(row)) {
        // A failover between the write and the read has undone what the write met.
        pauseThen(this::send);
      } else {
        lost.accept(row);
      }
    }

    private void written() {
      if (transition.outcome() == null) {
        TransitionLog.abnormal(transition.identity(), traceId, transition.to(), transition.cause());
      }
      written.run();
    }

    private void pauseThen(Runnable next) {
      timers.later(Timers.pauseNanos(pauses++), next);
    }
  }
}
