package dev.opledger.harness.shop;

import com.google.protobuf.ByteString;
import dev.opledger.internal.model.Identity;
import java.util.HexFormat;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CopyOnWriteArrayList;
import org.jspecify.annotations.Nullable;

/**
 * One idempotency key and every answer to it. The key is also in its request, which ties an order
 * to it without asking the ledger. Thread-safe.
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

  /**
   * A shop's response.
   *
   * @param detail the charge's id from the Spring shop, and the total in cents from the others
   */
  record Receipt(long orderId, String detail) {}

  /**
   * How one call ended.
   *
   * @param verdict the ledger's reason, or else the status code, or {@link #NONE}
   * @param receipt null unless the call succeeded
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

    /** {@code fromLedger} says that the answer names its operation. */
    static Answer of(
        long sentMillis,
        String verdict,
        @Nullable Receipt receipt,
        boolean fromLedger,
        boolean replayed) {
      return new Answer(
          sentMillis, verdict, receipt, fromLedger && !MAY_HAVE_ACTED.contains(verdict), replayed);
    }
  }

  Purchase(String key, String goods, ByteString request, String refusal, boolean mustBeRefused) {
    this(key, goods, request, refusal, mustBeRefused, new CopyOnWriteArrayList<>());
  }

  /** For a proxied shop. */
  static Purchase ofItems(
      String key, String item, int quantity, ByteString request, String refusal) {
    return new Purchase(key, quantity + " " + item, request, refusal, item.equals(NO_SUCH_ITEM));
  }

  /** Records an answer, and returns it. */
  Answer hear(Answer answer) {
    answers.add(answer);
    return answer;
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
}
