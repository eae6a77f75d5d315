package dev.opledger.jdbc.internal.handler;

import java.util.concurrent.CompletableFuture;

/**
 * One {@code getConnection()} of a handler, until it is closed.
 *
 * @param awaited whether the commit waits for it. Work that has the attempt only through a
 *     transport's context gives the ledger no other sign that it is still going on
 */
record Handle(Thread opener, boolean awaited, CompletableFuture<Boolean> closed) {}
