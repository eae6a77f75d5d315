/** Requests and answers as they travel, and the ledger's own headers and answers. */
@NullMarked
package dev.opledger.http.internal.wire;

import org.jspecify.annotations.NullMarked;
