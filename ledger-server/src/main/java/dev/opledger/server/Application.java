package dev.opledger.server;

import dev.opledger.grpc.OperationsService;
import dev.opledger.jdbc.PostgresLedger;
import io.grpc.ServerBuilder;

/**
 * What a command serves on {@code --listen}. An {@link Instance} provides everything around it, and
 * calls these methods once each, in this order, on one thread. Any of them may throw {@link
 * StartupException}.
 */
interface Application {
  /** Opens what the handlers need. What goes into {@code resources} is closed after the ledger. */
  default void prepare(String jdbcUrl, PostgresLedger.Builder ledger, Resources resources) {}

  /** Adds the services, their interceptor and reflection. The instance adds health. */
  void mount(ServerBuilder<?> server, PostgresLedger ledger);

  /** Tells the admin port how to show and read the services' responses as JSON. */
  default void describeTo(OperationsService.Builder operations) {}

  /** Returns text to print once both ports are listening. */
  default String greeting(HostPort service, HostPort admin) {
    return "";
  }
}
