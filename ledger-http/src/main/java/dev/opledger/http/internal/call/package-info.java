/**
 * A keyed request from its headers to its answer, whichever server brings it. It knows no servlet
 * API.
 */
@NullMarked
package dev.opledger.http.internal.call;

import org.jspecify.annotations.NullMarked;
