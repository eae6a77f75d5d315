/**
 * How a connection is opened, the ledger's own pool, the time limits on a commit, what a failure
 * proves, and how statements differ between one server and Citus.
 */
@NullMarked
package dev.opledger.jdbc.internal.connection;

import org.jspecify.annotations.NullMarked;
