package dev.opledger.grpc.internal.admin;

import static java.nio.charset.StandardCharsets.UTF_8;

import dev.opledger.internal.model.Hash;
import dev.opledger.internal.model.Identity;
import dev.opledger.internal.store.Inspection.Filter;
import dev.opledger.internal.store.Inspection.Position;
import java.nio.ByteBuffer;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.Arrays;
import java.util.Base64;

/**
 * A place in a listing, as text that any instance can read. Its checksum also covers the filter, so
 * a token that was pasted badly or comes from another listing is refused rather than skipping rows.
 */
final class PageToken {
  private static final int CHECKSUM_BYTES = 6;
  private static final int FIXED_BYTES = CHECKSUM_BYTES + Long.BYTES + 2 * Hash.BYTES;

  private PageToken() {}

  static String encode(Position position, Filter filter) {
    Identity identity = position.identity();
    byte[] method = identity.method().getBytes(UTF_8);
    ByteBuffer token =
        ByteBuffer.allocate(FIXED_BYTES + method.length)
            .position(CHECKSUM_BYTES)
            .putLong(ChronoUnit.MICROS.between(Instant.EPOCH, position.claimTime()))
            .put(identity.keyHash().bytes())
            .put(identity.caller().bytes())
            .put(method);
    token.put(0, checksum(token.array(), filter));
    return Base64.getUrlEncoder().withoutPadding().encodeToString(token.array());
  }

  /** Throws {@link IllegalArgumentException} unless a listing with this filter gave the token. */
  static Position decode(String text, Filter filter) {
    byte[] bytes;
    try {
      bytes = Base64.getUrlDecoder().decode(text.strip());
    } catch (IllegalArgumentException e) {
      throw malformed();
    }
    if (bytes.length <= FIXED_BYTES
        || !Arrays.equals(checksum(bytes, filter), Arrays.copyOf(bytes, CHECKSUM_BYTES))) {
      throw malformed();
    }
    ByteBuffer token = ByteBuffer.wrap(bytes).position(CHECKSUM_BYTES);
    Instant claimTime = Instant.EPOCH.plus(token.getLong(), ChronoUnit.MICROS);
    Hash keyHash = hash(token);
    Hash caller = hash(token);
    return new Position(claimTime, new Identity(keyHash, caller, UTF_8.decode(token).toString()));
  }

  private static Hash hash(ByteBuffer token) {
    byte[] bytes = new byte[Hash.BYTES];
    token.get(bytes);
    return Hash.fromBytes(bytes);
  }

  private static byte[] checksum(byte[] token, Filter filter) {
    String listing =
        "%s %s %s %s %s %s %s %s %s"
            .formatted(
                filter.keyHash(),
                filter.caller(),
                filter.state(),
                filter.method(),
                filter.start(),
                filter.end(),
                filter.parent(),
                filter.unfinished(),
                filter.labels().encode());
    Hash hash =
        Hash.sha256(
            Arrays.copyOfRange(token, CHECKSUM_BYTES, token.length), listing.getBytes(UTF_8));
    return Arrays.copyOf(hash.bytes(), CHECKSUM_BYTES);
  }

  private static IllegalArgumentException malformed() {
    return new IllegalArgumentException(
        "it is not the next_page_token of a listing with these filters");
  }
}
