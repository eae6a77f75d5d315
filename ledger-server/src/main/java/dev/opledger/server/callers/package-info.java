/**
 * The kinds of caller that only a proxy has. Its upstream checks credentials after the ledger, so a
 * replay is only as private as the caller's name.
 */
@NullMarked
package dev.opledger.server.callers;

import org.jspecify.annotations.NullMarked;
