package dev.opledger.server.tls;

import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.fixtures.Waiting;
import java.util.ArrayList;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.Callable;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.atomic.AtomicInteger;

/** Makes each call over and over on a thread of its own. Closing it fails if one was not OK. */
final class Load implements AutoCloseable {
  private final Queue<String> failures = new ConcurrentLinkedQueue<>();
  private final List<Thread> threads = new ArrayList<>();
  private final List<AtomicInteger> counts = new ArrayList<>();
  private volatile boolean running = true;

  /** {@code call} returns its verdict. */
  void repeat(Callable<String> call) {
    AtomicInteger count = new AtomicInteger();
    Thread thread =
        new Thread(
            () -> {
              while (running) {
                try {
                  String verdict = call.call();
                  if (!verdict.equals("OK")) {
                    failures.add(verdict);
                  }
                  Thread.sleep(10);
                } catch (Exception e) {
                  failures.add(e.toString());
                }
                count.incrementAndGet();
              }
            });
    counts.add(count);
    threads.add(thread);
    thread.start();
  }

  /** Waits until each call has been begun and ended once more. */
  void awaitRound() {
    for (AtomicInteger count : counts) {
      int before = count.get();
      Waiting.until(() -> count.get() > before + 1);
    }
  }

  @Override
  public void close() throws InterruptedException {
    try {
      awaitRound();
    } finally {
      running = false;
    }
    for (Thread thread : threads) {
      thread.join();
    }
    assertThat(failures).isEmpty();
  }
}
