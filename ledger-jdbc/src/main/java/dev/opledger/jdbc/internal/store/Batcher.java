package dev.opledger.jdbc.internal.store;

import dev.opledger.internal.concurrent.Threads;
import dev.opledger.internal.concurrent.Workers;
import dev.opledger.internal.model.Identity;
import dev.opledger.internal.store.TransactionResult;
import dev.opledger.internal.store.TransactionResult.Committed;
import dev.opledger.internal.store.TransactionResult.RolledBack;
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
 * on a side thread, and the batches go on. A key that fails there keeps going to the side thread
 * until it gets through, so it holds up a batch once and not on every retry. The queues need no
 * bound of their own: the engine admits a bounded number of calls, each with one item at a time.
 */
final class Batcher<I, O> implements AutoCloseable {
  private static final int MAX_ITEMS = 256;
  private static final int MAX_BYTES = 4 << 20;
  private static final int MAX_TROUBLED_KEYS = 4096;

  private final Function<I, Identity> keyOf;
  private final ToIntFunction<I> bytesOf;
  private final Function<List<I>, TransactionResult<List<O>>> statement;
  private final Workers workers;
  private final Executor side;
  private final Queue<Entry<I, O>> queue = new ConcurrentLinkedQueue<>();
  private final Set<Identity> troubled = ConcurrentHashMap.newKeySet();
  private final AtomicBoolean sending = new AtomicBoolean();
  private volatile boolean closed;

  private record Entry<I, O>(
      Identity key, I item, CompletableFuture<TransactionResult<O>> result) {}

  /** {@code statement} gives one value for each item, in their order. */
  Batcher(
      Function<I, Identity> keyOf,
      ToIntFunction<I> bytesOf,
      Function<List<I>, TransactionResult<List<O>>> statement,
      Workers workers,
      Executor side) {
    this.keyOf = keyOf;
    this.bytesOf = bytesOf;
    this.statement = statement;
    this.side = side;
    this.workers = workers;
  }

  CompletableFuture<TransactionResult<O>> submit(I item) {
    Entry<I, O> entry = new Entry<>(keyOf.apply(item), item, new CompletableFuture<>());
    if (!troubled.isEmpty() && troubled.contains(entry.key())) {
      sendAside(entry);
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
      result = batch.isEmpty() ? new Committed<>(List.of()) : send(batch);
    } finally {
      sending.set(false);
    }
    workers.finishWith(
        () -> {
          sendNextOn(workers);
          if (result instanceof RolledBack<?>) {
            batch.forEach(this::sendAside);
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
    for (int bytes = 0; batch.size() < MAX_ITEMS && bytes < MAX_BYTES && !queue.isEmpty(); ) {
      Entry<I, O> entry = queue.remove();
      batch.add(entry);
      bytes += bytesOf.applyAsInt(entry.item());
    }
    batch.sort(Comparator.comparing(Entry::key));
    return batch;
  }

  private void sendAside(Entry<I, O> entry) {
    side.execute(
        () -> {
          TransactionResult<List<O>> result = send(List.of(entry));
          if (troubled.size() >= MAX_TROUBLED_KEYS) {
            troubled.clear();
          }
          if (result instanceof RolledBack<?>) {
            troubled.add(entry.key());
          } else {
            troubled.remove(entry.key());
          }
          complete(List.of(entry), result);
        });
  }

  private TransactionResult<List<O>> send(List<Entry<I, O>> batch) {
    TransactionResult<List<O>> result;
    try {
      result = statement.apply(batch.stream().map(Entry::item).toList());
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
