/** The interceptor that the library and the proxy share. Not part of the public API. */
@NullMarked
package dev.opledger.grpc.internal;

import org.jspecify.annotations.NullMarked;
