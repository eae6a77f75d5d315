package dev.opledger.grpc.internal.call;

import dev.opledger.internal.concurrent.CurrentAttempt;
import dev.opledger.internal.concurrent.CurrentAttempt.Binding;
import io.grpc.Context;
import org.jspecify.annotations.Nullable;

/** Keeps the attempt in gRPC's {@code Context}, which coroutines and callbacks take with them. */
final class ContextCarrier implements CurrentAttempt.Carrier {
  private static final Context.Key<Binding> ATTEMPT = Context.key("opledger-attempt");

  @Override
  public @Nullable Binding get() {
    return ATTEMPT.get();
  }

  @Override
  public Runnable attach(Binding binding) {
    Context bound = Context.current().withValue(ATTEMPT, binding);
    Context before = bound.attach();
    return () -> bound.detach(before);
  }
}
