package dev.opledger.internal.concurrent;

import static java.util.concurrent.TimeUnit.SECONDS;
import static org.assertj.core.api.Assertions.assertThat;

import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.function.Supplier;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;

class WorkersTest {
  private static final int TASKS = 50;
  private static final InheritableThreadLocal<String> USER = new InheritableThreadLocal<>();

  @AutoClose private final Workers workers = new Workers();

  @Test
  void tasksThatAllBlockAllStart() throws Exception {
    CountDownLatch started = new CountDownLatch(TASKS);
    CompletableFuture<Void> freed = new CompletableFuture<>();
    Runnable blocker =
        () -> {
          started.countDown();
          freed.join();
        };

    workers.execute(
        () ->
            workers.finishWith(
                () -> {
                  for (int i = 0; i < TASKS; i++) {
                    workers.execute(blocker);
                  }
                }));

    assertThat(started.await(30, SECONDS)).isTrue();
    freed.complete(null);
  }

  @Test
  void loneTaskStaysOnTheThreadThatAddedItAsItFinished() throws Exception {
    CompletableFuture<Thread> first = new CompletableFuture<>();

    Thread second = after(() -> first.complete(Thread.currentThread()), Thread::currentThread);

    assertThat(second).isSameAs(first.get());
  }

  @Test
  void lentThreadMakesRoundTripsOnlyWhileItWouldWait() throws Exception {
    CompletableFuture<Thread> first = new CompletableFuture<>();
    CompletableFuture<Thread> second = new CompletableFuture<>();
    Runnable roundTrip =
        () -> {
          workers.executeRoundTrip(() -> second.complete(Thread.currentThread()));
          first.complete(Thread.currentThread());
        };

    workers.lendThread(() -> workers.executeRoundTrip(roundTrip), () -> !first.isDone());

    assertThat(first.get(30, SECONDS)).isSameAs(Thread.currentThread());
    assertThat(second.get(30, SECONDS)).isNotSameAs(Thread.currentThread());
  }

  @Test
  void taskInheritsNothingFromTheCallerOrTheTaskBefore() throws Exception {
    USER.set("ann");
    try {
      String inherited =
          after(
              () -> Thread.currentThread().interrupt(),
              () -> USER.get() + " " + Thread.interrupted());

      assertThat(inherited).isEqualTo("null false");
    } finally {
      USER.remove();
    }
  }

  private <T> T after(Runnable first, Supplier<T> second) throws Exception {
    CompletableFuture<T> result = new CompletableFuture<>();
    workers.execute(
        () -> {
          first.run();
          workers.finishWith(() -> workers.execute(() -> result.complete(second.get())));
        });
    return result.get(30, SECONDS);
  }
}
