package dev.opledger.it.support;

import static org.assertj.core.api.Assertions.assertThat;

import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.regex.Pattern;

/** The code blocks of the README and the docs. Pages are named from the project's root. */
public final class Manual {
  public static final Path ROOT = Path.of("..");

  private Manual() {}

  public static List<String> blocks(String page, String language) {
    return Pattern.compile("(?s)```" + language + "\n(.*?)```")
        .matcher(Unchecked.get(() -> Files.readString(ROOT.resolve(page))))
        .results()
        .map(block -> block.group(1))
        .toList();
  }

  /** Returns the one block that holds the marker. */
  public static String block(String page, String language, String marker) {
    List<String> matching =
        blocks(page, language).stream().filter(block -> block.contains(marker)).toList();
    assertThat(matching).as("%s blocks of %s with %s", language, page, marker).hasSize(1);
    return matching.get(0);
  }
}
