/**
 * Puts the ledger before each annotated method of a gRPC service. Only this package needs Spring
 * gRPC on the class path.
 */
@NullMarked
package dev.opledger.spring.internal.rpc;

import org.jspecify.annotations.NullMarked;
