package dev.opledger.internal;

import dev.opledger.Effect;
import dev.opledger.Ledger;
import dev.opledger.Reason;
import dev.opledger.Reconciler;
import java.time.Duration;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.SynchronousQueue;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Supplier;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** One running instance of the ledger: where transports submit calls. Thread-safe. */
public final class Engine {
  private static final Logger log = LoggerFactory.getLogger(Engine.class);

  private final long instance;
  private final Settings settings;
  private final Store store;
  private final Inspection inspection;
  private final Supplier<Metrics> metrics;
  private final AtomicLong callNumbers = new AtomicLong();
  private final Admission admission;
  private final Findings findings;
  private final Upkeep upkeep;
  private final Flights flights;
  private final Recorder recorder;
  private final Timers timers;
  private final ExecutorService handlers;

  /** The three faces of one store. */
  public record Storage(Store calls, Housekeeping housekeeping, Inspection inspection) {}

  /**
   * Takes the lease and starts the background work.
   *
   * @param reconcilers by method, in its stored spelling
   */
  public Engine(
      long instance,
      Settings settings,
      Storage storage,
      Map<String, Reconciler> reconcilers,
      Supplier<Metrics> metrics) {
    this.instance = instance;
    this.settings = settings;
    this.store = storage.calls();
    this.inspection = storage.inspection();
    this.metrics = metrics;
    this.admission = new Admission(settings);
    this.findings = new Findings(inspection, store, settings);
    this.upkeep = new Upkeep(this, storage.housekeeping());
    this.flights = new Flights(this);
    this.recorder = new Recorder(this);
    this.timers = new Timers();
    this.handlers =
        new ThreadPoolExecutor(
            0,
            // A thread is still busy for a moment after its call has made room for the next.
            2 * settings.maxCalls(),
            10,
            TimeUnit.SECONDS,
            new SynchronousQueue<>(),
            Threads.named("handler"));
    upkeep.start(new Reconciliation(this, storage.housekeeping(), reconcilers));
    log.info("Started as {}", Token.actor(instance));
  }

  /** The engine of a ledger that this library built. */
  public static Engine behind(Ledger ledger) {
    if (ledger instanceof EngineLedger built) {
      return built.engine;
    }
    throw new IllegalArgumentException("the ledger must come from PostgresLedger.builder");
  }

  /**
   * Takes a call, without blocking. The future never fails, and completes on a thread that must not
   * be blocked. Cancel it when the client has gone: a handler that has not started then never will,
   * and one that has goes on.
   */
  public CompletableFuture<Answer> submit(Submission submission) {
    requireSupport(submission.effect());
    String method = submission.identity().method();
    if (!admission.tryEnter(submission.requestBytes())) {
      Answer refusal =
          isClosing()
              ? shuttingDown()
              : new Answer.Declined(
                  Reason.OVERLOADED, "the server is at its limit of calls or buffered bytes");
      metrics().call(method, refusal.label());
      return CompletableFuture.completedFuture(refusal);
    }
    Call call = new Call(submission, admission, settings);
    Timers.whenDone(
        call.answer,
        () -> {
          call.release();
          metrics()
              .call(method, call.answer.isCancelled() ? "cancelled" : call.answer.join().label());
        });
    flights.enter(call);
    return call.answer;
  }

  /** Throws {@link IllegalStateException} if this ledger cannot run attempts with this effect. */
  public void requireSupport(Effect effect) {
    if (effect == Effect.TRANSACTIONAL && !store.hasTransactions()) {
      throw new IllegalStateException(
          "TRANSACTIONAL work needs PostgresLedger.builder(...).transactions(dataSource)");
    }
  }

  public boolean isHealthy() {
    return !isClosing() && upkeep.isInContact();
  }

  /** Stops claiming, lets running attempts finish and store their outcomes, and drops the lease. */
  public void close() {
    // The longest a call can take: its claim, its handler, its commit and its fence.
    Duration limit = settings.timeout().plus(settings.databaseTimeout().multipliedBy(3));
    try {
      if (!admission.closeAndDrain(limit)) {
        log.warn("Closing with {} results not stored; the sweep will find them", admission.calls());
      }
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
    }
    upkeep.close();
    handlers.shutdown();
    timers.close();
  }

  public Settings settings() {
    return settings;
  }

  public Inspection inspection() {
    return inspection;
  }

  public Findings findings() {
    return findings;
  }

  public Metrics metrics() {
    return metrics.get();
  }

  public int callsInFlight() {
    return admission.calls();
  }

  /** Threads for handlers. It refuses a task rather than queue it. */
  public Executor handlerExecutor() {
    return handlers;
  }

  /** For short tasks that do not block. */
  public ScheduledExecutorService scheduler() {
    return timers.executor();
  }

  static Answer shuttingDown() {
    return new Answer.Declined(Reason.LEDGER_UNAVAILABLE, "this instance is shutting down");
  }

  boolean isClosing() {
    return admission.isClosed();
  }

  long instance() {
    return instance;
  }

  long nextCallNumber() {
    return callNumbers.incrementAndGet();
  }

  Store store() {
    return store;
  }

  Recorder recorder() {
    return recorder;
  }

  Timers timers() {
    return timers;
  }
}
