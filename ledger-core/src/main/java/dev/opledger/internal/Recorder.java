package dev.opledger.internal;

import dev.opledger.internal.TransactionResult.Committed;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import org.jspecify.annotations.Nullable;
import org.slf4j.event.Level;

/**
 * Repeats an owner's conditional write until its result is definite. Repeating is safe because the
 * write names its state and token: a second sending matches nothing, and the row then shows whether
 * the first one landed.
 */
final class Recorder {
  private static final int MAX_CONTRADICTION_TRIES = 100;

  private final Engine engine;

  /**
   * What became of a write.
   *
   * @param row if it was not written, the row that stands instead; null if there is none
   */
  record Verdict(boolean written, @Nullable Row row) {
    static final Verdict WRITTEN = new Verdict(true, null);
  }

  Recorder(Engine engine) {
    this.engine = engine;
  }

  /** Completes when the database has decided, however long that takes while the ledger is open. */
  CompletableFuture<Verdict> record(Transition transition, String traceId) {
    Write write = new Write(transition, traceId);
    write.send();
    return write.verdict;
  }

  /** Raises the alarm if an external owner's result shows that a finding was wrong. */
  void checkLateResult(Transition late, String traceId, @Nullable Row row) {
    boolean foundApplied =
        row != null && row.token().equals(late.token()) && row.state() == State.COMMITTED;
    boolean contradicts =
        switch (late.to()) {
          case COMMITTED -> !foundApplied;
          case REJECTED, RELEASED -> foundApplied;
          default -> false;
        };
    if (contradicts) {
      String detail =
          "the late result of attempt %s was %s, which contradicts the finding"
              .formatted(late.token().etag(), late.to());
      TransitionLog.write(Level.ERROR, late.identity(), traceId, late.to(), detail);
      engine.metrics().contradiction();
      recordContradiction(late.identity(), detail, 0);
    }
  }

  private void recordContradiction(Identity identity, String detail, int tries) {
    Timers.then(
        engine.store().recordContradiction(identity, detail),
        result -> {
          if (!(result instanceof Committed<Boolean>) && tries < MAX_CONTRADICTION_TRIES) {
            engine
                .timers()
                .later(
                    Timers.pauseNanos(tries),
                    () -> recordContradiction(identity, detail, tries + 1));
          }
        });
  }

  private final class Write {
    final CompletableFuture<Verdict> verdict = new CompletableFuture<>();
    private final Transition transition;
    private final String traceId;
    private int pauses;

    Write(Transition transition, String traceId) {
      this.transition = transition;
      this.traceId = traceId;
    }

    void send() {
      Timers.then(
          engine.store().apply(transition),
          result -> {
            if (!(result instanceof Committed<Store.Match> matched)) {
              pauseThen(this::send);
            } else if (matched.value() != Store.Match.NONE) {
              if (matched.value() == Store.Match.LATE) {
                TransitionLog.abnormal(
                    transition.identity(), traceId, transition.to(), "the owner's late result");
              }
              written();
            } else {
              read();
            }
          });
    }

    private void read() {
      Timers.then(
          engine.store().read(transition.identity()),
          result -> {
            if (!(result instanceof Committed<Optional<Row>> read)) {
              pauseThen(this::read);
              return;
            }
            Row row = read.value().orElse(null);
            if (row != null && transition.isShownBy(row)) {
              written();
            } else if (row != null && transition.isPendingOn(row)) {
              // A failover between the write and the read has undone what the write met.
              pauseThen(this::send);
            } else {
              verdict.complete(new Verdict(false, row));
            }
          });
    }

    private void written() {
      if (transition.outcome() == null) {
        TransitionLog.abnormal(transition.identity(), traceId, transition.to(), transition.cause());
      }
      verdict.complete(Verdict.WRITTEN);
    }

    private void pauseThen(Runnable step) {
      engine.timers().later(Timers.pauseNanos(pauses++), step);
    }
  }
}
