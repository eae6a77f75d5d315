package dev.opledger.internal;

import dev.opledger.LedgerException;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * An instance's recurring work: renewing its lease, sweeping abandoned attempts, purging expired
 * operations and running reconcilers. Each has a thread, so none can hold up the lease.
 */
final class Upkeep {
  private static final Logger log = LoggerFactory.getLogger(Upkeep.class);
  private static final int BATCH = 500;
  private static final int JOBS = 4;
  private static final Duration MAX_PERIOD = Duration.ofSeconds(1);

  private final Engine engine;
  private final Housekeeping store;
  private final long leaseNanos;
  private final ScheduledExecutorService threads =
      Executors.newScheduledThreadPool(JOBS, Threads.named("upkeep"));

  /** The unbroken run of renewals that ends with the latest. */
  private record Contact(long sinceNanos, long latestNanos, boolean broken) {}

  private volatile Contact contact;

  /** Takes the lease before the first claim can be sent. */
  Upkeep(Engine engine, Housekeeping store) {
    this.engine = engine;
    this.store = store;
    this.leaseNanos = engine.settings().lease().toNanos();
    store.renewLease();
    long now = System.nanoTime();
    this.contact = new Contact(now, now, false);
  }

  void start(Runnable reconcile) {
    long period = Math.min(leaseNanos / 5, MAX_PERIOD.toNanos());
    for (Runnable job : List.<Runnable>of(this::renew, this::sweep, this::purge, reconcile)) {
      Future<?> unused =
          threads.scheduleWithFixedDelay(() -> run(job), period, period, TimeUnit.NANOSECONDS);
    }
  }

  /** Whether the database answered the latest renewal, and that was not long ago. */
  boolean isInContact() {
    Contact seen = contact;
    return !seen.broken() && System.nanoTime() - seen.latestNanos() < leaseNanos;
  }

  private void renew() {
    Contact before = contact;
    try {
      store.renewLease();
    } catch (LedgerException e) {
      if (!before.broken()) {
        log.warn("Lost contact with the database: {}", e.getMessage());
      }
      contact = new Contact(before.sinceNanos(), before.latestNanos(), true);
      return;
    }
    if (before.broken()) {
      log.info("In contact with the database again");
    }
    long now = System.nanoTime();
    // A long gap is an outage too, even if the pool hid it by waiting for a new connection.
    boolean unbroken = !before.broken() && now - before.latestNanos() < leaseNanos / 2;
    contact = new Contact(unbroken ? before.sinceNanos() : now, now, false);
  }

  /** After an outage every lease has lapsed, so others get a whole lease to renew theirs. */
  private boolean mayJudge() {
    Contact seen = contact;
    return !seen.broken()
        && seen.latestNanos() - seen.sinceNanos() >= leaseNanos
        && System.nanoTime() - seen.latestNanos() < leaseNanos / 2;
  }

  private void sweep() {
    int count = BATCH;
    while (count == BATCH && mayJudge()) {
      List<Operation> swept = store.sweep(BATCH);
      for (Operation operation : swept) {
        TransitionLog.abnormal(
            operation.identity(), operation.traceId(), operation.state(), operation.cause());
        engine.metrics().swept(operation.state());
      }
      count = swept.size();
    }
  }

  private void purge() {
    int count = BATCH;
    while (count == BATCH && isInContact()) {
      long startNanos = System.nanoTime();
      count = store.purge(BATCH);
      engine.metrics().purged(count);
      try {
        // Resting keeps a backlog from taking more than a fifth of one connection's time.
        TimeUnit.NANOSECONDS.sleep(count == BATCH ? 4 * (System.nanoTime() - startNanos) : 0);
      } catch (InterruptedException e) {
        Thread.currentThread().interrupt();
        return;
      }
    }
  }

  private void run(Runnable job) {
    try {
      job.run();
    } catch (LedgerException e) {
      // The store has logged the cause, and the next period tries again.
      log.debug("Background work failed: {}", e.getMessage());
    } catch (RuntimeException | Error e) {
      log.error("Background work failed unexpectedly", Text.redacted(e));
    }
  }

  /** Stops the work, and gives up the lease so that others need not wait for it to lapse. */
  void close() {
    threads.shutdownNow();
    try {
      threads.awaitTermination(MAX_PERIOD.toNanos(), TimeUnit.NANOSECONDS);
      if (isInContact()) {
        run(store::dropLease);
      }
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
    }
  }
}
