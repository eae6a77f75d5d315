/**
 * One call from admission to answer: {@code Admission}, {@code Claimant}, {@code AttemptRun} and
 * {@code Settlement}, in that order. These wait, lock and write. What an ending leads to is decided
 * in {@code decision}.
 */
@NullMarked
package dev.opledger.internal.call;

import org.jspecify.annotations.NullMarked;
