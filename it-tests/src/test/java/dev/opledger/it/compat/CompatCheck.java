package dev.opledger.it.compat;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.Set;
import java.util.TreeSet;
import java.util.regex.Pattern;

/**
 * Holds the breaks since a release against those that the changelog's newest section lists. Exits
 * with 1 if they differ, and with 2 if it cannot compare.
 *
 * <p>Its arguments are the release's built tree, the newer built tree, and a file with one break of
 * the protos on each line.
 */
public final class CompatCheck {
  private static final String EXECUTABLE = "ledger-server/target/opledger.jar";
  private static final Pattern LISTED = Pattern.compile("<!-- compat: (.+?) -->");

  private CompatCheck() {}

  public static void main(String[] arguments) {
    int status = 2;
    try {
      Path release = Path.of(arguments[0]);
      Path newer = Path.of(arguments[1]);
      Set<String> breaks = new TreeSet<>(Files.readAllLines(Path.of(arguments[2])));
      breaks.addAll(ApiCheck.breaks(release, newer));
      breaks.addAll(SurfaceCheck.breaks(release.resolve(EXECUTABLE), newer.resolve(EXECUTABLE)));
      List<String> faults = faults(breaks, Files.readString(newer.resolve("CHANGELOG.md")));
      faults.forEach(fault -> System.out.println("compat: " + fault));
      System.out.printf("compat: %s breaks, %s faults%n", breaks.size(), faults.size());
      status = faults.isEmpty() ? 0 : 1;
    } catch (IOException | ClassNotFoundException | RuntimeException e) {
      System.err.println("compat: cannot compare: " + e);
    }
    System.exit(status);
  }

  /** A line that lists no real break is a fault too, since it would excuse a later one. */
  static List<String> faults(Collection<String> breaks, String changelog) {
    String newest = changelog.split("(?m)^## ", 3)[1];
    List<String> listed = LISTED.matcher(newest).results().map(line -> line.group(1)).toList();
    List<String> faults = new ArrayList<>();
    breaks.stream()
        .filter(found -> !listed.contains(found))
        .forEach(found -> faults.add("a break that CHANGELOG.md does not list: " + found));
    listed.stream()
        .filter(line -> !breaks.contains(line))
        .forEach(line -> faults.add("CHANGELOG.md lists what is no break: " + line));
    return faults;
  }
}
