package dev.opledger.server.policy;

import static java.util.Objects.requireNonNull;

import com.google.protobuf.Descriptors.Descriptor;
import com.google.protobuf.Descriptors.FieldDescriptor;
import dev.opledger.Effect;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.SortedMap;
import java.util.TreeMap;
import java.util.TreeSet;
import java.util.function.BiFunction;

/** What a policy comes to for the methods that are known, as lines for the log. */
public final class PolicyReview {
  /**
   * One method of the upstream.
   *
   * @param takesKeys false for a stream and for a method that always passes through
   */
  public record Method(Descriptor request, boolean takesKeys) {}

  private final Policy policy;
  private final SortedMap<String, Method> methods;

  public PolicyReview(Policy policy, Map<String, Method> methods) {
    this.policy = policy;
    this.methods = new TreeMap<>(methods);
  }

  /** A warning for each listed code that does not prove that a call had no effect. */
  public static List<String> doubtfulCodes(Policy policy) {
    List<String> lines = doubtful(policy, "--not-applied-codes", policy.flags().notAppliedCodes());
    for (Rule rule : policy.rules()) {
      // A transactional attempt is released by its row, whatever the code.
      if (rule.notAppliedCodes() != null && rule.effect() == Effect.EXTERNAL) {
        String where = policy.placeOf(rule, "not-applied-codes") + ": not-applied-codes";
        lines.addAll(doubtful(policy, where, rule.notAppliedCodes()));
      }
    }
    return lines;
  }

  /** Those of a changed policy that the one before it did not have. */
  public static List<String> newDoubtfulCodes(Policy before, Policy next) {
    List<String> lines = doubtfulCodes(next);
    lines.removeAll(doubtfulCodes(before));
    return lines;
  }

  /** Fields that a rule names and its methods do not have. */
  public List<String> errors() {
    List<String> lines = new ArrayList<>();
    for (Rule rule : policy.rules()) {
      List<String> keyed = governedBy(rule).stream().filter(this::isProtected).toList();
      for (String name : keyed) {
        if (RequestFields.find(policy.of(name), requestOf(name)).isEmpty()) {
          lines.add(
              "%s: key-field %s is not one string in the request of %s, which has %s"
                  .formatted(
                      policy.placeOf(rule, "key-field"), rule.keyField(), name, fieldsOf(name)));
        }
      }
      if (!keyed.isEmpty()) {
        lines.addAll(
            inNoRequest(rule, "ignore-fields", rule.ignoreFields(), RequestFields::path, keyed));
        lines.addAll(
            inNoRequest(
                rule, "label-fields", rule.labelFields(), RequestFields::singularPath, keyed));
      }
    }
    return lines;
  }

  private List<String> inNoRequest(
      Rule rule,
      String key,
      List<String> paths,
      BiFunction<Descriptor, String, Optional<?>> find,
      List<String> keyed) {
    String first = keyed.get(0);
    return paths.stream()
        .filter(
            path -> keyed.stream().allMatch(name -> find.apply(requestOf(name), path).isEmpty()))
        .map(
            path ->
                RequestFields.path(requestOf(first), path).isPresent()
                    ? "%s: %s has %s, which is a list or a map, or inside one"
                        .formatted(policy.placeOf(rule, key), key, path)
                    : "%s: %s has %s, which is in no request of this rule; that of %s has %s"
                        .formatted(policy.placeOf(rule, key), key, path, first, fieldsOf(first)))
        .toList();
  }

  /** Patterns and rules that have no effect, and so are probably mistakes. */
  public List<String> warnings() {
    List<String> lines = new ArrayList<>();
    lines.addAll(unmatched("--require-key", policy.flags().requireKey()));
    lines.addAll(unmatched("--skip", policy.flags().skip()));
    for (Rule rule : policy.rules()) {
      String place = policy.placeOf(rule, "match") + ":";
      lines.addAll(unmatched(place, rule.match()));
      List<String> governed = governedBy(rule);
      if (governed.isEmpty()) {
        if (methods.keySet().stream().anyMatch(rule.match()::match)) {
          lines.add(place + " earlier rules take every known method that this rule matches");
        }
      } else if (!Boolean.TRUE.equals(rule.skip())
          && governed.stream().noneMatch(this::isProtected)) {
        lines.add(place + " this rule has no effect, as each of its known methods passes through");
      }
    }
    return lines;
  }

  /** Each method's policy, in the file's words. With no file, only what the flags skip. */
  public List<String> summary() {
    if (policy.hasFile()) {
      return methods.keySet().stream().map(name -> name + ": " + describe(name)).toList();
    }
    List<String> skipped = methods.keySet().stream().filter(policy.flags().skip()::match).toList();
    return skipped.isEmpty()
        ? List.of()
        : List.of("--skip leaves these methods unprotected: " + String.join(", ", skipped));
  }

  private String describe(String name) {
    Rule rule = policy.ruleFor(name);
    MethodSettings settings = policy.of(name);
    String source = rule.equals(Rule.NONE) ? "no rule" : "rule at line " + rule.lineOf("match");
    if (settings.skipped()) {
      return "skip, so unprotected (" + (rule.skip() == null ? "--skip" : source) + ")";
    }
    if (!isProtected(name)) {
      return "passes through, as a stream or a method with no side effects";
    }
    List<String> parts = new ArrayList<>();
    parts.add("effect " + settings.effect().name().toLowerCase(Locale.ROOT));
    parts.add("require-key " + settings.keyRequired());
    if (!settings.keyField().isEmpty()) {
      parts.add("key-field " + settings.keyField());
    }
    if (!settings.ignoredFields().isEmpty()) {
      parts.add("ignore-fields " + settings.ignoredFields());
    }
    if (!settings.labelFields().isEmpty()) {
      parts.add("label-fields " + settings.labelFields());
    }
    if (!settings.notAppliedCodes().isEmpty()) {
      parts.add(
          "not-applied-codes "
              + settings.notAppliedCodes().stream().sorted().map(Protocol.GRPC::nameOf).toList());
    }
    if (settings.timeout() != null) {
      parts.add("timeout " + spell(settings.timeout()));
    }
    if (settings.retention() != null) {
      parts.add("retention " + spell(settings.retention()));
    }
    if (!settings.storesResponse()) {
      parts.add("store-response false");
    }
    if (settings.reconciled()) {
      parts.add("reconcile true");
    }
    return String.join(", ", parts) + " (" + source + ")";
  }

  private static String spell(Duration duration) {
    return duration.equals(Duration.ofDays(duration.toDays()))
        ? duration.toDays() + "d"
        : duration.toString().substring("PT".length()).toLowerCase(Locale.ROOT);
  }

  private List<String> governedBy(Rule rule) {
    return methods.keySet().stream().filter(name -> policy.ruleFor(name).equals(rule)).toList();
  }

  private boolean isProtected(String name) {
    return requireNonNull(methods.get(name)).takesKeys() && !policy.of(name).skipped();
  }

  private Descriptor requestOf(String name) {
    return requireNonNull(methods.get(name)).request();
  }

  private List<String> fieldsOf(String name) {
    return requestOf(name).getFields().stream().map(FieldDescriptor::getName).toList();
  }

  private List<String> unmatched(String where, Patterns patterns) {
    return patterns.missing(methods.keySet()).stream()
        .map(pattern -> where + " " + pattern + " matches no method of the upstream")
        .toList();
  }

  private static List<String> doubtful(Policy policy, String where, Set<Integer> codes) {
    List<String> lines = new ArrayList<>();
    Protocol protocol = policy.flags().protocol();
    for (int code : new TreeSet<>(codes)) {
      if (protocol.isDoubtful(code)) {
        lines.add(
            where
                + " has "
                + protocol.nameOf(code)
                + ", which a load balancer, a mesh or the upstream's own library"
                + " can send after the upstream has acted. A retry would then run the call twice");
      }
    }
    return lines;
  }
}
