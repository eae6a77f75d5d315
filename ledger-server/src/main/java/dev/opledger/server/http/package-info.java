/**
 * The proxy for an HTTP upstream, on Jetty. The rules for keyed requests are those of {@code
 * ledger-http}.
 */
@NullMarked
package dev.opledger.server.http;

import org.jspecify.annotations.NullMarked;
