package dev.opledger.internal.recovery;

import dev.opledger.Finding;
import dev.opledger.Reconciler;
import dev.opledger.internal.model.Operation;
import dev.opledger.internal.model.Settings;
import dev.opledger.internal.store.Storage;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.BooleanSupplier;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/**
 * Finds the methods that have unknowns and somebody to ask, and hands those that are due to the
 * method's {@link ReconcilerPool}. The thread that runs this never waits for an answer.
 */
public final class Reconciliation implements Runnable {
  private static final int UPSTREAM_QUESTIONS_AT_ONCE = 8;

  /** Bounds the threads, since a proxy's clients can make up methods that match a pattern. */
  private static final int UPSTREAM_METHODS_AT_ONCE = 16;

  /** Who is asked about unknowns, on the terms of {@link Reconciler}. */
  public interface Source {
    Optional<Finding> ask(Operation unknown) throws Exception;
  }

  private record Upstream(Predicate<String> methods, Source source) {}

  private final Storage storage;
  private final Findings findings;
  private final Map<String, Reconciler> reconcilers;
  private final Settings settings;
  private final BooleanSupplier closing;
  private final Map<String, ReconcilerPool> pools = new ConcurrentHashMap<>();
  private volatile @Nullable Upstream upstream;

  public Reconciliation(
      Storage storage,
      Findings findings,
      Map<String, Reconciler> reconcilers,
      Settings settings,
      BooleanSupplier closing) {
    this.storage = storage;
    this.findings = findings;
    this.settings = settings;
    this.closing = closing;
    this.reconcilers = Map.copyOf(reconcilers);
  }

  /** From now on asks {@code source} about the matching methods that have no reconciler. */
  public void askUpstream(Predicate<String> methods, Source source) {
    upstream = new Upstream(methods, source);
  }

  @Override
  public void run() {
    if (closing.getAsBoolean() || (reconcilers.isEmpty() && upstream == null)) {
      return;
    }
    Map<String, Boolean> anyDue = new HashMap<>(storage.housekeeping().methodsWithUnknowns());
    anyDue.keySet().removeIf(method -> !isAskedAbout(method));
    pools
        .entrySet()
        .removeIf(pool -> !anyDue.containsKey(pool.getKey()) && pool.getValue().drain());
    anyDue.values().removeIf(due -> !due);
    List<String> methods = new ArrayList<>(anyDue.keySet());
    Collections.shuffle(methods);

    long busy = pools.values().stream().filter(ReconcilerPool::isBusy).count();
    for (String method : methods) {
      ReconcilerPool pool = pools.computeIfAbsent(method, this::newPool);
      if (pool.isBusy() || busy++ < reconcilers.size() + UPSTREAM_METHODS_AT_ONCE) {
        pool.refill();
      }
    }
  }

  private boolean isAskedAbout(String method) {
    Upstream asked = upstream;
    return reconcilers.containsKey(method) || (asked != null && asked.methods().test(method));
  }

  private ReconcilerPool newPool(String method) {
    Reconciler reconciler = reconcilers.get(method);
    Source source =
        reconciler == null
            ? Objects.requireNonNull(upstream).source()
            : unknown -> reconciler.reconcile(unknown.identity().id().text());
    int atOnce = reconciler == null ? UPSTREAM_QUESTIONS_AT_ONCE : 1;
    return new ReconcilerPool(method, source, atOnce, storage, findings, settings, closing);
  }

  /** Interrupts the questions that are open, and does not wait for them. */
  public void close() {
    pools.values().forEach(ReconcilerPool::close);
  }
}
