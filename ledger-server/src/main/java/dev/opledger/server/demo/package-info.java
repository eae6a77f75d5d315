/** The sample service of {@code opledger demo}, written as an application would write it. */
@NullMarked
package dev.opledger.server.demo;

import org.jspecify.annotations.NullMarked;
