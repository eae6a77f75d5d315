/** The sample service of {@code opledger demo}. */
@NullMarked
package dev.opledger.server.demo;

import org.jspecify.annotations.NullMarked;
