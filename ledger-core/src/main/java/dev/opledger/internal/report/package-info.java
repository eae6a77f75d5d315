/** What the ledger counts, logs and traces for operators. */
@NullMarked
package dev.opledger.internal.report;

import org.jspecify.annotations.NullMarked;
