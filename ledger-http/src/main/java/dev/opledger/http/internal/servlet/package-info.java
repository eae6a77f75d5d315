/**
 * Runs a keyed request in a servlet container: its body is read first, and its response is held.
 */
@NullMarked
package dev.opledger.http.internal.servlet;

import org.jspecify.annotations.NullMarked;
