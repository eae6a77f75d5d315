package dev.opledger.testkit.internal;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.nio.charset.StandardCharsets.UTF_8;

import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.util.List;

/** One request to PostgreSQL, as a {@link PostgresRelay} sees it. */
public final class RoundTrip {
  private final List<String> statements;
  private final byte[] bytes;

  RoundTrip(List<String> statements, byte[] bytes) {
    this.statements = List.copyOf(statements);
    this.bytes = bytes;
  }

  /** The text of each statement that it runs, prepared ones included. */
  public List<String> statements() {
    return statements;
  }

  /** The request as it was sent, parameters included. */
  public byte[] bytes() {
    return bytes.clone();
  }

  /** Whether it names an operation with this idempotency key. */
  public boolean isAbout(String key) {
    return new String(bytes, ISO_8859_1).contains(new String(hashOf(key), ISO_8859_1));
  }

  private static byte[] hashOf(String key) {
    try {
      return MessageDigest.getInstance("SHA-256").digest(key.getBytes(UTF_8));
    } catch (NoSuchAlgorithmException e) {
      throw new AssertionError("every JDK has SHA-256", e);
    }
  }
}
