package dev.opledger.harness.bench;

import io.grpc.CallOptions;
import io.grpc.ClientCall;
import io.grpc.Grpc;
import io.grpc.InsecureChannelCredentials;
import io.grpc.ManagedChannel;
import io.grpc.Metadata;
import io.grpc.Status;
import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.BooleanSupplier;
import java.util.function.Supplier;
import org.HdrHistogram.ConcurrentHistogram;
import org.HdrHistogram.Histogram;
import org.jspecify.annotations.Nullable;

/**
 * Closed-loop clients on one loopback connection: each sends its next call when the last is
 * answered. They are callbacks on the transport's thread, so they take little CPU from what is
 * measured. Nothing is retried, and one failed call fails the run.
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

  private final ManagedChannel channel;

  Load(int port) {
    channel =
        Grpc.newChannelBuilderForAddress("127.0.0.1", port, InsecureChannelCredentials.create())
            .directExecutor()
            .disableRetry()
            .build();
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
    channel.shutdownNow();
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
      Metadata headers = new Metadata();
      headers.put(Call.KEY_HEADER, call.key());
      ClientCall<Q, R> rpc = channel.newCall(call.method(), CallOptions.DEFAULT);
      rpc.start(
          new ClientCall.Listener<>() {
            private @Nullable R answer;

            @Override
            public void onMessage(R message) {
              answer = message;
            }

            @Override
            public void onClose(Status status, Metadata trailers) {
              latencyMicros.recordValue((System.nanoTime() - sentNanos) / 1000);
              try {
                if (!status.isOk() || answer == null) {
                  throw new IllegalStateException("a call failed: " + status);
                }
                call.onAnswer().accept(answer);
                answered.add(call.key());
                next();
              } catch (RuntimeException e) {
                endNanos.completeExceptionally(e);
              }
            }
          },
          headers);
      rpc.request(2);
      rpc.sendMessage(call.request());
      rpc.halfClose();
    }
  }
}
