/**
 * A transactional attempt's transaction on the application's pool, and the guard around its
 * connection. It imports {@code connection} and {@code schema}.
 *
 * <p>Two parts keep the transaction the ledger's. {@code ConnectionGuard} refuses the calls and the
 * SQL that would end it. {@code TransactionMark} notices an end that was not refused.
 */
@NullMarked
package dev.opledger.jdbc.internal.handler;

import org.jspecify.annotations.NullMarked;
