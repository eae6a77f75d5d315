package dev.opledger.internal.model;

import dev.opledger.Effect;
import java.time.Instant;
import org.jspecify.annotations.Nullable;

/**
 * An operation as operators see it, without its outcome and history. Absent text is empty.
 *
 * @param expireTime null also for a step and for an unfinished operation, which do not expire
 * @param cause why it is released or unknown, or the evidence of the finding that settled it
 * @param actor who made the last change, unless the owner did
 * @param mayActUntil when "not applied" will be allowed, or null if nothing holds it back
 * @param parent for a step, the operation that it belongs to
 * @param unfinished whether it is released with a step that is applied, running or unknown
 */
public record Operation(
    Identity identity,
    State state,
    Effect effect,
    int attempt,
    Token token,
    Instant claimTime,
    @Nullable Instant completeTime,
    @Nullable Instant expireTime,
    String outcomeReference,
    String traceId,
    Labels labels,
    String cause,
    String actor,
    @Nullable Instant mayActUntil,
    @Nullable Identity parent,
    boolean unfinished,
    boolean redacted) {}
