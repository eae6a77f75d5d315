/**
 * What {@code it-tests/compat} runs. An executable's <em>surface</em> is a set of one-line facts
 * that its user can observe. A later version may add facts. Each fact that it loses is a
 * <em>break</em>, as is each incompatible change to a library or a proto.
 */
package dev.opledger.it.compat;
