package dev.opledger.server.policy;

import dev.opledger.Effect;
import dev.opledger.server.options.Quantities;
import dev.opledger.server.startup.ReloadedFile;
import dev.opledger.server.startup.StartupException;
import java.io.ByteArrayInputStream;
import java.nio.charset.CharacterCodingException;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Set;
import java.util.TreeSet;
import org.snakeyaml.engine.v2.api.LoadSettings;
import org.snakeyaml.engine.v2.api.lowlevel.Compose;
import org.snakeyaml.engine.v2.api.lowlevel.Parse;
import org.snakeyaml.engine.v2.exceptions.Mark;
import org.snakeyaml.engine.v2.exceptions.MarkedYamlEngineException;
import org.snakeyaml.engine.v2.exceptions.YamlEngineException;
import org.snakeyaml.engine.v2.nodes.Node;
import org.snakeyaml.engine.v2.nodes.SequenceNode;
import picocli.CommandLine.TypeConversionException;

/** Reads the rules of {@code --policy}, and refuses what cannot have been meant. */
final class PolicyFile {
  private static final List<String> KEYS =
      List.of(
          "match",
          "effect",
          "require-key",
          "key-field",
          "ignore-fields",
          "label-fields",
          "not-applied-codes",
          "timeout",
          "retention",
          "store-response",
          "reconcile",
          "skip");

  private final Protocol protocol;

  PolicyFile(Protocol protocol) {
    this.protocol = protocol;
  }

  /** Throws {@link StartupException}. */
  List<Rule> read(Path file) {
    return parse(file, new ReloadedFile.Source("--policy", file).read());
  }

  /** Throws {@link StartupException}. */
  List<Rule> parse(Path file, byte[] contents) {
    try {
      return rules(compose(contents));
    } catch (Mistake e) {
      throw new StartupException(place(file.toString(), e.line) + ": " + e.getMessage());
    } catch (YamlEngineException e) {
      if (e.getCause() instanceof CharacterCodingException) {
        throw new StartupException("--policy " + file + " is not UTF-8 text; save it as UTF-8");
      }
      throw new StartupException("Cannot read --policy", e);
    }
  }

  static String place(String file, int line) {
    return "--policy " + file + ", line " + line;
  }

  private static Node compose(byte[] contents) {
    LoadSettings settings = LoadSettings.builder().build();
    try {
      YamlLimits.check(new Parse(settings).parseInputStream(new ByteArrayInputStream(contents)));
      return new Compose(settings)
          .composeInputStream(new ByteArrayInputStream(contents))
          .orElseThrow(() -> new Mistake(1, "the file is empty; for no rules write 'methods: []'"));
    } catch (MarkedYamlEngineException e) {
      Mark at = e.getProblemMark().orElseThrow(() -> e);
      String context =
          e.getContextMark()
              .map(start -> " (" + e.getContext() + " from line " + (start.getLine() + 1) + ")")
              .orElse("");
      String hint =
          e.toString().contains("alias") ? "; put a pattern that starts with * in quotes" : "";
      String problem = e.getProblem().replaceAll("\\s+", " ");
      throw new Mistake(at.getLine() + 1, "not valid YAML: " + problem + context + hint);
    }
  }

  private List<Rule> rules(Node root) {
    Node methods = new Mapping(root, List.of("methods")).node("methods");
    if (!(methods instanceof SequenceNode entries)) {
      throw new Mistake(
          methods == null ? root : methods,
          "methods needs a list of rules, each starting with '- match:', or [] for none");
    }
    List<Rule> rules = new ArrayList<>();
    for (Node entry : entries.getValue()) {
      Rule rule = rule(entry);
      requireNoContradiction(rule);
      requireFewLabels(rule);
      requireReachable(rule, rules);
      rules.add(rule);
    }
    return List.copyOf(rules);
  }

  private Rule rule(Node entry) {
    Mapping keys = new Mapping(entry, KEYS);
    Boolean skip = keys.one("skip", PolicyFile::truth).orElse(null);
    boolean skips = Boolean.TRUE.equals(skip);
    List<String> patterns =
        keys.many("match", text -> protocol.ofRule(List.of(text), skips).typed().get(0))
            .orElse(List.of());
    if (patterns.isEmpty()) {
      throw new Mistake(
          entry, "a rule needs match, with a pattern such as " + protocol.samplePattern);
    }
    return new Rule(
        keys.lines(),
        protocol.ofRule(patterns, skips),
        skip,
        keys.one("effect", PolicyFile::effect).orElse(Effect.EXTERNAL),
        keys.one("require-key", PolicyFile::truth).orElse(null),
        keys.one("key-field", protocol::fieldPath).orElse(""),
        keys.many("ignore-fields", protocol::fieldPath).orElse(List.of()),
        keys.many("label-fields", protocol::fieldPath).orElse(List.of()),
        keys.many("not-applied-codes", protocol::code).map(Set::copyOf).orElse(null),
        keys.one("timeout", text -> duration(text, "7d")).orElse(null),
        keys.one("retention", text -> duration(text, "36500d")).orElse(null),
        keys.one("store-response", PolicyFile::truth).orElse(true),
        keys.one("reconcile", PolicyFile::truth).orElse(false));
  }

  private static void requireNoContradiction(Rule rule) {
    if (rule.effect() == Effect.TRANSACTIONAL && Boolean.FALSE.equals(rule.requireKey())) {
      throw new Mistake(
          rule.lineOf("require-key"),
          "require-key: false contradicts effect: transactional, which needs a key");
    }
    if (Boolean.TRUE.equals(rule.skip())) {
      for (String key : rule.lines().keySet()) {
        boolean agrees =
            switch (key) {
              case "match", "skip" -> true;
              case "require-key" -> Boolean.FALSE.equals(rule.requireKey());
              case "reconcile" -> !rule.reconcile();
              default -> false;
            };
        if (!agrees) {
          throw new Mistake(
              rule.lineOf(key),
              key
                  + " contradicts skip: true at line "
                  + rule.lineOf("skip")
                  + ", since the ledger never sees a skipped call");
        }
      }
    }
  }

  private void requireFewLabels(Rule rule) {
    try {
      protocol.checkLabels(Set.copyOf(rule.labelFields()));
    } catch (IllegalArgumentException e) {
      throw new Mistake(rule.lineOf("label-fields"), "label-fields: " + e.getMessage());
    }
  }

  private static void requireReachable(Rule rule, List<Rule> earlier) {
    Set<Integer> lines = new TreeSet<>();
    for (String pattern : rule.match().typed()) {
      Rule cover =
          earlier.stream().filter(it -> it.match().cover(pattern)).findFirst().orElse(null);
      if (cover == null) {
        return;
      }
      lines.add(cover.lineOf("match"));
    }
    throw new Mistake(
        rule.lineOf("match"),
        "this rule can never match, because only the first rule that matches applies and its"
            + " methods are taken at line "
            + String.join(" and ", lines.stream().map(String::valueOf).toList())
            + "; move it up, or merge the rules");
  }

  private static boolean truth(String text) {
    return switch (text.toLowerCase(Locale.ROOT)) {
      case "true", "yes", "on" -> true;
      case "false", "no", "off" -> false;
      default -> throw new IllegalArgumentException("'" + text + "' is not true or false");
    };
  }

  private static Effect effect(String text) {
    return switch (text.toLowerCase(Locale.ROOT)) {
      case "transactional" -> Effect.TRANSACTIONAL;
      case "external" -> Effect.EXTERNAL;
      default ->
          throw new IllegalArgumentException("'" + text + "' is not transactional or external");
    };
  }

  /** The bounds are those of the flag of the same name. */
  private static Duration duration(String text, String most) {
    Duration duration;
    try {
      duration = Quantities.duration(text);
    } catch (TypeConversionException e) {
      throw new IllegalArgumentException(e.getMessage(), e);
    }
    if (duration.compareTo(Quantities.duration("100ms")) < 0
        || duration.compareTo(Quantities.duration(most)) > 0) {
      throw new IllegalArgumentException("'" + text + "' is not between 100ms and " + most);
    }
    return duration;
  }
}
