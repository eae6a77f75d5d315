package dev.opledger.http.internal.route;

import static java.util.Objects.requireNonNullElse;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Locale;
import java.util.Set;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/**
 * Requests as people name them, in any letter case: {@code POST /orders/*}, a path alone for every
 * verb, or {@code *}. A star or a placeholder such as <code>{id}</code> stands for text within one
 * segment, but a last {@code /*} for everything below. Immutable.
 */
public final class RoutePattern {
  private static final Set<String> SAFE_VERBS = Set.of("GET", "HEAD", "OPTIONS");
  private static final Pattern FORM = Pattern.compile("(?:([A-Za-z-]+|\\*)\\s+)?(\\*|/[^\\s?#]*)");
  private static final Pattern PLACEHOLDER = Pattern.compile("\\{[^/{}]*}|<[^/<>]*>|(?<=/):\\w+");
  private static final String ANY = "*";

  private final String typed;
  private final String verb;
  private final List<String> segments;

  /** The fewest segments that may follow those, or -1 if none may. */
  private final int fewestBelow;

  /**
   * Throws {@link IllegalArgumentException} for text that names no request that takes a key.
   *
   * @param narrow whether {@code /orders/*} leaves out {@code /orders}, for a pattern that takes
   *     protection away
   */
  public RoutePattern(String text, boolean narrow) {
    this.typed = text.strip();
    Matcher form = FORM.matcher(typed);
    if (!form.matches()) {
      throw new IllegalArgumentException(
          "'" + text + "' is not a route such as POST /orders, POST /orders/* or *, with no query");
    }
    this.verb = requireNonNullElse(form.group(1), ANY).toUpperCase(Locale.ROOT);
    if (passesThrough(verb) && !narrow) {
      throw new IllegalArgumentException(
          "'" + text + "' matches nothing, since " + verb + " always passes through");
    }
    String path = form.group(2).equals(ANY) ? "/*" : form.group(2);
    String open = path.replaceFirst("/\\*+/?$", "");
    this.segments = PathReadings.of(PLACEHOLDER.matcher(open).replaceAll(ANY)).get(0);
    this.fewestBelow = open.equals(path) ? -1 : narrow && !segments.isEmpty() ? 1 : 0;
  }

  /** Whether requests with this verb go to their handler, key or not. */
  public static boolean passesThrough(String verb) {
    return SAFE_VERBS.contains(verb);
  }

  /** {@code path} is one of {@link PathReadings}. */
  public boolean matches(String requestVerb, List<String> path) {
    int below = path.size() - segments.size();
    boolean matches =
        (verb.equals(ANY) || verb.equalsIgnoreCase(requestVerb))
            && (fewestBelow < 0 ? below == 0 : below >= fewestBelow);
    for (int i = 0; matches && i < segments.size(); i++) {
      matches = fits(segments.get(i), path.get(i));
    }
    return matches;
  }

  /** Whether this matches every request that the other can. A star there fits only a star here. */
  public boolean covers(RoutePattern other) {
    List<String> shortest = new ArrayList<>(other.segments);
    shortest.addAll(Collections.nCopies(Math.max(0, other.fewestBelow), ANY));
    return (fewestBelow >= 0 || other.fewestBelow < 0) && matches(other.verb, shortest);
  }

  /** A regular expression with several stars could take very long over a client's path. */
  private static boolean fits(String glob, String segment) {
    if (!glob.contains(ANY)) {
      return glob.equals(segment);
    }
    String[] pieces = glob.split("\\*", -1);
    int at = segment.startsWith(pieces[0]) ? pieces[0].length() : -1;
    for (int i = 1; i < pieces.length - 1 && at >= 0; i++) {
      int found = segment.indexOf(pieces[i], at);
      at = found < 0 ? -1 : found + pieces[i].length();
    }
    return at >= 0 && segment.substring(at).endsWith(pieces[pieces.length - 1]);
  }

  @Override
  public boolean equals(@Nullable Object other) {
    return other instanceof RoutePattern pattern && covers(pattern) && pattern.covers(this);
  }

  @Override
  public int hashCode() {
    return verb.hashCode();
  }

  @Override
  public String toString() {
    return typed;
  }
}
