package dev.opledger.internal.model;

import java.util.Collections;
import java.util.HashMap;
import java.util.Map;
import java.util.Set;
import java.util.SortedMap;
import java.util.StringJoiner;
import java.util.TreeMap;
import java.util.regex.Pattern;
import java.util.stream.Collectors;

/**
 * What the application shows operators of a request, such as a customer and an amount. The values
 * are users' data, so {@link #toString} leaves them out.
 */
public record Labels(SortedMap<String, String> values) {
  public static final Labels NONE = new Labels(Collections.emptySortedMap());

  private static final int MAX_LABELS = 8;
  private static final int MAX_VALUE_LENGTH = 256;
  private static final Pattern NAME = Pattern.compile("[A-Za-z0-9_.-]{1,128}");

  /**
   * Makes each value one short line.
   *
   * @throws IllegalArgumentException as {@link #checkNames} does
   */
  public static Labels of(Map<String, String> given) {
    if (given.isEmpty()) {
      return NONE;
    }
    checkNames(given.keySet());
    return ofChecked(given);
  }

  /** The same for names that have passed {@link #checkNames}. */
  public static Labels ofChecked(Map<String, String> given) {
    SortedMap<String, String> values = new TreeMap<>();
    given.forEach((name, value) -> values.put(name, Text.clean(value, MAX_VALUE_LENGTH)));
    return new Labels(Collections.unmodifiableSortedMap(values));
  }

  /** Throws {@link IllegalArgumentException} for too many names, or one that is malformed. */
  public static void checkNames(Set<String> names) {
    if (names.size() > MAX_LABELS) {
      throw new IllegalArgumentException("an operation has at most " + MAX_LABELS + " labels");
    }
    if (!names.stream().allMatch(NAME.asMatchPredicate())) {
      throw new IllegalArgumentException(
          "a label's name is 1 to 128 letters, digits, dots, _ or -");
    }
  }

  /** Adds a label, in place of one with the same name. */
  public Labels with(String name, String value) {
    Map<String, String> all = new HashMap<>(values);
    all.put(name, value);
    return of(all);
  }

  /** The stored form: a line of {@code name=value} for each, in the order of their names. */
  public String encode() {
    StringJoiner lines = new StringJoiner("\n");
    values.forEach((name, value) -> lines.add(name + '=' + value));
    return lines.toString();
  }

  /** Reads the stored form. */
  public static Labels decode(String stored) {
    return of(
        stored
            .lines()
            .map(line -> line.split("=", 2))
            .collect(Collectors.toMap(pair -> pair[0], pair -> pair[1])));
  }

  @Override
  public String toString() {
    return "labels " + values.keySet();
  }
}
