/** The manual's examples, compiled and run. */
package dev.opledger.it.manual;
