package dev.opledger.server.policy;

import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;
import org.snakeyaml.engine.v2.nodes.MappingNode;
import org.snakeyaml.engine.v2.nodes.Node;
import org.snakeyaml.engine.v2.nodes.NodeTuple;
import org.snakeyaml.engine.v2.nodes.ScalarNode;
import org.snakeyaml.engine.v2.nodes.SequenceNode;

/**
 * A YAML mapping with known keys. Values are read from their text, not by YAML's guess at their
 * type. Every method throws a {@link Mistake} for what it cannot use, a parser's {@link
 * IllegalArgumentException} included.
 */
final class Mapping {
  /** Regular expressions recurse for each part of a pattern or a field's path. */
  private static final int MAX_VALUE_LENGTH = 1000;

  private final Map<String, Node> values = new HashMap<>();
  private final Map<String, Integer> lines = new LinkedHashMap<>();

  Mapping(Node node, List<String> keys) {
    if (!(node instanceof MappingNode mapping)) {
      throw new Mistake(node, "expected '" + keys.get(0) + ":' here, and a space after the colon");
    }
    for (NodeTuple entry : mapping.getValue()) {
      Node name = entry.getKeyNode();
      String typed = name instanceof ScalarNode scalar ? scalar.getValue() : "";
      String key = typed.toLowerCase(Locale.ROOT);
      if (!keys.contains(key)) {
        throw new Mistake(
            name, "unknown key '" + typed + "'; known here: " + String.join(", ", keys));
      }
      Integer first = lines.putIfAbsent(key, Mistake.lineOf(name));
      if (first != null) {
        throw new Mistake(name, key + " is already given at line " + first);
      }
      values.put(key, entry.getValueNode());
    }
  }

  /** The line of each key that it has, in their order. */
  Map<String, Integer> lines() {
    return Collections.unmodifiableMap(lines);
  }

  @Nullable Node node(String key) {
    return values.get(key);
  }

  <T> Optional<T> one(String key, Function<String, T> parser) {
    return Optional.ofNullable(values.get(key))
        .map(node -> parse(key, node, textOf(key, node), parser));
  }

  /** Takes a list, or as a flag does, one text with commas. */
  <T> Optional<List<T>> many(String key, Function<String, T> parser) {
    Node node = values.get(key);
    if (node == null) {
      return Optional.empty();
    }
    List<T> parsed = new ArrayList<>();
    for (Node item : node instanceof SequenceNode list ? list.getValue() : List.of(node)) {
      for (String text : textOf(key, item).split(",", -1)) {
        parsed.add(parse(key, item, text.strip(), parser));
      }
    }
    return Optional.of(List.copyOf(parsed));
  }

  private static String textOf(String key, Node node) {
    if (!(node instanceof ScalarNode scalar)) {
      throw new Mistake(node, key + " needs a plain value here, not a list or more keys");
    }
    if (scalar.getValue().isBlank()) {
      throw new Mistake(node, key + " has no value");
    }
    return scalar.getValue().strip();
  }

  private static <T> T parse(String key, Node node, String text, Function<String, T> parser) {
    if (text.length() > MAX_VALUE_LENGTH) {
      throw new Mistake(node, key + " has a value of over " + MAX_VALUE_LENGTH + " characters");
    }
    try {
      return parser.apply(text);
    } catch (IllegalArgumentException e) {
      throw new Mistake(node, key + ": " + e.getMessage());
    }
  }
}
