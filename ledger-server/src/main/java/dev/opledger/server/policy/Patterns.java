package dev.opledger.server.policy;

import java.util.Collection;
import java.util.List;

/** The calls that a rule or a flag names. Those of one protocol match no call of the other. */
public interface Patterns {
  List<String> typed();

  /** Whether these match every call that another pattern can. */
  boolean cover(String other);

  /** {@code method} is spelled {@code pkg.Service/Method}. */
  default boolean match(String method) {
    return false;
  }

  /** {@code path} is one reading of an HTTP request's. */
  default boolean match(String verb, List<String> path) {
    return false;
  }

  /** Whether one of these matches the method and spells out its service, with no {@code *}. */
  default boolean nameServiceOf(String method) {
    return false;
  }

  /** The patterns that match none of these methods, and so are probably mistyped. */
  default List<String> missing(Collection<String> methods) {
    return List.of();
  }
}
