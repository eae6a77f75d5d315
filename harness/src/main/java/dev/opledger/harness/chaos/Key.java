package dev.opledger.harness.chaos;

import dev.opledger.internal.model.Identity;
import java.util.HexFormat;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;

/**
 * One idempotency key and every answer to it. The key is also its request's memo, which ties an
 * effect to it without asking the ledger.
 */
record Key(String text, Route route, Transport transport, List<Answer> answers) {
  private static final String ID_PREFIX = "op1_";
  private static final int SHORT_HASH_DIGITS = 12;

  /** It chooses the servers of a key, and has no part in how the key is judged. */
  enum Transport {
    GRPC,
    /** Through the servlet filter or the HTTP proxy. */
    HTTP
  }

  enum Route {
    /** {@code TRANSACTIONAL}, in the demo's bank. */
    TRANSFER,
    /** {@code EXTERNAL}, in the demo's bank. */
    PAYOUT,
    /** {@code TRANSACTIONAL}, through the proxy to the {@link CompletingBank}. */
    COMPLETED,
    /** The same with an empty completion, and then a write that commits by itself. */
    EMPTY_COMPLETION,
    /** {@code EXTERNAL}, through the proxy to the {@link Provider}. */
    PROXIED,
    /** The same with a response of 1 to 4 MiB. */
    LARGE_RESPONSE,
    /** The same with a response over the stored limit. */
    OVERSIZED_RESPONSE,
    /** {@code TRANSACTIONAL}, with a handler that the ledger can keep in bounds. */
    MISBEHAVING,
    /** {@code TRANSACTIONAL}, with a handler that really ends the transaction. */
    ESCAPING,
    /** {@code EXTERNAL}, with a handler that now and then succeeds only after its timeout. */
    LATE_SUCCESS,
    /** {@code EXTERNAL}, through {@code runOnce}. */
    CONSUMED,
    /** {@code TRANSACTIONAL}, with a charge as its step. */
    ORDER;

    /** Whether every key must come to an outcome with no operator. */
    boolean settlesByItself() {
      return this == TRANSFER || this == MISBEHAVING;
    }

    boolean isServedOverHttp() {
      return switch (this) {
        case TRANSFER, PAYOUT, COMPLETED, EMPTY_COMPLETION, PROXIED -> true;
        default -> false;
      };
    }

    boolean isProxied() {
      return this == COMPLETED || this == EMPTY_COMPLETION || this == PROXIED || isLarge();
    }

    boolean isLarge() {
      return this == LARGE_RESPONSE || this == OVERSIZED_RESPONSE;
    }
  }

  /**
   * How one call ended.
   *
   * @param verdict the ledger's reason, or else the status code, or {@link #NONE}
   * @param receipt the response in words, which start with the effect's id; empty unless OK
   */
  record Answer(long sentMillis, long heardMillis, String node, String verdict, String receipt) {
    static final String OK = "OK";
    static final String REFUSED = "NOT_FOUND";
    static final String UNKNOWN = "COMPLETION_UNKNOWN";
    static final String NOT_APPLIED = "NOT_APPLIED";
    static final String WITHOUT_RESPONSE = "APPLIED_WITHOUT_RESPONSE";

    /** A transactional handler threw, and was rolled back. */
    static final String THREW = "INTERNAL";

    /** The connection failed or the client stopped waiting, which says nothing of the effect. */
    static final String NONE = "no answer";
  }

  Key(String text, Route route) {
    this(text, route, Transport.GRPC);
  }

  Key(String text, Route route, Transport transport) {
    this(text, route, transport, new CopyOnWriteArrayList<>());
  }

  static String hashOf(String text) {
    return HexFormat.of().formatHex(Identity.hashKey(text).bytes());
  }

  static String shortHashOf(String text) {
    return hashOf(text).substring(0, SHORT_HASH_DIGITS);
  }

  /** An operation id starts with the first digits of its key's hash. */
  static String shortHashIn(String operationId) {
    return operationId.substring(ID_PREFIX.length(), ID_PREFIX.length() + SHORT_HASH_DIGITS);
  }

  List<String> verdicts() {
    return answers.stream().map(Answer::verdict).toList();
  }
}
