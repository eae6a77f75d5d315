package dev.opledger.internal.decision;

import dev.opledger.AttemptWrapper.Completion;
import dev.opledger.internal.model.Outcome;
import org.jspecify.annotations.Nullable;

/**
 * How an attempt turned out.
 *
 * @param answer what its caller is told, which may be about another attempt or a step
 * @param completion what happened to this attempt
 * @param stored its outcome, if that is known to be stored, for the duplicates that wait
 */
public record Verdict(Answer answer, Completion completion, @Nullable Outcome stored) {}
