/**
 * Keeps an instance from starting attempts that it expects to end unknown. It learns from how
 * attempts end, holds all that in memory, and neither waits nor touches the database.
 */
@NullMarked
package dev.opledger.internal.gate;

import org.jspecify.annotations.NullMarked;
