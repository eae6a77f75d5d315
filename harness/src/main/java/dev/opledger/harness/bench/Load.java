package dev.opledger.harness.bench;

import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.BooleanSupplier;
import java.util.function.Supplier;
import org.HdrHistogram.ConcurrentHistogram;
import org.HdrHistogram.Histogram;

/**
 * Closed-loop clients on loopback: each sends its next call when the last is answered. They are
 * callbacks on the transport's thread, so they take little CPU from what is measured. Nothing is
 * retried, and one failed call fails the run.
 */
final class Load implements AutoCloseable {
  static final int CLIENTS = 64;

  private static final Duration PATIENCE = Duration.ofMinutes(5);

  /** What one run saw. It ends when its last call is answered. */
  record Sample(Tally answered, long nanos, Histogram latencyMicros) {
    double callsPerSecond() {
      return answered.count() * 1e9 / nanos;
    }
  }

  private final Transport transport;

  Load(Transport transport) {
    this.transport = transport;
  }

  Sample runFor(Duration length, int clients, Supplier<Call<?, ?>> calls) {
    long endNanos = System.nanoTime() + length.toNanos();
    return new Run(clients, calls, () -> System.nanoTime() - endNanos < 0)
        .finish(length.plus(PATIENCE));
  }

  Sample runCount(long count, Supplier<Call<?, ?>> calls) {
    AtomicLong left = new AtomicLong(count);
    return new Run(CLIENTS, calls, () -> left.getAndDecrement() > 0).finish(PATIENCE);
  }

  @Override
  public void close() {
    transport.close();
  }

  private final class Run {
    private final int clients;
    private final Supplier<Call<?, ?>> calls;
    private final BooleanSupplier more;
    private final AtomicInteger stopped = new AtomicInteger();
    private final Tally.Counter answered = new Tally.Counter();
    private final Histogram latencyMicros = new ConcurrentHistogram(3);
    private final CompletableFuture<Long> endNanos = new CompletableFuture<>();

    Run(int clients, Supplier<Call<?, ?>> calls, BooleanSupplier more) {
      this.clients = clients;
      this.calls = calls;
      this.more = more;
    }

    Sample finish(Duration patience) {
      long startNanos = System.nanoTime();
      for (int i = 0; i < clients; i++) {
        next();
      }
      long nanos = endNanos.orTimeout(patience.toSeconds(), TimeUnit.SECONDS).join() - startNanos;
      return new Sample(answered.take(), nanos, latencyMicros);
    }

    private void next() {
      if (!endNanos.isDone() && more.getAsBoolean()) {
        send(calls.get());
      } else if (stopped.incrementAndGet() == clients) {
        endNanos.complete(System.nanoTime());
      }
    }

    private <Q, R> void send(Call<Q, R> call) {
      long sentNanos = System.nanoTime();
      transport.send(
          call,
          answer -> {
            latencyMicros.recordValue((System.nanoTime() - sentNanos) / 1000);
            try {
              call.onAnswer().accept(answer);
              answered.add(call.key());
              next();
            } catch (RuntimeException e) {
              endNanos.completeExceptionally(e);
            }
          },
          why ->
              endNanos.completeExceptionally(new IllegalStateException("a call failed: " + why)));
    }
  }
}
