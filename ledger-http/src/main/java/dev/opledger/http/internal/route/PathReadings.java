package dev.opledger.http.internal.route;

import dev.opledger.http.internal.wire.Percent;
import dev.opledger.internal.model.Text;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;
import java.util.Locale;
import java.util.stream.Stream;

/**
 * What servers make of a path. Most ignore its letter case, empty segments, a last slash, {@code
 * ;parameters} or needless escapes, so every reading here does. They differ over an escaped slash
 * and over {@code ..}, so such a path has several readings.
 */
public final class PathReadings {
  private PathReadings() {}

  /** The segments of each reading, in lower case. A character stands for one byte. */
  public static List<List<String>> of(String path) {
    if (path.isEmpty()) {
      // The usual context path, which the filter reads for every request.
      return List.of(List.of());
    } else if (isPlain(path)) {
      return List.of(List.of(path.toLowerCase(Locale.ROOT).substring(1).split("/", -1)));
    }
    List<String> splitFirst =
        Stream.of(path.split("/", -1)).map(part -> decode(withoutParameters(part))).toList();
    List<String> decodedFirst =
        Stream.of(decode(path).split("[/\\\\]", -1)).map(PathReadings::withoutParameters).toList();
    return Stream.of(splitFirst, decodedFirst)
        .map(parts -> parts.stream().map(part -> part.trim().toLowerCase(Locale.ROOT)).toList())
        .flatMap(
            parts ->
                Stream.of(
                    resolved(withoutEmpty(parts)),
                    withoutEmpty(resolved(parts)),
                    withoutEmpty(parts)))
        .distinct()
        .toList();
  }

  /** Whether every server reads it as it stands. */
  private static boolean isPlain(String path) {
    return path.startsWith("/")
        && !path.endsWith("/")
        && !path.contains("//")
        && Text.consistsOf(path, each -> each > ' ' && each <= '~' && "%;.\\".indexOf(each) < 0);
  }

  static String decode(String text) {
    return Percent.decode(Percent.escapeNonAscii(text), any -> true);
  }

  private static String withoutParameters(String segment) {
    return segment.split(";", 2)[0];
  }

  private static List<String> withoutEmpty(List<String> segments) {
    return segments.stream().filter(segment -> !segment.isEmpty()).toList();
  }

  private static List<String> resolved(List<String> segments) {
    Deque<String> kept = new ArrayDeque<>();
    for (String segment : segments) {
      if (segment.equals("..")) {
        kept.pollLast();
      } else if (!segment.equals(".")) {
        kept.addLast(segment);
      }
    }
    return List.copyOf(kept);
  }
}
