package dev.opledger.harness.bench;

import java.util.function.Consumer;

/** How a {@link Load} reaches its server. It never sends a call twice. Thread-safe. */
interface Transport extends AutoCloseable {
  /** Returns at once, and later calls one of the two, on a thread of its own. */
  <Q, R> void send(Call<Q, R> call, Consumer<R> answered, Consumer<String> failed);

  @Override
  void close();
}
