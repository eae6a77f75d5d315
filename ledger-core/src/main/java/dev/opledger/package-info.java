/** What handlers and message consumers see of the ledger, whatever the transport and the store. */
@NullMarked
package dev.opledger;

import org.jspecify.annotations.NullMarked;
