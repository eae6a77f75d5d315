package dev.opledger.server.proxy;

import static java.util.stream.Collectors.joining;

import java.util.Arrays;
import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Predicate;
import java.util.regex.Pattern;

/**
 * Methods as people name them: in any of a method's three spellings or as a whole service, in any
 * letter case. The last part of a pattern with {@code *} is held to the method's own name.
 * Immutable.
 */
public final class MethodPatterns {
  private static final Pattern FORM = Pattern.compile("/?[\\w.*-]+(/[\\w*-]+)?");

  private final Map<String, Predicate<String>> patterns = new LinkedHashMap<>();

  /**
   * Throws {@link IllegalArgumentException} for text that cannot name a method.
   *
   * @param exactCase whether letter case counts in a pattern with {@code *}
   */
  public MethodPatterns(List<String> typed, boolean exactCase) {
    for (String each : typed) {
      String text = each.strip();
      if (!FORM.matcher(text).matches()) {
        throw new IllegalArgumentException(
            "'" + each + "' is not a pattern such as pkg.Service/Method, pkg.Service/* or *");
      }
      String name = text.replaceFirst("^/", "");
      patterns.put(text, name.contains("*") ? wildcard(name, exactCase) : literal(name));
    }
  }

  boolean match(String method) {
    for (Predicate<String> pattern : patterns.values()) {
      if (pattern.test(method)) {
        return true;
      }
    }
    return false;
  }

  /** The patterns that match none of these methods, and so are probably mistyped. */
  List<String> missing(Collection<String> methods) {
    return patterns.entrySet().stream()
        .filter(entry -> methods.stream().noneMatch(entry.getValue()))
        .map(Map.Entry::getKey)
        .toList();
  }

  private static Predicate<String> literal(String name) {
    return method ->
        name.equalsIgnoreCase(method)
            || name.equalsIgnoreCase(method.replace('/', '.'))
            || name.equalsIgnoreCase(method.substring(0, method.indexOf('/')));
  }

  private static Predicate<String> wildcard(String name, boolean exactCase) {
    int end = name.contains("/") ? name.indexOf('/') : name.lastIndexOf('.');
    String service = end < 0 ? "*" : name.substring(0, end);
    // What comes before a final ".*" may be a package as well as a service.
    String separator = name.endsWith(".*") ? "[./]" : "/";
    return Pattern.compile(
            regex(service) + separator + regex(name.substring(end + 1)),
            exactCase ? 0 : Pattern.CASE_INSENSITIVE)
        .asMatchPredicate();
  }

  private static String regex(String glob) {
    return Arrays.stream(glob.split("\\*+", -1)).map(Pattern::quote).collect(joining(".*"));
  }
}
