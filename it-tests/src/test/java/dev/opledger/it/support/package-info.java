/**
 * Real databases and real processes for tests, benchmarks and fault runs. Nothing here needs a
 * JUnit run, and nothing started here outlives the JVM.
 */
package dev.opledger.it.support;
