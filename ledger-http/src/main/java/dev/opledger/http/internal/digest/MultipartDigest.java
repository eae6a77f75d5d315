package dev.opledger.http.internal.digest;

import static java.nio.charset.StandardCharsets.UTF_8;

import dev.opledger.http.internal.wire.HeaderMap;
import dev.opledger.internal.model.Hash;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.security.DigestInputStream;
import java.security.MessageDigest;
import java.util.Locale;
import org.apache.james.mime4j.MimeException;
import org.apache.james.mime4j.stream.EntityState;
import org.apache.james.mime4j.stream.MimeConfig;
import org.apache.james.mime4j.stream.MimeTokenStream;
import org.apache.james.mime4j.stream.RecursionMode;
import org.jspecify.annotations.Nullable;

/** Hashes the parts of a multipart body in their order, and not the boundary between them. */
public final class MultipartDigest {
  private static final MimeConfig STRICT =
      MimeConfig.custom().setStrictParsing(true).setMaxLineLen(-1).setMaxContentLen(-1).build();

  private final Digester out = new Digester();

  /** Returns null if the body is malformed. */
  static @Nullable Hash of(String contentType, byte[] body) {
    MultipartDigest digest = new MultipartDigest();
    MimeTokenStream parts = new MimeTokenStream(STRICT);
    HeaderMap headers = null;
    try {
      parts.parseHeadless(new ByteArrayInputStream(body), contentType);
      for (EntityState at = parts.getState();
          at != EntityState.T_END_OF_STREAM;
          at = parts.next()) {
        if (at == EntityState.T_START_BODYPART) {
          // A part that is itself multipart, or a message, counts by its bytes.
          parts.setRecursionMode(RecursionMode.M_FLAT);
          headers = new HeaderMap();
        } else if (at == EntityState.T_FIELD && headers != null) {
          String line = new String(parts.getField().getRaw().toByteArray(), UTF_8);
          headers.add(parts.getField().getName(), line.substring(line.indexOf(':') + 1));
        } else if (at == EntityState.T_BODY && headers != null) {
          digest.add(headers, parts.getInputStream());
        }
      }
    } catch (IOException | MimeException malformed) {
      return null;
    }
    return headers == null ? null : digest.finish();
  }

  /** Reads one part. Only some clients give it a length. */
  public void add(HeaderMap headers, InputStream content) throws IOException {
    headers.remove(HeaderMap.CONTENT_LENGTH);
    headers.forEach(
        (name, value) -> out.tag('h').text(name.toLowerCase(Locale.ROOT)).text(value.strip()));
    MessageDigest bytes = Hash.newDigest();
    new DigestInputStream(content, bytes).transferTo(OutputStream.nullOutputStream());
    out.tag('c').hash(Hash.fromBytes(bytes.digest()));
  }

  public Hash finish() {
    return out.finish();
  }
}
