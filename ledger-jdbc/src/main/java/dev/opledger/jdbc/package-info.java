/** The ledger on PostgreSQL. Start at {@link dev.opledger.jdbc.PostgresLedger}. */
@NullMarked
package dev.opledger.jdbc;

import org.jspecify.annotations.NullMarked;
