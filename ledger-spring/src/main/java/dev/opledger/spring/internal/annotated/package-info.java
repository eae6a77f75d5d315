/**
 * The methods that carry {@code @Idempotent}, and what Spring Security says of their calls, for
 * gRPC and MVC alike.
 */
@NullMarked
package dev.opledger.spring.internal.annotated;

import org.jspecify.annotations.NullMarked;
