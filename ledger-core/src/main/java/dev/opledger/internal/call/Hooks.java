package dev.opledger.internal.call;

import dev.opledger.Attempt;
import dev.opledger.AttemptWrapper;
import dev.opledger.AttemptWrapper.Completion;
import dev.opledger.internal.concurrent.CurrentAttempt;
import dev.opledger.internal.concurrent.Threads;
import dev.opledger.internal.model.Text;
import java.util.List;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.BiConsumer;
import java.util.function.BooleanSupplier;
import java.util.function.Supplier;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** The application's code around every attempt. It runs only on that attempt's own threads. */
public record Hooks(
    List<AttemptWrapper> wrappers, BiConsumer<Attempt, Throwable> exceptionListener) {
  public static final Hooks NONE = new Hooks(List.of(), (attempt, thrown) -> {});

  private static final Logger log = LoggerFactory.getLogger(Hooks.class);

  static void runWrapper(
      AttemptWrapper.Around wrapper,
      Attempt attempt,
      BooleanSupplier handler,
      Supplier<Completion> finish)
      throws Exception {
    AtomicBoolean ran = new AtomicBoolean();
    wrapper.run(
        attempt,
        new AttemptWrapper.Stages() {
          @Override
          public boolean runHandler() {
            requireInOrder(!ran.getAndSet(true));
            return handler.getAsBoolean();
          }

          @Override
          public Completion finish() {
            requireInOrder(ran.get());
            return finish.get();
          }
        });
    requireInOrder(ran.get());
  }

  private static void requireInOrder(boolean inOrder) {
    if (!inOrder) {
      throw new IllegalStateException("a wrapper calls runHandler once, before finish");
    }
  }

  void runAfterCommit(OwnedAttempt attempt) {
    for (Runnable callback : attempt.afterCommit) {
      try (CurrentAttempt.Binding unused = CurrentAttempt.bind(null)) {
        callback.run();
      } catch (RuntimeException | Error e) {
        Threads.passOnLackOfMemory(e);
        log.error(
            "An afterCommit callback of operation={} threw",
            attempt.operationId(),
            Text.redacted(e));
        report(attempt, e);
      }
    }
  }

  void report(Attempt attempt, Throwable thrown) {
    try {
      exceptionListener.accept(attempt, thrown);
    } catch (RuntimeException | Error e) {
      Threads.passOnLackOfMemory(e);
      log.error("The exception listener threw", Text.redacted(e));
    }
  }
}
