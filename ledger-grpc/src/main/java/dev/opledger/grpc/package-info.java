/**
 * The ledger for gRPC servers and clients. Start at {@link
 * dev.opledger.grpc.IdempotencyInterceptor}.
 */
@NullMarked
package dev.opledger.grpc;

import org.jspecify.annotations.NullMarked;
