package dev.opledger.server;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.PrintWriter;
import java.io.StringWriter;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import picocli.CommandLine.Model.OptionSpec;

class HelpTest {
  @ParameterizedTest
  @ValueSource(strings = {"demo", "serve", "schema"})
  void helpGivesEveryFlagWithItsDefault(String command) {
    List<String> entries = List.of(output(command, "--help").split("(?m)^ {1,6}(?=-)", -1));

    for (OptionSpec flag : flags(command)) {
      assertThat(entries)
          .filteredOn(entry -> entry.split("[=\\s\\[]", 2)[0].equals(flag.longestName()))
          .singleElement()
          .asString()
          .contains("Default: ");
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {"demo", "serve"})
  void manualGivesEveryFlagWithItsDefault(String command) throws Exception {
    List<String> manual = Files.readAllLines(Path.of("../docs/reference/configuration.md"));

    for (OptionSpec flag : flags(command)) {
      assertThat(manual)
          .filteredOn(line -> line.startsWith("| `" + flag.longestName() + " "))
          .as(flag.longestName())
          .singleElement()
          .asString()
          .contains(flag.defaultValue() == null ? "|" : "| `" + flag.defaultValue() + "` |");
    }
  }

  @Test
  void versionAnswers() {
    assertThat(output("--version")).matches("opledger \\d+\\.\\d+\\.\\d+\\S*\\R");
  }

  private static List<OptionSpec> flags(String command) {
    return Main.commandLine().getSubcommands().get(command).getCommandSpec().options().stream()
        .filter(flag -> !flag.usageHelp() && !flag.versionHelp())
        .toList();
  }

  private static String output(String... arguments) {
    StringWriter output = new StringWriter();
    assertThat(Main.commandLine().setOut(new PrintWriter(output)).execute(arguments)).isZero();
    return output.toString();
  }
}
