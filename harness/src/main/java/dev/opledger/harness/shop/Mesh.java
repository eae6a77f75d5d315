package dev.opledger.harness.shop;

import static java.util.concurrent.TimeUnit.MILLISECONDS;

import dev.opledger.fixtures.Waiting;
import java.util.Random;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Supplier;

/**
 * A relay between a proxy and the shop, with the habits of a service mesh: it delivers some calls
 * twice, some after it has reported them failed, and loses some answers. A subclass speaks the
 * protocol. Thread-safe.
 */
abstract class Mesh implements AutoCloseable {
  static final String RATE_LIMITED = "refused by the rate limiter";

  final Tally mishaps = new Tally();
  private final Random random;
  private final AtomicInteger deliveries = new AtomicInteger();
  private volatile boolean limiting;

  Mesh(long seed) {
    random = new Random(seed);
  }

  abstract int port();

  abstract void refuseNewCalls();

  abstract boolean hasOpenCalls();

  @Override
  public abstract void close();

  /** While this is on, three calls in four are refused. */
  final void limitRate(boolean on) {
    limiting = on;
  }

  /** Stops taking calls, and waits until the shop has answered every delivery. */
  final void drain() {
    refuseNewCalls();
    Waiting.until(() -> !hasOpenCalls() && deliveries.get() == 0);
  }

  /**
   * Returns the answer for the proxy.
   *
   * @param sending sends the call to the shop once
   * @param reset the answer that says that the shop could not be reached
   * @param overTheLimit the rate limiter's answer
   */
  final <T> CompletableFuture<T> relay(
      Supplier<CompletableFuture<T>> sending, T reset, T overTheLimit) {
    if (limiting && random.nextInt(4) > 0) {
      mishaps.add(RATE_LIMITED);
      return CompletableFuture.completedFuture(overTheLimit);
    }
    Supplier<CompletableFuture<T>> delivery = () -> counted(sending.get());
    return switch (random.nextInt(25)) {
      case 0, 1 -> {
        mishaps.add("delivered twice at once");
        yield delivery.get().applyToEither(delivery.get(), first -> first);
      }
      case 2, 3 -> {
        mishaps.add("delivered twice in a row");
        yield delivery.get().thenCompose(dropped -> delivery.get());
      }
      case 4 -> {
        mishaps.add("delivered after it was reported failed");
        Executor later =
            CompletableFuture.delayedExecutor(random.nextInt(30), MILLISECONDS, Runnable::run);
        var unused =
            counted(CompletableFuture.runAsync(() -> {}, later).thenCompose(now -> delivery.get()));
        yield CompletableFuture.completedFuture(reset);
      }
      case 5 -> {
        mishaps.add("answer lost");
        yield delivery.get().thenApply(dropped -> reset);
      }
      default -> delivery.get();
    };
  }

  private <T> CompletableFuture<T> counted(CompletableFuture<T> delivery) {
    deliveries.incrementAndGet();
    return delivery.whenComplete((seen, failure) -> deliveries.decrementAndGet());
  }
}
