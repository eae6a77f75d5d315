/**
 * Ties Spring's transactions to an attempt. Knows nothing of gRPC.
 *
 * <p>{@code DataSourceRouter} and {@code TransactionManagerRouter} stand before the application's
 * two beans, and pass what a {@code TRANSACTIONAL} attempt asks of them to its {@code
 * HandlerThread}, or to its {@code OtherThreads}. {@code SpringTransactions} makes those two for
 * each attempt, round one {@code AttemptState}.
 */
@NullMarked
package dev.opledger.spring.internal.transaction;

import org.jspecify.annotations.NullMarked;
