package dev.opledger.server.callers;

import dev.opledger.internal.caller.CallerKind;
import dev.opledger.internal.caller.Credentials;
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
public final class CallerList implements CallerKind {
  private final SortedMap<String, CallerKind> kinds;

  /** Takes each resolver by the name of its kind, in lower case. */
  public CallerList(Map<String, CallerKind> kinds) {
    this.kinds = new TreeMap<>(kinds);
  }

  @Override
  public Optional<String> nameOf(Credentials call) {
    StringJoiner name = new StringJoiner(",");
    for (Map.Entry<String, CallerKind> kind : kinds.entrySet()) {
      String part = kind.getValue().nameOf(call).orElse("");
      if (part.isEmpty()) {
        return Optional.empty();
      }
      name.add(kind.getKey() + "=" + part.replace("%", "%25").replace(",", "%2C"));
    }
    return Optional.of(name.toString());
  }
}
