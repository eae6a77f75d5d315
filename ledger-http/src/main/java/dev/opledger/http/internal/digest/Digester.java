package dev.opledger.http.internal.digest;

import dev.opledger.internal.model.Hash;
import java.nio.ByteBuffer;
import java.security.MessageDigest;

/** Hashes values, each with its length, so that two different lists cannot give the same bytes. */
final class Digester {
  private final MessageDigest digest = Hash.newDigest();

  Digester tag(char tag) {
    digest.update((byte) tag);
    return this;
  }

  /** As UTF-16, since UTF-8 would turn every unpaired surrogate into the same question mark. */
  Digester text(String text) {
    ByteBuffer bytes = ByteBuffer.allocate(Integer.BYTES + Character.BYTES * text.length());
    bytes.putInt(text.length());
    for (int i = 0; i < text.length(); i++) {
      bytes.putChar(text.charAt(i));
    }
    digest.update(bytes.array());
    return this;
  }

  Digester hash(Hash hash) {
    digest.update(hash.bytes());
    return this;
  }

  /** Returns the hash, and starts over. */
  Hash finish() {
    return Hash.fromBytes(digest.digest());
  }
}
