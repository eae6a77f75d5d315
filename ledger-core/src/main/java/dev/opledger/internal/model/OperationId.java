package dev.opledger.internal.model;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.HexFormat;
import java.util.Locale;
import java.util.regex.Pattern;

/**
 * An operation's public name: {@code op1_}, then in hex the first 6 bytes of the key hash and the
 * first 16 of a hash of the whole identity. The first part leads to the row through the primary
 * key, so the id needs no column or index of its own; the second makes it unique.
 */
public record OperationId(String text) {
  private static final String PREFIX = "op1_";
  private static final int KEY_BYTES = 6;
  private static final int IDENTITY_BYTES = 16;
  private static final int SPLIT = PREFIX.length() + 2 * KEY_BYTES;
  public static final Pattern FORM =
      Pattern.compile(PREFIX + "[0-9a-f]{" + 2 * (KEY_BYTES + IDENTITY_BYTES) + "}");
  private static final HexFormat HEX = HexFormat.of();

  static OperationId of(Identity identity) {
    byte[] key = identity.keyHash().bytes();
    Hash whole = Hash.sha256(key, identity.caller().bytes(), identity.method().getBytes(UTF_8));
    return new OperationId(
        PREFIX
            + HEX.formatHex(key, 0, KEY_BYTES)
            + HEX.formatHex(whole.bytes(), 0, IDENTITY_BYTES));
  }

  /**
   * Reads an id as a person pasted it.
   *
   * @throws IllegalArgumentException if it is malformed
   */
  public static OperationId parse(String typed) {
    String text = typed.strip().toLowerCase(Locale.ROOT);
    if (!FORM.matcher(text).matches()) {
      throw new IllegalArgumentException("an operation id is op1_ and 44 hex digits");
    }
    return new OperationId(text);
  }

  public byte[] keyHashPrefix() {
    return HEX.parseHex(text, PREFIX.length(), SPLIT);
  }

  public byte[] identityHashPrefix() {
    return HEX.parseHex(text, SPLIT, text.length());
  }

  @Override
  public String toString() {
    return text;
  }
}
