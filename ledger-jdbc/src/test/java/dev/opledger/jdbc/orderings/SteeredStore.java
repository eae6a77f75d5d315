package dev.opledger.jdbc.orderings;

import dev.opledger.fixtures.Unchecked;
import dev.opledger.fixtures.Waiting;
import dev.opledger.internal.model.Claim;
import dev.opledger.internal.model.State;
import dev.opledger.internal.model.Transition;
import dev.opledger.internal.store.Store;
import dev.opledger.internal.store.TransactionResult;
import java.io.IOException;
import java.lang.reflect.InvocationHandler;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.lang.reflect.Proxy;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.function.Predicate;
import java.util.function.Supplier;

/** Passes every request to the real store, but lets a test hold, fail or reorder chosen ones. */
final class SteeredStore implements InvocationHandler {
  /** A request that the real store has not seen yet. */
  static final class Held {
    private final Predicate<Object> wanted;
    private final CompletableFuture<Supplier<CompletableFuture<?>>> request =
        new CompletableFuture<>();
    private final CompletableFuture<Object> result = new CompletableFuture<>();

    private Held(Predicate<Object> wanted) {
      this.wanted = wanted;
    }

    Held await() {
      Waiting.until(request::isDone);
      return this;
    }

    /** Has the real store run the request, and tells the engine nothing. */
    Object send() {
      return await().request.join().get().join();
    }

    /** Has the real store run the request, and gives the engine its result. */
    void pass() {
      result.complete(send());
    }

    /** Tells the engine that the connection broke. The request may be sent before or after. */
    void fail() {
      await().result.complete(new TransactionResult.CompletionUnknown<>(new IOException("cut")));
    }
  }

  private final Store real;
  private final Queue<Held> waiting = new ConcurrentLinkedQueue<>();

  SteeredStore(Store real) {
    this.real = real;
  }

  Store store() {
    return (Store)
        Proxy.newProxyInstance(getClass().getClassLoader(), new Class<?>[] {Store.class}, this);
  }

  Held holdClaim() {
    return hold(Claim.class::isInstance);
  }

  Held holdWriteOf(State state) {
    return hold(request -> request instanceof Transition write && write.to() == state);
  }

  Held hold(Predicate<Object> wanted) {
    Held held = new Held(wanted);
    waiting.add(held);
    return held;
  }

  @Override
  public Object invoke(Object proxy, Method method, Object[] arguments) throws Throwable {
    if (method.getReturnType() == CompletableFuture.class) {
      for (Held held : List.copyOf(waiting)) {
        if (held.wanted.test(arguments[0]) && waiting.remove(held)) {
          held.request.complete(
              () -> Unchecked.get(() -> (CompletableFuture<?>) method.invoke(real, arguments)));
          return held.result;
        }
      }
    }
    try {
      return method.invoke(real, arguments);
    } catch (InvocationTargetException e) {
      throw e.getCause();
    }
  }
}
