/** A relay that follows PostgreSQL's wire protocol. It is outside the compatibility promise. */
@NullMarked
package dev.opledger.testkit.internal;

import org.jspecify.annotations.NullMarked;
