package dev.opledger.server.policy;

import static java.util.Objects.requireNonNullElse;

import dev.opledger.Effect;
import dev.opledger.server.startup.ReloadedFile;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Set;
import java.util.function.Consumer;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/**
 * How each method is treated. The first rule that matches applies, and the flags give what it
 * leaves out. Immutable, so a call that asks once sees one policy.
 */
public final class Policy {
  /** The flags that a rule can override. */
  public record Flags(
      Protocol protocol, Patterns requireKey, Patterns skip, Set<Integer> notAppliedCodes) {}

  private final Flags flags;
  private final @Nullable Path file;
  private final List<Rule> rules;

  private Policy(Flags flags, @Nullable Path file, List<Rule> rules) {
    this.flags = flags;
    this.file = file;
    this.rules = rules;
  }

  /** Throws {@code StartupException}, which names the line, for a file that cannot be used. */
  public static Policy read(@Nullable Path file, Flags flags) {
    return new Policy(
        flags, file, file == null ? List.of() : new PolicyFile(flags.protocol()).read(file));
  }

  /**
   * Gives {@code next} what the file says now, and after each change, for the life of the process.
   * It may refuse a policy by throwing. One with no file, or from a pipe, never changes.
   */
  public void follow(Consumer<Policy> next) {
    if (file != null && Files.isRegularFile(file)) {
      ReloadedFile.watch(
          "--policy",
          file,
          contents -> {
            Policy changed =
                new Policy(flags, file, new PolicyFile(flags.protocol()).parse(file, contents));
            next.accept(changed);
            return changed;
          });
    }
  }

  /** {@code method} is spelled {@code pkg.Service/Method}. */
  public MethodSettings of(String method) {
    return of(patterns -> patterns.match(method));
  }

  /** {@code path} is one reading of an HTTP request's. */
  public MethodSettings of(String verb, List<String> path) {
    return of(patterns -> patterns.match(verb, path));
  }

  private MethodSettings of(Predicate<Patterns> matches) {
    Rule rule = ruleFor(matches);
    return new MethodSettings(
        String.join(", ", rule.match().typed()),
        requireNonNullElse(rule.skip(), matches.test(flags.skip())),
        rule.effect(),
        rule.effect() == Effect.TRANSACTIONAL
            || requireNonNullElse(rule.requireKey(), matches.test(flags.requireKey())),
        rule.keyField(),
        rule.ignoreFields(),
        rule.labelFields(),
        requireNonNullElse(rule.notAppliedCodes(), flags.notAppliedCodes()),
        rule.timeout(),
        rule.retention(),
        rule.storeResponse(),
        rule.reconcile());
  }

  /** Whether the method's rule spells out its service. */
  public boolean namesServiceOf(String method) {
    return ruleFor(method).match().nameServiceOf(method);
  }

  /** Whether any rule refuses calls while there are no descriptors. */
  public boolean namesFields() {
    return rules.stream()
        .anyMatch(rule -> !rule.keyField().isEmpty() || !rule.ignoreFields().isEmpty());
  }

  public boolean namesLabels() {
    return rules.stream().anyMatch(rule -> !rule.labelFields().isEmpty());
  }

  public boolean reconcilesAny() {
    return rules.stream().anyMatch(Rule::reconcile);
  }

  public Flags flags() {
    return flags;
  }

  boolean hasFile() {
    return file != null;
  }

  List<Rule> rules() {
    return rules;
  }

  Rule ruleFor(String method) {
    return ruleFor(patterns -> patterns.match(method));
  }

  private Rule ruleFor(Predicate<Patterns> matches) {
    for (Rule rule : rules) {
      if (matches.test(rule.match())) {
        return rule;
      }
    }
    return Rule.NONE;
  }

  /** Where a rule has this key, for a message. */
  String placeOf(Rule rule, String key) {
    return PolicyFile.place(String.valueOf(file), rule.lineOf(key));
  }
}
