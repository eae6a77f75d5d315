/** Reads a request into its digest, its labels and the key in its body. */
@NullMarked
package dev.opledger.http.internal.digest;

import org.jspecify.annotations.NullMarked;
