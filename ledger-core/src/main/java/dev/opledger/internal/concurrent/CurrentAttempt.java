package dev.opledger.internal.concurrent;

import dev.opledger.Attempt;
import org.jspecify.annotations.Nullable;

/**
 * The attempt that the running code belongs to. It is bound to the thread, and also to a
 * transport's own context where there is one, which applications carry to other threads.
 */
public final class CurrentAttempt {
  /** A transport's context. */
  public interface Carrier {
    /** What was last bound in the thread's context, or null if nothing was. */
    @Nullable Binding get();

    /** Gives the thread a context with this binding, and returns what undoes that. */
    Runnable attach(Binding binding);
  }

  /** An attempt as this class needs to know it. */
  public interface Bindable extends Attempt {
    /** Whether its handler has ended. */
    boolean hasEnded();
  }

  /** One attempt, or none, from {@link #bind} until it is closed on the same thread. */
  public static final class Binding implements AutoCloseable {
    private final @Nullable Bindable attempt;
    private final @Nullable Binding beforeOnThread = ON_THREAD.get();
    private final @Nullable Binding enclosing = current();
    private Runnable detach = () -> {};

    private Binding(@Nullable Bindable attempt) {
      this.attempt = attempt;
    }

    private boolean isWithin(Attempt other) {
      return other.equals(attempt) || (enclosing != null && enclosing.isWithin(other));
    }

    @Override
    public void close() {
      detach.run();
      ON_THREAD.set(beforeOnThread);
    }
  }

  private static final ThreadLocal<@Nullable Binding> ON_THREAD = new ThreadLocal<>();
  private static volatile @Nullable Carrier carrier;

  private CurrentAttempt() {}

  public static void carryIn(Carrier context) {
    carrier = context;
  }

  public static @Nullable Attempt get() {
    Binding binding = current();
    return binding == null ? null : binding.attempt;
  }

  /**
   * The thread's binding comes first, since code in a step or a block may attach a context that it
   * made earlier. The exception is another running call's work, which a future can resume here.
   */
  private static @Nullable Binding current() {
    Binding onThread = ON_THREAD.get();
    Carrier context = carrier;
    Binding carried = context == null ? null : context.get();
    if (onThread == null || carried == null) {
      return onThread == null ? carried : onThread;
    }
    Bindable other = carried.attempt;
    return other != null && !onThread.isWithin(other) && !other.hasEnded() ? carried : onThread;
  }

  /** Whether the ledger itself has bound this attempt here, and so will see the work return. */
  public static boolean isBoundToThread(Attempt attempt) {
    Binding binding = ON_THREAD.get();
    return binding != null && attempt.equals(binding.attempt);
  }

  public static Binding bind(@Nullable Bindable attempt) {
    Binding binding = new Binding(attempt);
    ON_THREAD.set(binding);
    Carrier context = carrier;
    if (context != null) {
      binding.detach = context.attach(binding);
    }
    return binding;
  }
}
