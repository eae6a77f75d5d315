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
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** The manual may only quote code that is compiled and run. White space does not count. */
class QuotedCodeTest {
  @Test
  void everyJavaBlockIsQuotedFromCodeThatIsTested() throws IOException {
    List<Path> files = new ArrayList<>(filesUnder("examples/library-shop/src"));
    files.addAll(filesUnder("it-tests/src/test/java/dev/opledger/it/manual"));
    files.addAll(filesUnder("it-http/src/test/java"));
    files.addAll(filesUnder("ledger-spring/src/test/java"));
    files.addAll(filesUnder("examples/spring-shop/src"));
    files.addAll(filesUnder("ledger-testkit/src/test/java"));
    List<String> sources = files.stream().map(QuotedCodeTest::squeezed).toList();
    List<String> blocks = new ArrayList<>(Manual.blocks("README.md", "java"));
    for (Path page : filesUnder("docs")) {
      if (page.toString().endsWith(".md")) {
        blocks.addAll(Manual.blocks(Manual.ROOT.relativize(page).toString(), "java"));
      }
    }

    assertThat(blocks).isNotEmpty();
    assertThat(blocks)
        .filteredOn(block -> sources.stream().noneMatch(code -> code.contains(squeezed(block))))
        .as("Java blocks that no compiled source holds")
        .isEmpty();
  }

  @Test
  void theCoordinatesAreThoseThatTheLibrarysExampleResolves() {
    assertThat(squeezed(Manual.ROOT.resolve("examples/library-shop/pom.xml")))
        .contains(squeezed(Manual.block("docs/library.md", "xml", "ledger-jdbc")));
  }

  @ParameterizedTest
  @CsvSource({"docs/proxy.md, node-shop, grpcurl", "docs/spring.md, spring-shop, curl -si"})
  void aGuideCallsAnExampleAsItsReadmeDoes(String guide, String example, String marker) {
    assertThat(Manual.block(guide, "sh", marker))
        .isEqualTo(Manual.block("examples/" + example + "/README.md", "sh", marker));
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
