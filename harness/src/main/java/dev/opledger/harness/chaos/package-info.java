/**
 * The chaos run. {@link dev.opledger.harness.chaos.Chaos} starts a {@code Deployment}, and {@code
 * Clients} call it while {@code Faults} break it. The {@code Checker} then holds every answer
 * against the {@code Evidence}. The seed fixes the requests and the order of the outages, but not
 * the timing.
 *
 * <p>Two HTTP proxies never race for a key, and no large response, step or misbehaving handler goes
 * over HTTP. The checks report violations within a minute if a claim overwrites a row, a fence only
 * reads, or the token is ignored.
 */
@NullMarked
package dev.opledger.harness.chaos;

import org.jspecify.annotations.NullMarked;
