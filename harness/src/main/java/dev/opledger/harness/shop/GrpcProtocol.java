package dev.opledger.harness.shop;

import static java.util.Objects.requireNonNull;

import com.google.protobuf.ByteString;
import com.google.protobuf.UnknownFieldSet;
import com.google.protobuf.UnknownFieldSet.Field;
import dev.opledger.fixtures.Exchange;
import dev.opledger.fixtures.Unchecked;
import dev.opledger.fixtures.Verbatim;
import dev.opledger.harness.shop.Purchase.Answer;
import dev.opledger.harness.shop.Purchase.Receipt;
import io.grpc.Channel;
import io.grpc.MethodDescriptor;
import io.grpc.Status;
import java.io.IOException;
import java.util.List;
import java.util.concurrent.CompletableFuture;

/** Messages are built field by field, so that the shops' protos need not be compiled here. */
final class GrpcProtocol implements Protocol {
  static final MethodDescriptor<ByteString, ByteString> PLACE_ORDER =
      MethodDescriptor.newBuilder(new Verbatim(), new Verbatim())
          .setType(MethodDescriptor.MethodType.UNARY)
          .setFullMethodName("shop.Shop/PlaceOrder")
          .build();

  /** In a stored success with no metadata. */
  private static final int BYTES_BEFORE_BODY = 18;

  @Override
  public List<String> upstreamFlags(int port) {
    return List.of("--upstream=127.0.0.1:" + port);
  }

  @Override
  public String completionFunction() {
    return "opledger.complete(text, bytea)";
  }

  @Override
  public String method() {
    return PLACE_ORDER.getFullMethodName();
  }

  @Override
  public Purchase purchase(String key, String item, int quantity) {
    Field number = Field.newBuilder().addVarint(quantity).build();
    return Purchase.ofItems(
        key, item, quantity, message(text(key), text(item), number), "NOT_FOUND");
  }

  /** For the Spring shop. The key is also the card, which the provider may have to decline. */
  static Purchase purchaseByCard(String key, boolean declined) {
    return new Purchase(
        key, "tea", message(text("tea"), text(key)), "FAILED_PRECONDITION", declined);
  }

  @Override
  public CompletableFuture<Answer> send(ServerSlot proxy, Purchase purchase) {
    return send(proxy.channel(), purchase);
  }

  static CompletableFuture<Answer> send(Channel channel, Purchase purchase) {
    long sentMillis = System.currentTimeMillis();
    return Exchange.send(channel, PLACE_ORDER, Exchange.keyed(purchase.key()), purchase.request())
        .thenApply(seen -> purchase.hear(answer(sentMillis, seen)));
  }

  @Override
  public Receipt storedReceipt(ByteString outcome) {
    return receipt(outcome.substring(BYTES_BEFORE_BODY));
  }

  @Override
  public Mesh startMesh(ServerSlot shop, long seed) throws IOException {
    return new GrpcMesh(shop, seed);
  }

  private static Answer answer(long sentMillis, Exchange<ByteString> seen) {
    Status status = seen.status();
    boolean fromLedger = seen.operationId() != null;
    boolean lost =
        !fromLedger && (status.getCause() != null || status.getCode() == Status.Code.UNAVAILABLE);
    return Answer.of(
        sentMillis,
        lost ? Answer.NONE : seen.verdict(),
        status.isOk() ? receipt(requireNonNull(seen.message())) : null,
        fromLedger,
        seen.replayed());
  }

  private static Receipt receipt(ByteString bytes) {
    UnknownFieldSet fields = Unchecked.get(() -> UnknownFieldSet.parseFrom(bytes));
    Field detail = fields.getField(2);
    return new Receipt(
        number(fields.getField(1)),
        detail.getLengthDelimitedList().isEmpty()
            ? Long.toString(number(detail))
            : detail.getLengthDelimitedList().get(0).toStringUtf8());
  }

  private static long number(Field field) {
    return field.getVarintList().isEmpty() ? 0 : field.getVarintList().get(0);
  }

  /** Numbers the fields from 1. */
  private static ByteString message(Field... fields) {
    UnknownFieldSet.Builder message = UnknownFieldSet.newBuilder();
    for (int i = 0; i < fields.length; i++) {
      message.addField(i + 1, fields[i]);
    }
    return message.build().toByteString();
  }

  private static Field text(String value) {
    return Field.newBuilder().addLengthDelimited(ByteString.copyFromUtf8(value)).build();
  }
}
