package dev.opledger.server.runtime;

import dev.opledger.grpc.OperationsService;
import dev.opledger.jdbc.PostgresLedger;
import dev.opledger.server.options.InstanceOptions;
import dev.opledger.server.startup.HostPort;
import dev.opledger.server.startup.Resources;
import dev.opledger.server.startup.StartupException;
import io.grpc.Channel;
import io.micrometer.core.instrument.MeterRegistry;
import java.util.Optional;
import java.util.Set;
import java.util.function.Function;

/**
 * What a command serves on {@code --listen}. An {@link Instance} provides everything around it, and
 * calls its first four methods once each, in this order, on one thread. Any of them may throw
 * {@link StartupException}.
 */
public interface Application {
  /** Opens what the handlers need. What goes into {@code resources} is closed after the ledger. */
  default void prepare(String jdbcUrl, PostgresLedger.Builder ledger, Resources resources) {}

  /** Makes the handlers, and returns what opens their port once all else is ready. */
  Function<Health, ServicePort> mount(InstanceOptions options, PostgresLedger ledger);

  /** Tells the admin port how to show and read the services' responses as JSON. */
  default void describeTo(OperationsService.Builder operations) {}

  /** Returns text to print once both ports are listening. */
  default String greeting(HostPort service, HostPort admin) {
    return "";
  }

  /** Whether what it needs besides the ledger is there. Asked often, from any thread. */
  default boolean isHealthy() {
    return true;
  }

  /** Adds metrics of its own. Called after {@link #mount}, and only if metrics are served. */
  default void addMetrics(MeterRegistry registry) {}

  /** Where to ask about the health of any other name. */
  default Optional<Channel> upstream() {
    return Optional.empty();
  }

  /** Services that it answers for without having mounted them. Asked often, from any thread. */
  default Set<String> forwardedServices() {
    return Set.of();
  }
}
