/**
 * The chaos run's own application on the library, whose handlers misbehave on request. It imports
 * nothing from the run that starts it.
 */
@NullMarked
package dev.opledger.harness.chaos.library;

import org.jspecify.annotations.NullMarked;
