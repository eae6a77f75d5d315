/** The store: its statements, batching, transactions and migrations. Not part of the public API. */
@NullMarked
package dev.opledger.jdbc.internal;

import org.jspecify.annotations.NullMarked;
