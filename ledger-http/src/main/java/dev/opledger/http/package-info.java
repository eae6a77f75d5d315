/** The servlet filter that makes HTTP requests safe to retry. */
@NullMarked
package dev.opledger.http;

import org.jspecify.annotations.NullMarked;
