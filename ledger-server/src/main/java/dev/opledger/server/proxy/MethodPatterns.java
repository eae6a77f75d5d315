package dev.opledger.server.proxy;

import static java.util.stream.Collectors.joining;

import java.util.Arrays;
import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.regex.Pattern;

/**
 * Methods as people name them: in any of a method's three spellings or as a whole service, in any
 * letter case, with {@code *} for any run of characters. Immutable.
 */
public final class MethodPatterns {
  private static final Pattern FORM = Pattern.compile("/?[\\w.*-]+(/[\\w*-]+)?");

  private final Map<String, Pattern> patterns = new LinkedHashMap<>();

  /** Throws {@link IllegalArgumentException} for text that cannot name a method. */
  public MethodPatterns(List<String> typed) {
    for (String each : typed) {
      String text = each.strip();
      if (!FORM.matcher(text).matches()) {
        throw new IllegalArgumentException(
            "'" + each + "' is not a pattern such as pkg.Service/Method, pkg.Service/* or *");
      }
      String regex =
          Arrays.stream(text.replaceFirst("^/", "").split("\\*+", -1))
              .map(Pattern::quote)
              .collect(joining(".*"));
      patterns.put(text, Pattern.compile(regex, Pattern.CASE_INSENSITIVE));
    }
  }

  boolean match(String method) {
    for (Pattern pattern : patterns.values()) {
      if (matches(pattern, method)) {
        return true;
      }
    }
    return false;
  }

  /** The patterns that match none of these methods, and so are probably mistyped. */
  List<String> missing(Collection<String> methods) {
    return patterns.entrySet().stream()
        .filter(entry -> methods.stream().noneMatch(method -> matches(entry.getValue(), method)))
        .map(Map.Entry::getKey)
        .toList();
  }

  private static boolean matches(Pattern pattern, String method) {
    return pattern.matcher(method).matches()
        || pattern.matcher(method.replace('/', '.')).matches()
        || pattern.matcher(method).region(0, method.indexOf('/')).matches();
  }
}
