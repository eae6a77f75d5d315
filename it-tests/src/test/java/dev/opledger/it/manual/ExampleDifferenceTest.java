package dev.opledger.it.manual;

import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.fixtures.Manual;
import dev.opledger.fixtures.Unchecked;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

/** The example's README shows all that opledger changes in it. White space does not count. */
class ExampleDifferenceTest {
  private static final String EXAMPLE = "examples/spring-shop/";

  @Test
  void undoingTheReadmesDifferenceLeavesNoTraceOfTheLedger() throws IOException {
    String shop = squeezed(mainSources() + pomWithoutTestDependencies());
    List<String> changes = Manual.blocks(EXAMPLE + "README.md", "diff");

    assertThat(changes).hasSize(4);
    for (String change : changes) {
      assertThat(shop).contains(without('-', change));
      shop = shop.replace(without('-', change), without('+', change));
    }
    assertThat(shop).doesNotContain("opledger", "Idempotent", "Attempt", "RejectedException");
  }

  private static String mainSources() throws IOException {
    try (Stream<Path> files = Files.walk(Manual.ROOT.resolve(EXAMPLE + "src/main"))) {
      return files
          .filter(Files::isRegularFile)
          .map(file -> Unchecked.get(() -> Files.readString(file)))
          .collect(Collectors.joining("\n"))
          .replaceAll("(?m)^import .*", "");
    }
  }

  private static String pomWithoutTestDependencies() throws IOException {
    return Stream.of(
            Files.readString(Manual.ROOT.resolve(EXAMPLE + "pom.xml")).split("(?=<dependency>)"))
        .filter(part -> !part.contains("<scope>test</scope>"))
        .collect(Collectors.joining());
  }

  /** One side of a difference. */
  private static String without(char sign, String change) {
    return squeezed(
        change
            .lines()
            .filter(line -> line.charAt(0) != sign)
            .map(line -> line.substring(1))
            .collect(Collectors.joining()));
  }

  private static String squeezed(String code) {
    return code.replaceAll("\\s", "");
  }
}
