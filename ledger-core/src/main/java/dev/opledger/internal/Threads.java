package dev.opledger.internal;

import java.util.concurrent.ThreadFactory;
import java.util.concurrent.atomic.AtomicInteger;

/** Names the ledger's threads. They are daemons: only {@code close()} waits for their work. */
public final class Threads {
  private Threads() {}

  public static ThreadFactory named(String job) {
    AtomicInteger count = new AtomicInteger();
    return task -> {
      Thread thread = new Thread(task, "opledger-" + job + "-" + count.incrementAndGet());
      thread.setDaemon(true);
      return thread;
    };
  }
}
