package dev.opledger.server.proxy;

import static dev.opledger.fixtures.Exchange.keyed;
import static dev.opledger.server.proxy.Calls.ORDER;
import static dev.opledger.server.proxy.Calls.PAY;
import static dev.opledger.server.proxy.Calls.newKey;
import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.fixtures.Exchange;
import dev.opledger.fixtures.Waiting;
import io.grpc.Channel;
import java.util.Comparator;
import java.util.List;
import java.util.Optional;
import java.util.Queue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;
import java.util.function.Supplier;

/** Sends new keys at a steady rate, whatever becomes of them, until it is finished or closed. */
final class SteadyCalls implements AutoCloseable {
  record Sent(long sentNanos, long answeredNanos, String verdict) {}

  private final ScheduledExecutorService timer = Executors.newSingleThreadScheduledExecutor();
  private final Queue<CompletableFuture<Sent>> calls = new ConcurrentLinkedQueue<>();

  SteadyCalls(Channel channel, int perSecond) {
    Runnable send =
        () -> {
          long sent = System.nanoTime();
          calls.add(
              Exchange.send(channel, PAY, keyed(newKey()), ORDER)
                  .thenApply(answer -> new Sent(sent, System.nanoTime(), answer.verdict())));
        };
    var unused = timer.scheduleAtFixedRate(send, 0, 1_000_000 / perSecond, TimeUnit.MICROSECONDS);
  }

  int sent() {
    return calls.size();
  }

  /** Lets this many more calls be sent. */
  void awaitMore(int count) {
    int wanted = sent() + count;
    Waiting.until(() -> sent() >= wanted);
  }

  /** Waits for such an answer to a call that is sent from now on, and returns the earliest. */
  Sent await(String verdict) {
    long from = System.nanoTime();
    Supplier<Optional<Sent>> earliest =
        () ->
            calls.stream()
                .filter(CompletableFuture::isDone)
                .map(CompletableFuture::join)
                .filter(call -> call.sentNanos() > from && call.verdict().equals(verdict))
                .min(Comparator.comparingLong(Sent::answeredNanos));
    Waiting.until(() -> earliest.get().isPresent());
    return earliest.get().orElseThrow();
  }

  /** Sends no more, and returns all calls once they have their answers. */
  List<Sent> finish() throws InterruptedException {
    timer.shutdown();
    assertThat(timer.awaitTermination(1, TimeUnit.MINUTES)).isTrue();
    return calls.stream().map(CompletableFuture::join).toList();
  }

  @Override
  public void close() {
    timer.shutdownNow();
  }
}
