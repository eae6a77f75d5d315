package dev.opledger.it.compat;

import java.io.IOException;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Path;
import java.util.List;
import java.util.Set;
import java.util.TreeSet;

/** Runs two executables, and lists what the first did that the second does not. */
public final class SurfaceCheck {
  private SurfaceCheck() {}

  /** Prints the facts of one jar. */
  public static void main(String[] jar) throws IOException {
    observe(Path.of(jar[0])).forEach(System.out::println);
    System.exit(0);
  }

  private static Set<String> observe(Path jar) throws IOException {
    Set<String> facts = new TreeSet<>(CommandFacts.of(jar));
    facts.addAll(CallFacts.of(jar));
    return facts;
  }

  static List<String> breaks(Path release, Path newer) throws IOException, ClassNotFoundException {
    Set<String> promised = observe(release);
    requireEveryReason(release, promised);
    Set<String> found = observe(newer);
    List<String> lost = promised.stream().filter(fact -> !found.contains(fact)).toList();
    for (String fact : lost) {
      String subject = fact.substring(0, fact.indexOf(": ") + 2);
      found.stream()
          .filter(other -> other.startsWith(subject) && !promised.contains(other))
          .forEach(other -> System.out.println("surface: now " + other));
    }
    System.out.printf(
        "surface: %s of the release's %s facts hold%n",
        promised.size() - lost.size(), promised.size());
    return lost;
  }

  /** A reason that no call provokes would go unguarded. */
  private static void requireEveryReason(Path jar, Set<String> facts)
      throws IOException, ClassNotFoundException {
    try (URLClassLoader classes = new URLClassLoader(new URL[] {jar.toUri().toURL()}, null)) {
      for (Object reason : classes.loadClass("dev.opledger.Reason").getEnumConstants()) {
        if (facts.stream().noneMatch(fact -> fact.contains(", reason " + reason + ","))) {
          throw new IllegalStateException("no call in CallFacts got the reason " + reason);
        }
      }
    }
  }
}
