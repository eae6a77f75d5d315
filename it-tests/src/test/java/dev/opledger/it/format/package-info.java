/** Dumps of each storage format, and the test that opens them. */
package dev.opledger.it.format;
