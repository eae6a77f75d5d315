/**
 * The engine, which wires the packages below it into one running instance. Nothing under {@code
 * internal} is public API. Imports go from {@code call} and {@code recovery} to {@code decision},
 * {@code store}, {@code report} and {@code concurrent}, and from all of them to {@code model}.
 */
@NullMarked
package dev.opledger.internal;

import org.jspecify.annotations.NullMarked;
