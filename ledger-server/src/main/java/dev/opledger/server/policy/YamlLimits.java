package dev.opledger.server.policy;

import java.util.ArrayDeque;
import java.util.Deque;
import java.util.HashMap;
import java.util.Map;
import java.util.Optional;
import org.snakeyaml.engine.v2.common.Anchor;
import org.snakeyaml.engine.v2.events.AliasEvent;
import org.snakeyaml.engine.v2.events.CollectionEndEvent;
import org.snakeyaml.engine.v2.events.CollectionStartEvent;
import org.snakeyaml.engine.v2.events.Event;
import org.snakeyaml.engine.v2.events.ScalarEvent;

/**
 * Refuses YAML that would exhaust the stack or the heap. The library builds its tree by recursion,
 * with no limit on depth, but its events come from a loop.
 */
final class YamlLimits {
  /** A policy needs four levels. */
  private static final int MAX_DEPTH = 16;

  /** In characters, with each alias counted as what it stands for. */
  private static final long MAX_SIZE = 3_000_000;

  private record Open(Optional<Anchor> anchor, long sizeBefore) {}

  private YamlLimits() {}

  /** Throws {@link Mistake}. */
  static void check(Iterable<Event> events) {
    Deque<Open> open = new ArrayDeque<>();
    Map<Anchor, Long> sizes = new HashMap<>();
    long size = 0;
    for (Event event : events) {
      if (event instanceof CollectionStartEvent start) {
        open.push(new Open(start.getAnchor(), size++));
        // Until it ends, an alias of it is inside it, and so has no end.
        start.getAnchor().ifPresent(anchor -> sizes.put(anchor, MAX_SIZE));
      } else if (event instanceof CollectionEndEvent) {
        Open ended = open.pop();
        long own = size - ended.sizeBefore();
        ended.anchor().ifPresent(anchor -> sizes.put(anchor, own));
      } else if (event instanceof ScalarEvent scalar) {
        long own = 1L + scalar.getValue().length();
        scalar.getAnchor().ifPresent(anchor -> sizes.put(anchor, own));
        size += own;
      } else if (event instanceof AliasEvent alias) {
        size += sizes.getOrDefault(alias.getAlias(), 0L);
      }
      if (open.size() > MAX_DEPTH) {
        throw mistake(event, "this is nested more than " + MAX_DEPTH + " deep");
      }
      if (size > MAX_SIZE) {
        throw mistake(
            event, "with its aliases written out, the file is over " + MAX_SIZE + " characters");
      }
    }
  }

  private static Mistake mistake(Event at, String problem) {
    return new Mistake(at.getStartMark().orElseThrow().getLine() + 1, problem);
  }
}
