/**
 * The chaos run for an upstream that completes in its own transaction. {@link
 * dev.opledger.harness.shop.ShopRun} starts a {@code Site} with one of the folders of examples/,
 * and {@code Shoppers} order from it while {@code Outages} and the {@code Mesh} break it. The
 * {@code Audit} then holds every answer against the shop's table and the ledger's history.
 */
package dev.opledger.harness.shop;
