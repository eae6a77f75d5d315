package dev.opledger.jdbc;

import dev.opledger.Effect;
import dev.opledger.internal.model.State;
import dev.opledger.internal.report.Metrics;
import io.micrometer.core.instrument.Counter;
import io.micrometer.core.instrument.MeterRegistry;
import io.micrometer.core.instrument.Timer;
import java.time.Duration;
import java.util.Locale;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentMap;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;

/** The ledger's counters and timers in Micrometer. */
final class MicrometerMetrics implements Metrics {
  /**
   * Through the proxy, clients choose the method names. So this many get a label as they come, and
   * so do the first this many that are known to exist.
   */
  private static final int MAX_METHODS = 200;

  /** The method of a series that stays at zero, so that a sum over methods begins at zero too. */
  private static final String NO_METHOD = "";

  private static final Duration[] DATABASE_BUCKETS = millis(1, 5, 25, 100, 500, 2500);
  private static final Duration[] CALL_BUCKETS =
      millis(5, 10, 25, 50, 100, 250, 500, 1000, 2500, 10_000, 60_000);

  private final MeterRegistry registry;
  private final Set<String> firstMethods = ConcurrentHashMap.newKeySet();
  private final Set<String> realMethods = ConcurrentHashMap.newKeySet();
  private final ConcurrentMap<String, Timer> roundTrips = new ConcurrentHashMap<>();
  private final ConcurrentMap<String, Timer> calls = new ConcurrentHashMap<>();
  private final ConcurrentMap<String, Timer> handlers = new ConcurrentHashMap<>();
  private final Counter purged;
  private final Counter contradictions;

  MicrometerMetrics(MeterRegistry registry) {
    this.registry = registry;
    this.purged = registry.counter("opledger.purged");
    this.contradictions = registry.counter("opledger.contradictions");
    // These start at zero, since an alert on an increase misses a counter that first appears at 1.
    Stream.of("applied", "not_applied", "superseded")
        .forEach(settled -> registry.counter("opledger.ambiguous.commits", "settled", settled));
    Stream.of("released", "completion_unknown")
        .forEach(state -> registry.counter("opledger.swept", "state", state));
    Stream.of("key_reused", "overloaded", "ledger_unavailable", "completion_unknown")
        .forEach(
            result -> registry.counter("opledger.calls", "method", NO_METHOD, "result", result));
    registry.counter("opledger.unused.transactions", "method", NO_METHOD);
    registry.counter("opledger.pauses", "method", NO_METHOD);
    byEffect("opledger.uncompleted.successes", NO_METHOD, Effect.TRANSACTIONAL);
    byEffect("opledger.empty.completions", NO_METHOD, Effect.TRANSACTIONAL);
  }

  @Override
  public void call(String method, String result) {
    registry.counter("opledger.calls", "method", label(method), "result", result).increment();
  }

  @Override
  public void callTook(String method, long nanos) {
    calls
        .computeIfAbsent(
            label(method), name -> timer("opledger.call", "method", name, CALL_BUCKETS))
        .record(nanos, TimeUnit.NANOSECONDS);
  }

  @Override
  public void handlerTook(String method, long nanos) {
    handlers
        .computeIfAbsent(
            label(method), name -> timer("opledger.handler", "method", name, CALL_BUCKETS))
        .record(nanos, TimeUnit.NANOSECONDS);
  }

  @Override
  public void unusedTransaction(String method) {
    registry.counter("opledger.unused.transactions", "method", label(method)).increment();
  }

  @Override
  public void uncompletedSuccess(String method, Effect effect) {
    byEffect("opledger.uncompleted.successes", label(method), effect).increment();
  }

  @Override
  public void emptyCompletion(String method, Effect effect) {
    byEffect("opledger.empty.completions", label(method), effect).increment();
  }

  private Counter byEffect(String name, String method, Effect effect) {
    return registry.counter(
        name, "effect", effect.name().toLowerCase(Locale.ROOT), "method", method);
  }

  @Override
  public void paused(String method) {
    registry.counter("opledger.pauses", "method", label(method)).increment();
  }

  @Override
  public void exists(String method) {
    hasRoomFor(realMethods, method);
  }

  private String label(String method) {
    return hasRoomFor(firstMethods, method) || realMethods.contains(method) ? method : "other";
  }

  private static boolean hasRoomFor(Set<String> methods, String method) {
    if (methods.size() < MAX_METHODS && !methods.contains(method)) {
      methods.add(method);
    }
    return methods.contains(method);
  }

  @Override
  public void roundTrip(String kind, long nanos) {
    roundTrips
        .computeIfAbsent(kind, name -> timer("opledger.database", "kind", name, DATABASE_BUCKETS))
        .record(nanos, TimeUnit.NANOSECONDS);
  }

  @Override
  public void ambiguousCommit(String settledAs) {
    registry.counter("opledger.ambiguous.commits", "settled", settledAs).increment();
  }

  @Override
  public void swept(State state) {
    registry.counter("opledger.swept", "state", state.name().toLowerCase(Locale.ROOT)).increment();
  }

  @Override
  public void purged(int operations) {
    purged.increment(operations);
  }

  @Override
  public void contradiction() {
    contradictions.increment();
  }

  private Timer timer(String name, String label, String value, Duration[] buckets) {
    return Timer.builder(name).tag(label, value).serviceLevelObjectives(buckets).register(registry);
  }

  private static Duration[] millis(Integer... bounds) {
    return Stream.of(bounds).map(Duration::ofMillis).toArray(Duration[]::new);
  }
}
