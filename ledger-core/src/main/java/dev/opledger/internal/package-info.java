/**
 * The engine and its store interface. Shared between modules; not part of the public API. A call
 * goes from {@code Engine} through {@code Flights}, {@code Claimant} and {@code OwnedAttempt} to
 * {@code Recorder}.
 */
@NullMarked
package dev.opledger.internal;

import org.jspecify.annotations.NullMarked;
