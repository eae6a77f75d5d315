package dev.opledger.spring.internal.transaction;

import dev.opledger.Attempt;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.jspecify.annotations.Nullable;

/** One application's {@code TRANSACTIONAL} attempts that are running now. Thread-safe. */
public final class RunningAttempts {
  record Entry(AttemptState state, Thread thread, HandlerThread handler, OtherThreads others) {
    /** As the calling thread sees the attempt. */
    Participant participant() {
      return thread.equals(Thread.currentThread()) ? handler : others;
    }
  }

  private final Map<Attempt, Entry> entries = new ConcurrentHashMap<>();

  void add(Attempt attempt, Entry entry) {
    entries.put(attempt, entry);
  }

  void remove(Attempt attempt) {
    entries.remove(attempt);
  }

  @Nullable Entry of(Attempt attempt) {
    return entries.get(attempt);
  }

  /** The one that is bound to this thread. A step hides its parent. */
  @Nullable Entry current() {
    return Attempt.isActive() ? entries.get(Attempt.current()) : null;
  }
}
