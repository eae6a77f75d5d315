package dev.opledger.internal.model;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.Objects.requireNonNullElse;

import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * A handler's answer, as duplicates get it. Its arrays are shared, and nobody changes them.
 *
 * @param code 0 for a success. Otherwise a gRPC status code, or an HTTP status of 4xx less 300
 * @param headers null if the answer was trailers-only
 * @param body null if there was no response or it was not kept; an empty response is empty
 */
@SuppressWarnings("ArrayRecordComponent") // Bodies are megabytes; copying them would be felt.
public record Outcome(
    int code,
    String message,
    @Nullable List<Entry> headers,
    List<Entry> trailers,
    byte @Nullable [] body) {
  private static final byte FORMAT_VERSION = 1;
  private static final int ABSENT = -1;
  private static final int OK = 0;
  private static final int FAILED_PRECONDITION = 9;

  private static final String HTTP_STATUS = ":status";
  private static final int HTTP_CODE_OFFSET = 300;

  /** One header or trailer. */
  public record Entry(String name, byte[] value) {}

  /** A success with no metadata. */
  public static Outcome success(byte @Nullable [] body) {
    return new Outcome(OK, "", List.of(), List.of(), body);
  }

  public static Outcome refusal(String message) {
    return new Outcome(FAILED_PRECONDITION, message, null, List.of(), null);
  }

  /**
   * The same answer with an HTTP status as its first header. A refusal has it in its code too,
   * since that is all that a redaction leaves.
   */
  public Outcome withHttpStatus(int status) {
    List<Entry> all = new ArrayList<>(requireNonNullElse(headers, List.of()));
    all.add(0, new Entry(HTTP_STATUS, Integer.toString(status).getBytes(UTF_8)));
    boolean inCode = !isSuccess() && status / 100 == 4;
    return new Outcome(inCode ? status - HTTP_CODE_OFFSET : code, message, all, trailers, body);
  }

  /** For an HTTP operation. One that a finding gave no status has 200 or 400. */
  public int httpStatus() {
    if (headers != null && !headers.isEmpty() && headers.get(0).name().equals(HTTP_STATUS)) {
      return Integer.parseInt(new String(headers.get(0).value(), UTF_8));
    }
    return isSuccess() ? 200 : Math.max(400, code + HTTP_CODE_OFFSET);
  }

  public boolean isSuccess() {
    return code == OK;
  }

  public int bodyBytes() {
    return body == null ? 0 : body.length;
  }

  /** The size of all that travels as headers and trailers, the status message included. */
  public int metadataBytes() {
    return message.getBytes(UTF_8).length + sizeOf(headers) + sizeOf(trailers);
  }

  /** What is kept of an answer that is too large to store. */
  public Outcome stripped() {
    return new Outcome(code, Text.clean(message), null, List.of(), null);
  }

  public boolean sameAs(@Nullable Outcome other) {
    return other != null && Arrays.equals(encode(), other.encode());
  }

  /** The stored form. */
  public byte[] encode() {
    int entries = (headers == null ? 0 : headers.size()) + trailers.size();
    int lengths = Integer.BYTES * (4 + 2 * entries);
    ByteBuffer out = ByteBuffer.allocate(2 + lengths + metadataBytes() + bodyBytes());
    out.put(FORMAT_VERSION).put((byte) code);
    putBytes(out, message.getBytes(UTF_8));
    putEntries(out, headers);
    putEntries(out, trailers);
    putBytes(out, body);
    return out.array();
  }

  /** Reads the stored form. */
  public static Outcome decode(byte[] stored) {
    ByteBuffer in = ByteBuffer.wrap(stored);
    byte version = in.get();
    if (version != FORMAT_VERSION) {
      throw new IllegalArgumentException("a stored outcome has unknown format " + version);
    }
    int code = Byte.toUnsignedInt(in.get());
    String message = new String(getBytes(in, in.getInt()), UTF_8);
    int headerCount = in.getInt();
    List<Entry> headers = headerCount == ABSENT ? null : getEntries(in, headerCount);
    List<Entry> trailers = getEntries(in, in.getInt());
    int bodyLength = in.getInt();
    return new Outcome(
        code, message, headers, trailers, bodyLength == ABSENT ? null : getBytes(in, bodyLength));
  }

  private static int sizeOf(@Nullable List<Entry> entries) {
    int size = 0;
    if (entries != null) {
      for (Entry entry : entries) {
        size += entry.name().length() + entry.value().length;
      }
    }
    return size;
  }

  private static void putEntries(ByteBuffer out, @Nullable List<Entry> entries) {
    if (entries == null) {
      out.putInt(ABSENT);
      return;
    }
    out.putInt(entries.size());
    for (Entry entry : entries) {
      putBytes(out, entry.name().getBytes(UTF_8));
      putBytes(out, entry.value());
    }
  }

  private static void putBytes(ByteBuffer out, byte @Nullable [] bytes) {
    if (bytes == null) {
      out.putInt(ABSENT);
    } else {
      out.putInt(bytes.length).put(bytes);
    }
  }

  private static List<Entry> getEntries(ByteBuffer in, int count) {
    List<Entry> entries = new ArrayList<>();
    for (int i = 0; i < count; i++) {
      String name = new String(getBytes(in, in.getInt()), UTF_8);
      entries.add(new Entry(name, getBytes(in, in.getInt())));
    }
    return entries;
  }

  private static byte[] getBytes(ByteBuffer in, int length) {
    byte[] bytes = new byte[length];
    in.get(bytes);
    return bytes;
  }
}
