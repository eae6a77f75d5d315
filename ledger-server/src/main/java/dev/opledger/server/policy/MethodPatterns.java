package dev.opledger.server.policy;

import static java.util.stream.Collectors.joining;

import java.util.Arrays;
import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.function.Predicate;
import java.util.regex.Pattern;

/**
 * Methods as people name them: in any of a method's three spellings or as a whole service, in any
 * letter case. The last part of a pattern with {@code *} is held to the method's own name.
 * Immutable.
 */
public final class MethodPatterns implements Patterns {
  private static final Pattern FORM = Pattern.compile("/?[\\w.*-]+(/[\\w*-]+)?");
  private static final Pattern EMPTY_PART = Pattern.compile("(^|[./])\\.|\\.(/|$)");

  /** Stands for a {@code *} in a sample of a pattern. Only another {@code *} matches it. */
  private static final String ANYTHING = "#";

  /** How letter case counts in a pattern with {@code *}. */
  private enum Letters {
    EXACT(0, ".*"),
    ANY(Pattern.CASE_INSENSITIVE, ".*"),
    /** Any case, but a star does not end inside a word: {@code *get*} leaves out SetBudget. */
    ANY_AT_WORDS(Pattern.CASE_INSENSITIVE, ".*(?-i:(?<![A-Za-z])|(?![a-z]))");

    final int flags;
    final String star;

    Letters(int flags, String star) {
      this.flags = flags;
      this.star = star;
    }
  }

  private final Map<String, Predicate<String>> patterns = new LinkedHashMap<>();

  /**
   * Throws {@link IllegalArgumentException} for text that cannot name a method.
   *
   * @param exactCase whether letter case counts in a pattern with {@code *}
   */
  public MethodPatterns(List<String> typed, boolean exactCase) {
    this(typed, exactCase ? Letters.EXACT : Letters.ANY);
  }

  private MethodPatterns(List<String> typed, Letters letters) {
    for (String each : typed) {
      String text = each.strip();
      if (!FORM.matcher(text).matches()) {
        throw malformed(each);
      }
      String name = bare(text);
      patterns.put(text, name.contains("*") ? wildcard(name, letters) : literal(name));
    }
  }

  /** The patterns of a rule. One that takes protection away is read narrowly. */
  static MethodPatterns ofRule(List<String> typed, boolean skips) {
    return new MethodPatterns(typed, skips ? Letters.ANY_AT_WORDS : Letters.ANY);
  }

  /** Returns the text, or throws {@link IllegalArgumentException} if no method can match it. */
  static String wellFormed(String text) {
    if (!FORM.matcher(text).matches() || EMPTY_PART.matcher(text).find()) {
      throw malformed(text);
    }
    return text;
  }

  @Override
  public boolean match(String method) {
    for (Predicate<String> pattern : patterns.values()) {
      if (pattern.test(method)) {
        return true;
      }
    }
    return false;
  }

  @Override
  public boolean nameServiceOf(String method) {
    String service = method.substring(0, method.indexOf('/'));
    return patterns.entrySet().stream()
        .filter(entry -> entry.getValue().test(method))
        .map(entry -> bare(entry.getKey()))
        .anyMatch(name -> !name.contains("*") || serviceOf(name).equalsIgnoreCase(service));
  }

  @Override
  public List<String> typed() {
    return List.copyOf(patterns.keySet());
  }

  @Override
  public List<String> missing(Collection<String> methods) {
    return patterns.entrySet().stream()
        .filter(entry -> methods.stream().noneMatch(entry.getValue()))
        .map(Map.Entry::getKey)
        .toList();
  }

  /**
   * Text with no slash has two readings: {@code a.B.C} is a method or a service, and {@code a.B.*}
   * a service or a package. The narrow one holds where one of these patterns spells out {@code a.B}
   * as a service.
   */
  @Override
  public boolean cover(String other) {
    String name = bare(other).toLowerCase(Locale.ROOT);
    String narrow = (serviceOf(name) + "/" + methodOf(name)).replace("*", ANYTHING);
    boolean twoReadings = !name.contains("/") && (!name.contains("*") || name.endsWith(".*"));
    if (!twoReadings) {
      return match(narrow);
    }
    return match(name.replace("*", ANYTHING) + "/" + ANYTHING)
        || patterns.entrySet().stream()
            .filter(entry -> !serviceOf(bare(entry.getKey())).contains("*"))
            .anyMatch(entry -> entry.getValue().test(narrow));
  }

  private static IllegalArgumentException malformed(String text) {
    return new IllegalArgumentException(
        "'" + text + "' is not a pattern such as pkg.Service/Method, pkg.Service/* or *");
  }

  private static String bare(String text) {
    return text.replaceFirst("^/", "");
  }

  private static Predicate<String> literal(String name) {
    return method ->
        name.equalsIgnoreCase(method)
            || name.equalsIgnoreCase(method.replace('/', '.'))
            || name.equalsIgnoreCase(method.substring(0, method.indexOf('/')));
  }

  private static Predicate<String> wildcard(String name, Letters letters) {
    // What comes before a final ".*" may be a package as well as a service.
    String separator = name.endsWith(".*") ? "[./]" : "/";
    return Pattern.compile(
            regex(serviceOf(name), letters) + separator + regex(methodOf(name), letters),
            letters.flags)
        .asMatchPredicate();
  }

  private static String serviceOf(String name) {
    int end = endOfService(name);
    return end < 0 ? "*" : name.substring(0, end);
  }

  private static String methodOf(String name) {
    return name.substring(endOfService(name) + 1);
  }

  private static int endOfService(String name) {
    return name.contains("/") ? name.indexOf('/') : name.lastIndexOf('.');
  }

  private static String regex(String glob, Letters letters) {
    return Arrays.stream(glob.split("\\*+", -1)).map(Pattern::quote).collect(joining(letters.star));
  }
}
