/** Which settings a request has, by its verb and its path. */
@NullMarked
package dev.opledger.http.internal.route;

import org.jspecify.annotations.NullMarked;
