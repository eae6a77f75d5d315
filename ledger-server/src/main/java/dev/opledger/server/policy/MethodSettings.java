package dev.opledger.server.policy;

import dev.opledger.Effect;
import java.time.Duration;
import java.util.List;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * What the policy file and the flags together say of one method.
 *
 * @param rule the patterns of its rule, or empty if it has none
 * @param keyField a field path as it was typed, or empty for none
 * @param ignoredFields field paths as they were typed
 * @param labelFields field paths as they were typed, which are also the labels' names
 * @param timeout null for {@code --timeout}
 * @param retention null for {@code --retention}
 * @param reconciled whether the upstream's Reconciler is asked about its unknowns
 */
public record MethodSettings(
    String rule,
    boolean skipped,
    Effect effect,
    boolean keyRequired,
    String keyField,
    List<String> ignoredFields,
    List<String> labelFields,
    Set<Integer> notAppliedCodes,
    @Nullable Duration timeout,
    @Nullable Duration retention,
    boolean storesResponse,
    boolean reconciled) {}
