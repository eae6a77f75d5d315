package dev.opledger.it.support;

import java.util.concurrent.Callable;

/** Lets the helpers of this package be called from lambdas. */
public final class Unchecked {
  public interface Action {
    void run() throws Exception;
  }

  private Unchecked() {}

  public static <T> T get(Callable<T> callable) {
    try {
      return callable.call();
    } catch (RuntimeException e) {
      throw e;
    } catch (Exception e) {
      throw new IllegalStateException(e.getMessage(), e);
    }
  }

  public static void run(Action action) {
    get(
        () -> {
          action.run();
          return null;
        });
  }
}
