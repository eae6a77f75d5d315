package dev.opledger.server.callers;

import dev.opledger.grpc.CallerResolver;
import io.grpc.Metadata;
import io.grpc.ServerCall;
import java.util.Map;
import java.util.Optional;
import java.util.SortedMap;
import java.util.StringJoiner;
import java.util.TreeMap;

/**
 * Several kinds of caller together, as in {@code header:x-merchant=acme,jwt=ISSUER ann}: in the
 * order of the kinds' names, with any {@code %} or comma in a value percent-encoded. The name is
 * hashed and stored, so this form never changes. Thread-safe.
 */
public final class CallerList implements CallerResolver {
  private final SortedMap<String, CallerResolver> kinds;

  /** Takes each resolver by the name of its kind, in lower case. */
  public CallerList(Map<String, CallerResolver> kinds) {
    this.kinds = new TreeMap<>(kinds);
  }

  @Override
  public Optional<String> resolve(ServerCall<?, ?> call, Metadata headers) {
    StringJoiner name = new StringJoiner(",");
    for (Map.Entry<String, CallerResolver> kind : kinds.entrySet()) {
      String part = kind.getValue().resolve(call, headers).orElse("");
      if (part.isEmpty()) {
        return Optional.empty();
      }
      name.add(kind.getKey() + "=" + part.replace("%", "%25").replace(",", "%2C"));
    }
    return Optional.of(name.toString());
  }
}
