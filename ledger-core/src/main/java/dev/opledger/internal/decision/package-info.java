/**
 * What each ending of a handler leads to, as pure functions: no I/O, no clock and no threads.
 *
 * <p>{@code Plans} goes from the {@code Facts} of an attempt to a {@code Plan}, which names one
 * write. {@code Verdicts} goes from that write's result to a {@code Verdict}: what the caller is
 * told, and what happened to the attempt. It imports {@code model}.
 */
@NullMarked
package dev.opledger.internal.decision;

import org.jspecify.annotations.NullMarked;
