package dev.opledger.jdbc;

import com.zaxxer.hikari.HikariPoolMXBean;
import dev.opledger.LedgerException;
import dev.opledger.internal.Engine;
import dev.opledger.internal.store.Inspection.Stats;
import io.micrometer.core.instrument.Gauge;
import io.micrometer.core.instrument.MeterRegistry;
import io.micrometer.core.instrument.binder.MeterBinder;
import java.time.Duration;
import java.time.Instant;
import java.util.concurrent.TimeUnit;
import java.util.function.ToDoubleFunction;
import org.jspecify.annotations.Nullable;

/**
 * Publishes a ledger's metrics: {@code new LedgerMetrics(ledger).bindTo(registry)}. Only this class
 * needs Micrometer on the class path. A ledger reports to one registry, the last that was bound.
 *
 * <p>Thread-safe. Reading the queue's gauges queries the database, at most once a second; they are
 * NaN while it cannot be reached.
 */
public final class LedgerMetrics implements MeterBinder {
  private static final long STATS_PERIOD_NANOS = TimeUnit.SECONDS.toNanos(1);

  private final PostgresLedger ledger;
  private @Nullable Stats stats;
  private long statsDueNanos = System.nanoTime();

  /** Creates a binder for {@code ledger}. */
  public LedgerMetrics(PostgresLedger ledger) {
    this.ledger = ledger;
  }

  @Override
  public void bindTo(MeterRegistry registry) {
    ledger.store().setMetrics(new MicrometerMetrics(registry));
    Gauge.builder("opledger.healthy", () -> ledger.isHealthy() ? 1 : 0).register(registry);
    Gauge.builder("opledger.calls.active", Engine.of(ledger)::callsInFlight).register(registry);
    Gauge.builder("opledger.paused", Engine.of(ledger)::paused).register(registry);
    Gauge.builder("opledger.in.progress", () -> stat(Stats::inProgress)).register(registry);
    Gauge.builder("opledger.unknown", () -> stat(Stats::completionUnknown)).register(registry);
    Gauge.builder("opledger.unknown.age", () -> stat(LedgerMetrics::oldestSeconds))
        .baseUnit("seconds")
        .register(registry);
    Gauge.builder("opledger.unfinished", () -> stat(Stats::unfinished)).register(registry);
    HikariPoolMXBean pool = ledger.store().poolState();
    Gauge.builder("opledger.pool.active", pool::getActiveConnections).register(registry);
    Gauge.builder("opledger.pool.idle", pool::getIdleConnections).register(registry);
    Gauge.builder("opledger.pool.waiting", pool::getThreadsAwaitingConnection).register(registry);
  }

  private synchronized double stat(ToDoubleFunction<Stats> part) {
    if (System.nanoTime() - statsDueNanos >= 0) {
      try {
        stats = ledger.isHealthy() ? Engine.of(ledger).inspection().stats() : null;
      } catch (LedgerException unreachable) {
        stats = null;
      }
      statsDueNanos = System.nanoTime() + STATS_PERIOD_NANOS;
    }
    return stats == null ? Double.NaN : part.applyAsDouble(stats);
  }

  private static double oldestSeconds(Stats stats) {
    Instant oldest = stats.oldestUnknown();
    return oldest == null ? 0 : Math.max(0, Duration.between(oldest, Instant.now()).toSeconds());
  }
}
