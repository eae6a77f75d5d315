package dev.opledger.harness.shop;

import com.google.protobuf.ByteString;
import com.google.protobuf.UnknownFieldSet;
import com.google.protobuf.UnknownFieldSet.Field;
import dev.opledger.fixtures.Unchecked;
import io.grpc.MethodDescriptor;
import io.grpc.MethodDescriptor.Marshaller;
import java.io.InputStream;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;

/**
 * One idempotency key and every answer to it. The key is also its request's customer, which ties an
 * order to it without asking the ledger.
 */
record Purchase(String key, String item, int quantity, List<Answer> answers) {
  /** An item that the shop refuses with NOT_FOUND. */
  static final String NO_SUCH_ITEM = "soup";

  static final MethodDescriptor<ByteString, ByteString> PLACE_ORDER =
      MethodDescriptor.newBuilder(new Bytes(), new Bytes())
          .setType(MethodDescriptor.MethodType.UNARY)
          .setFullMethodName("shop.Shop/PlaceOrder")
          .build();

  /** The shop's response message. */
  record Receipt(long orderId, long totalCents) {
    static Receipt parse(ByteString bytes) {
      UnknownFieldSet fields = Unchecked.get(() -> UnknownFieldSet.parseFrom(bytes));
      return new Receipt(number(fields.getField(1)), number(fields.getField(2)));
    }

    private static long number(Field field) {
      return field.getVarintList().isEmpty() ? 0 : field.getVarintList().get(0);
    }
  }

  /**
   * How one call ended.
   *
   * @param verdict the ledger's reason, or else the status code
   * @param receipt null unless the verdict is OK
   * @param disowned whether the proxy said that this call had no effect
   */
  record Answer(long sentMillis, String verdict, Receipt receipt, boolean disowned) {

    boolean isFinal() {
      return receipt != null || verdict.equals("NOT_FOUND");
    }
  }

  Purchase(String key, String item, int quantity) {
    this(key, item, quantity, new CopyOnWriteArrayList<>());
  }

  boolean mustBeRefused() {
    return item.equals(NO_SUCH_ITEM);
  }

  ByteString request() {
    return UnknownFieldSet.newBuilder()
        .addField(1, text(key))
        .addField(2, text(item))
        .addField(3, Field.newBuilder().addVarint(quantity).build())
        .build()
        .toByteString();
  }

  private static Field text(String value) {
    return Field.newBuilder().addLengthDelimited(ByteString.copyFromUtf8(value)).build();
  }

  private static final class Bytes implements Marshaller<ByteString> {
    @Override
    public InputStream stream(ByteString message) {
      return message.newInput();
    }

    @Override
    public ByteString parse(InputStream stream) {
      return Unchecked.get(() -> ByteString.readFrom(stream));
    }
  }
}
