package dev.opledger.internal;

import dev.opledger.Effect;
import dev.opledger.Ledger;
import dev.opledger.Reconciler;
import dev.opledger.internal.call.Admission;
import dev.opledger.internal.call.AttemptRun;
import dev.opledger.internal.call.Call;
import dev.opledger.internal.call.Claimant;
import dev.opledger.internal.call.Hooks;
import dev.opledger.internal.call.Recorder;
import dev.opledger.internal.call.SettlementReports;
import dev.opledger.internal.concurrent.Threads;
import dev.opledger.internal.concurrent.Timers;
import dev.opledger.internal.gate.StartGate;
import dev.opledger.internal.model.Settings;
import dev.opledger.internal.model.Token;
import dev.opledger.internal.recovery.Findings;
import dev.opledger.internal.recovery.Lease;
import dev.opledger.internal.recovery.Reconciliation;
import dev.opledger.internal.recovery.Upkeep;
import dev.opledger.internal.report.Metrics;
import dev.opledger.internal.store.Inspection;
import dev.opledger.internal.store.Storage;
import dev.opledger.internal.store.Store;
import java.security.SecureRandom;
import java.util.Map;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Consumer;
import java.util.function.Supplier;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * One running instance of the ledger. It only wires its parts together: take the part that you need
 * rather than keep the engine. Thread-safe.
 */
public final class Engine {
  private static final Logger log = LoggerFactory.getLogger(Engine.class);

  private final Settings settings;
  private final Storage storage;
  private final Threads threads;
  private final Admission admission;
  private final StartGate gate;
  private final Findings findings;
  private final Reconciliation reconciliation;
  private final Upkeep upkeep;

  /**
   * Takes the lease and starts the background work.
   *
   * @param reconcilers by method, in its stored spelling
   */
  public Engine(
      Settings settings,
      Storage storage,
      Threads threads,
      Map<String, Reconciler> reconcilers,
      Hooks hooks,
      Supplier<Metrics> metrics) {
    this.settings = settings;
    this.storage = storage;
    this.threads = threads;
    Store store = storage.calls();
    Timers timers = threads.timers();
    SettlementReports reports = new SettlementReports(store, timers, metrics);
    this.gate = new StartGate(settings.pauseAfter(), timers::nanoTime, metrics);
    AttemptRun.Services services =
        new AttemptRun.Services(store, new Recorder(store, timers, reports), reports, hooks, gate);
    AtomicLong callNumbers = new AtomicLong();
    SecureRandom random = new SecureRandom();
    Consumer<Call> claim =
        call -> {
          // An upstream sees its token, and must not be able to guess another call's from it.
          long number = call.isUpstream() ? random.nextLong() : callNumbers.incrementAndGet();
          Token unsent = new Token(storage.instance(), number, 0);
          new Claimant(call, unsent, services).start();
        };
    this.admission = new Admission(settings, timers, threads.workers(), metrics, claim);
    this.findings = new Findings(storage.inspection(), store, settings);
    this.reconciliation =
        new Reconciliation(storage, findings, reconcilers, settings, admission::isClosed);
    Lease lease = new Lease(storage.housekeeping(), settings.lease(), timers);
    this.upkeep =
        new Upkeep(
            storage.housekeeping(), lease, settings.databaseTimeout(), threads.upkeep(), metrics);
    upkeep.start(reconciliation);
    log.info("Started as {}", Token.actor(storage.instance()));
  }

  /** The engine of a ledger that this library built. */
  public static Engine of(Ledger ledger) {
    if (ledger instanceof AbstractLedger built) {
      return built.engine;
    }
    throw new IllegalArgumentException("the ledger must come from PostgresLedger.builder");
  }

  /** Throws {@link IllegalStateException} if this ledger cannot run attempts with this effect. */
  public void requireSupport(Effect effect) {
    if (effect == Effect.TRANSACTIONAL && !storage.calls().hasTransactions()) {
      throw new IllegalStateException(
          "TRANSACTIONAL work needs PostgresLedger.builder(...).transactions(dataSource)");
    }
  }

  public boolean isHealthy() {
    return !admission.isClosed() && upkeep.isDatabaseUsable();
  }

  /** Stops claiming, lets running attempts finish and store their outcomes, and drops the lease. */
  public void close() {
    try {
      if (!admission.closeAndDrain()) {
        log.warn("Closing with {} results not stored; the sweep will find them", admission.calls());
      }
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
    }
    reconciliation.close();
    admission.stop();
    upkeep.close();
    threads.workers().close();
    threads.timers().close();
  }

  public Settings settings() {
    return settings;
  }

  /** Where transports submit calls. */
  public Admission admission() {
    return admission;
  }

  public Inspection inspection() {
    return storage.inspection();
  }

  public Findings findings() {
    return findings;
  }

  public Reconciliation reconciliation() {
    return reconciliation;
  }

  /** How many methods, and callers of a method, are paused. */
  public long paused() {
    return gate.paused();
  }

  public int callsInFlight() {
    return admission.calls();
  }
}
