package dev.opledger.server.policy;

import dev.opledger.Effect;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * One entry of the policy file. What is null is left to the flags.
 *
 * @param lines the line of each key that it has
 */
record Rule(
    Map<String, Integer> lines,
    Patterns match,
    @Nullable Boolean skip,
    Effect effect,
    @Nullable Boolean requireKey,
    String keyField,
    List<String> ignoreFields,
    List<String> labelFields,
    @Nullable Set<Integer> notAppliedCodes,
    @Nullable Duration timeout,
    @Nullable Duration retention,
    boolean storeResponse,
    boolean reconcile) {

  /** For the methods that no rule matches. */
  static final Rule NONE =
      new Rule(
          Map.of(),
          MethodPatterns.ofRule(List.of(), false),
          /* skip= */ null,
          Effect.EXTERNAL,
          /* requireKey= */ null,
          /* keyField= */ "",
          /* ignoreFields= */ List.of(),
          /* labelFields= */ List.of(),
          /* notAppliedCodes= */ null,
          /* timeout= */ null,
          /* retention= */ null,
          /* storeResponse= */ true,
          /* reconcile= */ false);

  int lineOf(String key) {
    return lines.getOrDefault(key, 0);
  }
}
