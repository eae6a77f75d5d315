/**
 * The executable's entry point. Nothing here is library API, and of the libraries' internals it
 * uses only {@code ExecutableApi}.
 */
@NullMarked
package dev.opledger.server;

import org.jspecify.annotations.NullMarked;
