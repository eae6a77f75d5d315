package dev.opledger.it.compat;

import dev.opledger.fixtures.ServerProcess;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.regex.MatchResult;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/** The commands, flags and defaults that an executable's {@code --help} pages show. */
final class CommandFacts {
  /** A flag's names, its value's label, and its description with the lines indented under it. */
  private static final Pattern FLAG =
      Pattern.compile("(?m)^[ *]{2,6}(?:(-\\w), )?(--[\\w-]+)(\\S*)(.*(?:\\R {9}.*)*)");

  private static final Pattern COMMAND = Pattern.compile("(?m)^  ([a-z][\\w-]*)");
  private static final Pattern DEFAULT = Pattern.compile("(?s)Default: (.*)");

  private CommandFacts() {}

  static List<String> of(Path jar) {
    return of(jar, List.of());
  }

  private static List<String> of(Path jar, List<String> words) {
    String command = ("opledger " + String.join(" ", words)).strip();
    String help = help(jar, words);
    List<String> facts = new ArrayList<>(List.of(command + ": is a command"));
    FLAG.matcher(help).results().forEach(flag -> facts.addAll(flagFacts(command, flag)));
    int list = help.indexOf("Commands:");
    if (list >= 0) {
      COMMAND
          .matcher(help.substring(list))
          .results()
          .forEach(name -> facts.addAll(of(jar, with(words, name.group(1)))));
    }
    return facts;
  }

  private static List<String> flagFacts(String command, MatchResult flag) {
    List<String> facts = new ArrayList<>();
    String label = flag.group(3);
    if (flag.group(1) != null) {
      facts.add("is also " + flag.group(1));
    }
    if (!label.startsWith("=")) {
      facts.add("needs no value");
    }
    if (!label.isEmpty()) {
      facts.add("takes a value");
    }
    if (label.contains(",")) {
      facts.add("takes a list");
    }
    if (label.contains("|")) {
      Pattern.compile("[\\w-]+")
          .matcher(label)
          .results()
          .forEach(choice -> facts.add("accepts " + choice.group()));
    }
    Matcher described = DEFAULT.matcher(flag.group(4));
    if (described.find()) {
      facts.add("defaults to " + withoutProse(described.group(1).strip()));
    }
    return facts.stream().map(fact -> command + " " + flag.group(2) + ": " + fact).toList();
  }

  /** A value must stay as it is, but a sentence such as "the JDK's" may be reworded. */
  private static String withoutProse(String text) {
    if (text.startsWith("none")) {
      return "none";
    }
    return text.contains(" ") ? "something described in words" : text;
  }

  private static String help(Path jar, List<String> words) {
    // Help shows a variable's value as the default, so those that ServerProcess sets are blanked.
    try (ServerProcess process =
        ServerProcess.builder(with(words, "--help").toArray(String[]::new))
            .jar(jar)
            .environment("OPLEDGER_LISTEN", "")
            .environment("OPLEDGER_ADMIN_LISTEN", "")
            .environment("OPLEDGER_DATA_DIR", "")
            .launch()) {
      int status = process.awaitExit();
      String usage = String.join(" ", words);
      if (status != 0 || !process.output().contains("Usage: opledger " + usage)) {
        throw new IllegalStateException(usage + " --help printed: " + process.output());
      }
      return process.output();
    }
  }

  private static List<String> with(List<String> words, String last) {
    return Stream.concat(words.stream(), Stream.of(last)).toList();
  }
}
