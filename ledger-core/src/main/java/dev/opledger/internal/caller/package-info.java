/** The built-in ways to name a caller, which are the same for every transport. */
@NullMarked
package dev.opledger.internal.caller;

import org.jspecify.annotations.NullMarked;
