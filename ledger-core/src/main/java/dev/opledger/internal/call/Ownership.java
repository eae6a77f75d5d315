package dev.opledger.internal.call;

import dev.opledger.internal.model.State;
import dev.opledger.internal.model.Token;
import java.util.Map;

/**
 * What a claim has won.
 *
 * @param number which of its operation's attempts this is
 * @param steps their states by method, read after the claim had committed
 * @param sentNanos when the claim was sent. A timeout that counts from then ends no later than the
 *     one in the row
 */
record Ownership(Token token, int number, Map<String, State> steps, long sentNanos) {}
