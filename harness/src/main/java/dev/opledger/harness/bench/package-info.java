/**
 * The benchmark that {@code it-tests/bench} runs. A <em>contender</em> is one way to serve the
 * handler. A <em>lane</em> is one contender under one workload, a <em>round</em> is one timed run
 * of a lane, and a <em>race</em> interleaves the rounds of the lanes that it compares.
 */
@NullMarked
package dev.opledger.harness.bench;

import org.jspecify.annotations.NullMarked;
