package dev.opledger.harness.shop;

import com.google.protobuf.ByteString;
import dev.opledger.harness.shop.Purchase.Answer;
import dev.opledger.harness.shop.Purchase.Receipt;
import java.io.IOException;
import java.util.List;
import java.util.concurrent.CompletableFuture;

/** All that differs between a gRPC shop's run and an HTTP shop's. Thread-safe. */
interface Protocol {
  /** The flags that put a proxy before the server at a port of loopback. */
  List<String> upstreamFlags(int port);

  /** The signature of the SQL function with which the shop completes. */
  String completionFunction();

  /** What the ledger's column {@code method} holds for an order. */
  String method();

  /** The key is also the customer. */
  Purchase purchase(String key, String item, int quantity);

  /** Makes one call, never more, and records its answer in the purchase. */
  CompletableFuture<Answer> send(ServerSlot proxy, Purchase purchase);

  /** Reads a stored success, whose format is in docs/internals/formats.md. */
  Receipt storedReceipt(ByteString outcome);

  Mesh startMesh(ServerSlot shop, long seed) throws IOException;
}
