package dev.opledger.harness.shop;

import static java.util.Objects.requireNonNull;

import com.google.protobuf.ByteString;
import com.google.protobuf.UnknownFieldSet;
import com.google.protobuf.UnknownFieldSet.Field;
import dev.opledger.fixtures.Exchange;
import dev.opledger.fixtures.Unchecked;
import dev.opledger.fixtures.Verbatim;
import dev.opledger.internal.model.Identity;
import io.grpc.Channel;
import io.grpc.MethodDescriptor;
import io.grpc.Status;
import java.util.HexFormat;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import org.jspecify.annotations.Nullable;

/**
 * One idempotency key and every answer to it. The key is also in its request, which ties an order
 * to it without asking the ledger. Messages are built field by field, so that the shops' protos
 * need not be compiled here. Thread-safe.
 *
 * @param goods what its order must be for
 * @param refusal the verdict with which its shop refuses
 */
record Purchase(
    String key,
    String goods,
    ByteString request,
    String refusal,
    boolean mustBeRefused,
    List<Answer> answers) {
  /** An item that the proxied shops refuse. */
  static final String NO_SUCH_ITEM = "soup";

  static final MethodDescriptor<ByteString, ByteString> PLACE_ORDER =
      MethodDescriptor.newBuilder(new Verbatim(), new Verbatim())
          .setType(MethodDescriptor.MethodType.UNARY)
          .setFullMethodName("shop.Shop/PlaceOrder")
          .build();

  /**
   * A shop's response.
   *
   * @param detail the charge's id from the Spring shop, and the total in cents from the others
   */
  record Receipt(long orderId, String detail) {
    static Receipt parse(ByteString bytes) {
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
  }

  /**
   * How one call ended.
   *
   * @param verdict the ledger's reason, or else the status code, or {@link #NONE}
   * @param receipt null unless the verdict is OK
   * @param disowned whether the ledger said that this call had no effect
   */
  record Answer(
      long sentMillis,
      String verdict,
      @Nullable Receipt receipt,
      boolean disowned,
      boolean replayed) {
    /** The verdict on a call whose connection failed. */
    static final String NONE = "NO_ANSWER";

    private static final Set<String> MAY_HAVE_ACTED =
        Set.of("OK", "IN_PROGRESS", "COMPLETION_UNKNOWN");

    static Answer of(long sentMillis, Exchange<ByteString> seen) {
      Status status = seen.status();
      boolean fromLedger = seen.operationId() != null;
      boolean lost =
          !fromLedger && (status.getCause() != null || status.getCode() == Status.Code.UNAVAILABLE);
      return new Answer(
          sentMillis,
          lost ? NONE : seen.verdict(),
          status.isOk() ? Receipt.parse(requireNonNull(seen.message())) : null,
          fromLedger && !MAY_HAVE_ACTED.contains(seen.verdict()),
          seen.replayed());
    }
  }

  /** For a proxied shop. The key is also the customer. */
  static Purchase ofItems(String key, String item, int quantity) {
    Field number = Field.newBuilder().addVarint(quantity).build();
    return new Purchase(
        key,
        quantity + " " + item,
        message(text(key), text(item), number),
        "NOT_FOUND",
        item.equals(NO_SUCH_ITEM),
        new CopyOnWriteArrayList<>());
  }

  /** For the Spring shop. The key is also the card, which the provider may have to decline. */
  static Purchase byCard(String key, boolean declined) {
    return new Purchase(
        key,
        "tea",
        message(text("tea"), text(key)),
        "FAILED_PRECONDITION",
        declined,
        new CopyOnWriteArrayList<>());
  }

  /** Makes one call, and records its answer. */
  CompletableFuture<Answer> send(Channel channel) {
    long sentMillis = System.currentTimeMillis();
    return Exchange.send(channel, PLACE_ORDER, Exchange.keyed(key), request)
        .thenApply(
            seen -> {
              Answer answer = Answer.of(sentMillis, seen);
              answers.add(answer);
              return answer;
            });
  }

  boolean isFinal(Answer answer) {
    return answer.receipt() != null || answer.verdict().equals(refusal);
  }

  /** In hex, as the ledger stores it. */
  String keyHash() {
    return HexFormat.of().formatHex(Identity.hashKey(key).bytes());
  }

  @Override
  public String toString() {
    return key + ", for " + goods + ", was told " + answers;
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
