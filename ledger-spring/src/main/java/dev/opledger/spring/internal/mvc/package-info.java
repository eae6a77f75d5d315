/**
 * Puts the ledger before each annotated method of a Spring MVC controller. Only this package needs
 * MVC on the class path.
 */
@NullMarked
package dev.opledger.spring.internal.mvc;

import org.jspecify.annotations.NullMarked;
