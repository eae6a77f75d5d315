package dev.opledger.it.support;

import java.util.Deque;
import java.util.concurrent.ConcurrentLinkedDeque;

/** Closes, newest first, whatever is still open when the JVM exits. */
final class AtExit {
  private static final Deque<AutoCloseable> OPEN = new ConcurrentLinkedDeque<>();

  static {
    Runtime.getRuntime().addShutdownHook(new Thread(AtExit::closeAll, "test-cleanup"));
  }

  private AtExit() {}

  static void close(AutoCloseable resource) {
    OPEN.push(resource);
  }

  /** Returns whether the resource was still open. */
  static boolean forget(AutoCloseable resource) {
    return OPEN.remove(resource);
  }

  private static void closeAll() {
    for (AutoCloseable resource : OPEN) {
      try {
        resource.close();
      } catch (Exception e) {
        System.err.println("Could not clean up " + resource + ": " + e);
      }
    }
  }
}
