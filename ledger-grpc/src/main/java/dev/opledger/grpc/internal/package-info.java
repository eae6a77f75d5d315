/**
 * {@code ExecutableApi}, the one way in for the executable. Nothing under {@code internal} is
 * public API.
 */
@NullMarked
package dev.opledger.grpc.internal;

import org.jspecify.annotations.NullMarked;
