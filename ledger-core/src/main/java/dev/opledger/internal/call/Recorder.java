package dev.opledger.internal.call;

import dev.opledger.internal.concurrent.Timers;
import dev.opledger.internal.model.Identity;
import dev.opledger.internal.model.Outcome;
import dev.opledger.internal.model.Row;
import dev.opledger.internal.model.Transition;
import dev.opledger.internal.report.TransitionLog;
import dev.opledger.internal.store.Store;
import dev.opledger.internal.store.TransactionResult;
import dev.opledger.internal.store.TransactionResult.Committed;
import java.util.Optional;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;
import org.slf4j.event.Level;

/**
 * Repeats an owner's conditional write until its result is definite. Repeating is safe because the
 * write names its state and token: a second sending matches nothing, and the row then shows whether
 * the first one landed.
 */
public final class Recorder {
  /** A smaller response is never the reason why its write does not get through. */
  private static final int LARGE_BODY_BYTES = 256 << 10;

  /** Leaves room for the tries in which its batch shrinks to this write alone. */
  private static final int MAX_LOSSES_OF_LARGE_BODY = 6;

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
   * @param written is given the outcome that was stored, if any
   * @param lost is given the row that stands instead, or null if there is none
   */
  void record(
      Transition transition,
      String traceId,
      Consumer<@Nullable Outcome> written,
      Consumer<@Nullable Row> lost) {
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
    private Transition transition;
    private final String traceId;
    private final Consumer<@Nullable Outcome> written;
    private final Consumer<@Nullable Row> lost;
    private int pauses;
    private boolean mayHaveLanded;
    private int losses;

    RepeatedWrite(
        Transition transition,
        String traceId,
        Consumer<@Nullable Outcome> written,
        Consumer<@Nullable Row> lost) {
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
              boolean lostOnTheWay = result instanceof TransactionResult.CompletionUnknown<?>;
              pauseThen(lostOnTheWay && hasLargeBody() ? this::sendAfterLoss : this::send);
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

    private boolean hasLargeBody() {
      Outcome outcome = transition.outcome();
      return outcome != null && outcome.bodyBytes() > LARGE_BODY_BYTES;
    }

    /**
     * A write that is lost again and again, with a read getting through each time, is too large for
     * the link. A success with no response is better than an unknown.
     */
    private void sendAfterLoss() {
      read(
          transition.identity(),
          row -> {
            if (++losses == MAX_LOSSES_OF_LARGE_BODY
                && row != null
                && transition.isPendingOn(row)) {
              TransitionLog.write(
                  Level.WARN,
                  transition.identity(),
                  traceId,
                  transition.to(),
                  "its response cannot be sent within the database timeout, and is left out");
              transition = transition.stripped();
            }
            judge(row);
          });
    }

    private void judge(@Nullable Row row) {
      boolean byUpstream = !mayHaveLanded && row != null && row.isCompletedBy(transition.token());
      if (row != null && transition.isOutdatedBy(row)) {
        lost.accept(row);
      } else if (row != null && transition.isShownBy(row) && !byUpstream) {
        written();
      } else if (row != null && transition.isPendingOn(row)) {
        // The write was lost, or a failover has since undone what it met.
        pauseThen(this::send);
      } else {
        lost.accept(row);
      }
    }

    private void written() {
      if (transition.outcome() == null) {
        TransitionLog.abnormal(transition.identity(), traceId, transition.to(), transition.cause());
      }
      written.accept(transition.outcome());
    }

    private void pauseThen(Runnable next) {
      timers.later(Timers.pauseNanos(pauses++), next);
    }
  }
}
