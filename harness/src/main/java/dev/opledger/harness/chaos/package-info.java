/**
 * The chaos run. {@link dev.opledger.harness.chaos.Chaos} starts a {@code Deployment}, and {@code
 * Clients} call it while {@code Faults} break it. The {@code Checker} then holds every answer
 * against the {@code Evidence}.
 */
@NullMarked
package dev.opledger.harness.chaos;

import org.jspecify.annotations.NullMarked;
