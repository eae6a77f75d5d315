package dev.opledger.jdbc.internal.store;

import dev.opledger.internal.concurrent.Threads;
import dev.opledger.internal.concurrent.Workers;
import dev.opledger.internal.model.Identity;
import dev.opledger.internal.store.TransactionResult;
import dev.opledger.internal.store.TransactionResult.Committed;
import dev.opledger.internal.store.TransactionResult.RolledBack;
import dev.opledger.jdbc.internal.connection.Lane;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Queue;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.Executor;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.BiFunction;
import java.util.function.Function;
import java.util.function.ToIntFunction;

/**
 * Lets concurrent calls share one statement and one flush.
 *
 * <p>One batch is away at a time, and the next is whatever has gathered meanwhile. There is no
 * timer, so a lone item never waits. Items are sorted by key, so two instances lock rows in the
 * same order.
 *
 * <p>A batch that is rolled back, as by one locked row or one bad item, is sent again item by item
 * on a side thread, and the batches go on. A key that fails there, or runs out of time by itself,
 * is <i>troubled</i>. It goes to the end of the side thread's line until it gets through, so it
 * holds up a batch once and not on every retry. The queues need no bound of their own: the engine
 * admits a bounded number of calls, each with one item at a time.
 */
final class Batcher<I, O> implements AutoCloseable {

  private static final int MAX_BYTES = 4 << 20;
  private static final int MAX_TROUBLED_KEYS = 4096;

  private final Function<I, Identity> keyOf;
  private final ToIntFunction<I> bytesOf;
  private final BiFunction<Lane, List<I>, TransactionResult<List<O>>> statement;
  private final Workers workers;
  private final SideThread side;
  private final BatchSize size;
  private final Queue<Entry<I, O>> queue = new ConcurrentLinkedQueue<>();
  private final Set<Identity> troubled = ConcurrentHashMap.newKeySet();
  private final AtomicBoolean sending = new AtomicBoolean();
  private volatile boolean closed;

  private record Entry<I, O>(
      Identity key, I item, CompletableFuture<TransactionResult<O>> result) {}

  /** What all the batchers of one store use. */
  record Shared(Workers workers, SideThread side, Duration timeout) {}

  /** {@code statement} gives one value for each item, in their order. */
  Batcher(
      Function<I, Identity> keyOf,
      ToIntFunction<I> bytesOf,
      BiFunction<Lane, List<I>, TransactionResult<List<O>>> statement,
      Shared shared) {
    this.keyOf = keyOf;
    this.bytesOf = bytesOf;
    this.statement = statement;
    this.side = shared.side();
    this.workers = shared.workers();
    this.size = new BatchSize(shared.timeout());
  }

  CompletableFuture<TransactionResult<O>> submit(I item) {
    Entry<I, O> entry = new Entry<>(keyOf.apply(item), item, new CompletableFuture<>());
    if (!troubled.isEmpty() && troubled.contains(entry.key())) {
      side.executeLast(() -> sendAside(entry));
    } else {
      queue.add(entry);
      sendNextOn(workers::executeRoundTrip);
    }
    return entry.result();
  }

  private void sendNextOn(Executor threads) {
    if (!closed && !queue.isEmpty() && sending.compareAndSet(false, true)) {
      try {
        threads.execute(this::sendNext);
      } catch (OutOfMemoryError e) {
        // The next item tries again.
        sending.set(false);
        Threads.passOnLackOfMemory(e);
      }
    }
  }

  private void sendNext() {
    List<Entry<I, O>> batch;
    TransactionResult<List<O>> result;
    try {
      batch = nextBatch();
      long startNanos = System.nanoTime();
      result = batch.isEmpty() ? new Committed<>(List.of()) : send(Lane.CALLS, batch);
      if (size.learn(batch.size(), result, System.nanoTime() - startNanos) && batch.size() == 1) {
        markTroubled(batch.get(0).key());
      }
    } finally {
      sending.set(false);
    }
    workers.finishWith(
        () -> {
          sendNextOn(workers);
          if (result instanceof RolledBack<?>) {
            batch.forEach(entry -> side.execute(() -> sendAside(entry)));
          } else {
            complete(batch, result);
          }
        });
  }

  /** It is empty if another thread took the item for which it was asked. */
  @SuppressWarnings("ThreadPriorityCheck") // The yield is a hint, and nothing depends on it.
  private List<Entry<I, O>> nextBatch() {
    // On busy cores this lets calls that are ready to run join the batch; on idle ones it is free.
    Thread.yield();
    List<Entry<I, O>> batch = new ArrayList<>();
    for (int bytes = 0; batch.size() < size.items() && bytes < MAX_BYTES && !queue.isEmpty(); ) {
      Entry<I, O> entry = queue.remove();
      batch.add(entry);
      bytes += bytesOf.applyAsInt(entry.item());
    }
    batch.sort(Comparator.comparing(Entry::key));
    return batch;
  }

  private void sendAside(Entry<I, O> entry) {
    TransactionResult<List<O>> result = send(Lane.ASIDE, List.of(entry));
    if (result instanceof RolledBack<?>) {
      markTroubled(entry.key());
    } else if (result instanceof Committed<?>) {
      troubled.remove(entry.key());
    }
    complete(List.of(entry), result);
  }

  private void markTroubled(Identity key) {
    if (troubled.size() >= MAX_TROUBLED_KEYS) {
      troubled.clear();
    }
    troubled.add(key);
  }

  private TransactionResult<List<O>> send(Lane lane, List<Entry<I, O>> batch) {
    TransactionResult<List<O>> result;
    try {
      result = statement.apply(lane, batch.stream().map(Entry::item).toList());
    } catch (RuntimeException | Error e) {
      // Every call depends on the next batch, so that is sent after even a lack of memory.
      result = new TransactionResult.CompletionUnknown<>(new IllegalStateException(e));
    }
    Threads.passOnLackOfMemory(result.cause());
    return result;
  }

  private void complete(List<Entry<I, O>> batch, TransactionResult<List<O>> result) {
    for (int i = 0; i < batch.size(); i++) {
      int index = i;
      batch.get(i).result().complete(result.map(values -> values.get(index)));
    }
  }

  @Override
  public void close() {
    closed = true;
  }
}
