package dev.opledger.grpc;

import com.google.protobuf.Message;
import dev.opledger.grpc.internal.wire.Headers;
import dev.opledger.internal.model.Identity;
import dev.opledger.internal.model.OperationId;
import io.grpc.Metadata;
import java.util.Arrays;
import org.jspecify.annotations.Nullable;

/** Who answered one sending of a keyed call, as far as its trailers tell. */
enum ServerReply {
  /** A ledger, about the key that was sent. */
  LEDGER_FOR_THIS_KEY,
  /** A ledger that refused the call before it looked at the key, and so names no operation. */
  LEDGER_FOR_NO_KEY,
  /** A ledger, about another call. The server has probably passed on its dependency's trailers. */
  LEDGER_FOR_ANOTHER_CALL,
  /** A server with no ledger, or something in front of the ledger, such as a service mesh. */
  NOT_A_LEDGER,
  /** Nobody: no trailers came. */
  NONE;

  /** {@code request} is null if none was sent. */
  static ServerReply of(Metadata trailers, String key, @Nullable Object request) {
    // Only a client adds this trailer, and a ledger drops it from what its handler says.
    if (trailers.containsKey(RetryGuard.SENT_KEY)) {
      return LEDGER_FOR_ANOTHER_CALL;
    }
    String id = trailers.get(Headers.OPERATION_ID);
    if (id != null) {
      return isMadeFrom(key, id) || isMadeFromField(request, id)
          ? LEDGER_FOR_THIS_KEY
          : LEDGER_FOR_ANOTHER_CALL;
    }
    return trailers.containsKey(Headers.REASON) ? LEDGER_FOR_NO_KEY : NOT_A_LEDGER;
  }

  /** A server may take a method's key from a field of its request, in place of the header. */
  private static boolean isMadeFromField(@Nullable Object value, String id) {
    return value instanceof Message message
        ? message.getAllFields().values().stream().anyMatch(field -> isMadeFromField(field, id))
        : value instanceof String text && isMadeFrom(text, id);
  }

  /** An id begins with its key's hash. The rest needs the caller's name, which a client lacks. */
  private static boolean isMadeFrom(String key, String id) {
    try {
      byte[] prefix = OperationId.parse(id).keyHashPrefix();
      return Arrays.equals(prefix, Arrays.copyOf(Identity.hashKey(key).bytes(), prefix.length));
    } catch (IllegalArgumentException malformed) {
      return false;
    }
  }
}
