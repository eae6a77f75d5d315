/**
 * The two fault runs of the shops in examples/. Each starts a shop's real processes at a {@code
 * Site}, records every answer to each {@code Purchase}, and gives it to the {@code Audit}.
 *
 * <p>{@link dev.opledger.harness.shop.ShopSweep} breaks the {@code SpringShop} at chosen points,
 * with {@code Cuts}, {@code Kills} and {@code Sigterm}. {@link
 * dev.opledger.harness.shop.ProxiedRun} breaks a {@code ProxiedShop} under load, with {@code
 * Outages} and the {@code Mesh}, over either {@code Protocol}.
 */
@NullMarked
package dev.opledger.harness.shop;

import org.jspecify.annotations.NullMarked;
