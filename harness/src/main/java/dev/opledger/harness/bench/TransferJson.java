package dev.opledger.harness.bench;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.gson.Gson;
import dev.opledger.demo.v1.TransferRequest;
import dev.opledger.demo.v1.TransferResponse;

/**
 * A transfer's bodies over HTTP. Protobuf's own JSON printer is slow enough to hide a difference
 * between the contenders.
 */
final class TransferJson {
  static final String PATH = "/transfers";
  static final String MEDIA_TYPE = "application/json";

  private static final Gson GSON = new Gson();

  private record Order(String from, String to, long amount, String memo) {}

  private record Receipt(long transferId, long fromBalance) {}

  private TransferJson() {}

  static byte[] write(TransferRequest request) {
    Order order =
        new Order(request.getFrom(), request.getTo(), request.getAmount(), request.getMemo());
    return GSON.toJson(order).getBytes(UTF_8);
  }

  static byte[] write(TransferResponse response) {
    Receipt receipt = new Receipt(response.getTransferId(), response.getFromBalance());
    return GSON.toJson(receipt).getBytes(UTF_8);
  }

  static TransferRequest readRequest(byte[] body) {
    Order order = GSON.fromJson(new String(body, UTF_8), Order.class);
    return TransferRequest.newBuilder()
        .setFrom(order.from())
        .setTo(order.to())
        .setAmount(order.amount())
        .setMemo(order.memo())
        .build();
  }

  static TransferResponse readResponse(byte[] body) {
    Receipt receipt = GSON.fromJson(new String(body, UTF_8), Receipt.class);
    return TransferResponse.newBuilder()
        .setTransferId(receipt.transferId())
        .setFromBalance(receipt.fromBalance())
        .build();
  }
}
