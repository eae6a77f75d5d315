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

  /** One attempt, or none, from {@link #bind} until it is closed on the same thread. */
  public static final class Binding implements AutoCloseable {
    private final @Nullable Attempt attempt;
    private final @Nullable Binding outer = ON_THREAD.get();
    private Runnable detach = () -> {};

    private Binding(@Nullable Attempt attempt) {
      this.attempt = attempt;
    }

    @Override
    public void close() {
      detach.run();
      ON_THREAD.set(outer);
    }
  }

  private static final ThreadLocal<@Nullable Binding> ON_THREAD = new ThreadLocal<>();
  private static volatile @Nullable Carrier carrier;

  private CurrentAttempt() {}

  public static void carryIn(Carrier context) {
    carrier = context;
  }

  /** The context comes first: every binding is put there too, so what it holds is the newest. */
  public static @Nullable Attempt get() {
    Carrier context = carrier;
    Binding carried = context == null ? null : context.get();
    Binding newest = carried == null ? ON_THREAD.get() : carried;
    return newest == null ? null : newest.attempt;
  }

  /** Whether the ledger itself has bound this attempt here, and so will see the work return. */
  public static boolean isBoundToThread(Attempt attempt) {
    Binding binding = ON_THREAD.get();
    return binding != null && attempt.equals(binding.attempt);
  }

  public static Binding bind(@Nullable Attempt attempt) {
    Binding binding = new Binding(attempt);
    ON_THREAD.set(binding);
    Carrier context = carrier;
    if (context != null) {
      binding.detach = context.attach(binding);
    }
    return binding;
  }
}
