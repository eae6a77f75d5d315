package dev.opledger.internal.recovery;

import dev.opledger.Finding;
import dev.opledger.internal.concurrent.Threads;
import dev.opledger.internal.model.Identity;
import dev.opledger.internal.model.Operation;
import dev.opledger.internal.model.OperationId;
import dev.opledger.internal.model.Settings;
import dev.opledger.internal.model.Text;
import dev.opledger.internal.model.Token;
import dev.opledger.internal.store.Housekeeping;
import dev.opledger.internal.store.Storage;
import java.time.Duration;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.FutureTask;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.BooleanSupplier;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * A few threads that work through one method's unknowns. Each takes a row that is due, which hides
 * it from other instances, and asks about it. It then records the finding, or sets a pause.
 *
 * <p>The question itself runs on a thread of its own, which is left behind at the timeout. So a
 * call that never returns costs one thread, and holds up only its own operation.
 */
final class ReconcilerPool {
  private static final Logger log = LoggerFactory.getLogger(ReconcilerPool.class);
  private static final Duration FIRST_PAUSE = Duration.ofSeconds(1);

  /** Short enough that nothing has to notice when an outside system comes back. */
  private static final Duration MAX_PAUSE = Duration.ofSeconds(30);

  /** Finding the unknowns that are due reads them all, so one reading serves many questions. */
  private static final int QUEUE = 1000;

  private static final int MAX_OPEN_QUESTIONS = 16;

  private final String method;
  private final Reconciliation.Source source;
  private final Housekeeping store;
  private final Findings findings;
  private final Settings settings;
  private final BooleanSupplier closing;
  private final String actor;
  private final ThreadFactory threads = Threads.named("reconciler");
  private final ThreadPoolExecutor pool;
  private final Set<Identity> openQuestions = ConcurrentHashMap.newKeySet();
  private final AtomicBoolean failing = new AtomicBoolean();

  ReconcilerPool(
      String method,
      Reconciliation.Source source,
      int atOnce,
      Storage storage,
      Findings findings,
      Settings settings,
      BooleanSupplier closing) {
    this.method = method;
    this.source = source;
    this.store = storage.housekeeping();
    this.findings = findings;
    this.settings = settings;
    this.closing = closing;
    this.actor = "reconciler on " + Token.actor(storage.instance());
    this.pool =
        new ThreadPoolExecutor(
            atOnce,
            atOnce,
            1,
            TimeUnit.SECONDS,
            new LinkedBlockingQueue<>(QUEUE),
            threads,
            new ThreadPoolExecutor.DiscardPolicy());
    pool.allowCoreThreadTimeOut(true);
  }

  /**
   * Replaces what waits with what is due now, so that a new unknown does not queue behind old ones.
   */
  void refill() {
    List<Identity> due = store.dueForReconciling(method, QUEUE);
    pool.getQueue().clear();
    due.forEach(identity -> pool.execute(() -> Upkeep.run(() -> reconcile(identity))));
  }

  boolean isBusy() {
    return pool.getActiveCount() > 0 || !pool.getQueue().isEmpty();
  }

  /**
   * Drops what waits, and says whether every thread has ended, so that the pool can be forgotten.
   */
  boolean drain() {
    pool.getQueue().clear();
    return pool.getPoolSize() == 0 && openQuestions.isEmpty();
  }

  void close() {
    pool.shutdownNow();
  }

  private void reconcile(Identity identity) {
    if (closing.getAsBoolean()
        || openQuestions.contains(identity)
        || openQuestions.size() >= MAX_OPEN_QUESTIONS) {
      return;
    }
    Duration hold = settings.timeout().plus(settings.lease());
    Operation unknown = store.takeForReconciling(identity, hold).orElse(null);
    if (unknown != null && !ask(unknown).map(finding -> settle(unknown, finding)).orElse(false)) {
      store.postponeReconciling(unknown, FIRST_PAUSE, MAX_PAUSE);
    }
  }

  private Optional<Finding> ask(Operation unknown) {
    FutureTask<Optional<Finding>> question =
        new FutureTask<>(() -> Objects.requireNonNull(source.ask(unknown)));
    openQuestions.add(unknown.identity());
    threads
        .newThread(
            () -> {
              question.run();
              openQuestions.remove(unknown.identity());
            })
        .start();
    try {
      Optional<Finding> finding = question.get(settings.timeout().toNanos(), TimeUnit.NANOSECONDS);
      failing.set(false);
      return finding;
    } catch (ExecutionException | TimeoutException e) {
      Threads.passOnLackOfMemory(e);
      logFailure(unknown, e);
    } catch (InterruptedException closed) {
      Thread.currentThread().interrupt();
    } finally {
      question.cancel(true);
    }
    return Optional.empty();
  }

  private void logFailure(Operation unknown, Exception failure) {
    // An outage fails every question, and one warning says it all.
    if (!failing.getAndSet(true)) {
      OperationId id = unknown.identity().id();
      log.warn("The reconciler failed or timed out for {}", id, Text.redacted(failure));
    }
    if (failure instanceof TimeoutException && openQuestions.size() >= MAX_OPEN_QUESTIONS) {
      log.error(
          "Asking no more about {} until one of {} questions returns. Its reconciler ignores"
              + " interrupts, and needs a time limit of its own",
          method,
          MAX_OPEN_QUESTIONS);
    }
  }

  private boolean settle(Operation unknown, Finding finding) {
    // What counts is whether the attempt could still act when the question was put.
    if (!finding.isApplied() && unknown.mayActUntil() != null) {
      return false;
    }
    OperationId id = unknown.identity().id();
    try {
      findings.resolve(id, unknown.token().etag(), finding, actor);
      return true;
    } catch (Findings.Refusal e) {
      log.info("A reconciler's finding for {} was refused: {}", id, e.getMessage());
      return false;
    }
  }
}
