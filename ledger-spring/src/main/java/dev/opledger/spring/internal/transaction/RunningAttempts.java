package dev.opledger.spring.internal.transaction;

import dev.opledger.Attempt;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.jspecify.annotations.Nullable;
import org.springframework.context.ApplicationListener;
import org.springframework.transaction.interceptor.MethodRollbackEvent;

/** One application's {@code TRANSACTIONAL} attempts that are running now. Thread-safe. */
public final class RunningAttempts implements ApplicationListener<MethodRollbackEvent> {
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

  /** The transaction manager never sees the exception over which it rolls back. */
  @Override
  public void onApplicationEvent(MethodRollbackEvent event) {
    Entry attempt = current();
    if (attempt != null && attempt.participant().isInAttempt()) {
      attempt.state().noteRollback(event.getFailure());
    }
  }

  /** The one that is bound to this thread. A step hides its parent. */
  @Nullable Entry current() {
    return Attempt.isActive() ? entries.get(Attempt.current()) : null;
  }
}
