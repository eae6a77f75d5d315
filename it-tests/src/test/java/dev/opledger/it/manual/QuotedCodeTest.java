package dev.opledger.it.manual;

import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.fixtures.Manual;
import dev.opledger.fixtures.Unchecked;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

/** The manual may only quote code that is compiled and run. White space does not count. */
class QuotedCodeTest {
  @Test
  void everyJavaBlockIsQuotedFromTheExamplesOrTheAdoptionProject() throws IOException {
    List<Path> files = new ArrayList<>(filesUnder("it-tests/adoption/src"));
    files.addAll(filesUnder("it-tests/src/test/java/dev/opledger/it/manual"));
    files.addAll(filesUnder("it-http/src/test/java"));
    files.addAll(filesUnder("ledger-spring/src/test/java"));
    files.addAll(filesUnder("examples/spring-shop/src"));
    files.addAll(filesUnder("ledger-testkit/src/test/java"));
    List<String> sources = files.stream().map(QuotedCodeTest::squeezed).toList();
    List<String> blocks = new ArrayList<>(Manual.blocks("README.md", "java"));
    for (Path page : filesUnder("docs")) {
      if (page.toString().endsWith(".md")) {
        blocks.addAll(Manual.blocks("docs/" + page.getFileName(), "java"));
      }
    }

    assertThat(blocks).isNotEmpty();
    assertThat(blocks)
        .filteredOn(block -> sources.stream().noneMatch(code -> code.contains(squeezed(block))))
        .as("Java blocks that no compiled source holds")
        .isEmpty();
  }

  @Test
  void theCoordinatesAreThoseThatTheAdoptionProjectResolves() {
    assertThat(squeezed(Manual.ROOT.resolve("it-tests/adoption/pom.xml")))
        .contains(squeezed(Manual.block("docs/library.md", "xml", "ledger-jdbc")));
  }

  private static List<Path> filesUnder(String folder) throws IOException {
    try (Stream<Path> paths = Files.walk(Manual.ROOT.resolve(folder))) {
      return paths.filter(Files::isRegularFile).toList();
    }
  }

  private static String squeezed(Path file) {
    return squeezed(Unchecked.get(() -> Files.readString(file)));
  }

  private static String squeezed(String code) {
    return code.replaceAll("\\s", "");
  }
}
