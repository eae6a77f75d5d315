package dev.opledger.server.proxy;

import com.google.common.primitives.Bytes;
import dev.opledger.server.runtime.MemoryBudget;
import io.grpc.Decompressor;
import io.grpc.Metadata;
import io.grpc.Status;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Executor;
import java.util.function.Consumer;
import java.util.zip.GZIPInputStream;
import java.util.zip.InflaterInputStream;
import org.jspecify.annotations.Nullable;

/**
 * Inflates a response a part at a time, as the {@link MemoryBudget} has room. gRPC would inflate it
 * all at once, and it may grow a thousandfold.
 *
 * @param inflated is given the whole response
 * @param failed is told instead why there is none
 */
record Inflation(
    MemoryBudget.Account account,
    Executor threads,
    int maxBytes,
    Consumer<byte[]> inflated,
    Consumer<Status> failed) {
  static final Metadata.Key<String> ENCODING =
      Metadata.Key.of("grpc-encoding", Metadata.ASCII_STRING_MARSHALLER);
  static final String GZIP = "gzip";

  /** The encoding under which gRPC hands on a compressed message as it came. */
  static final Decompressor POSTPONED =
      new Decompressor() {
        @Override
        public String getMessageEncoding() {
          return "postponed";
        }

        @Override
        public InputStream decompress(InputStream compressed) {
          return compressed;
        }
      };

  /** Keeps gRPC from inflating the messages that follow. Returns their encoding if it did. */
  static @Nullable String postpone(Metadata headers) {
    String encoding = headers.get(ENCODING);
    if (!GZIP.equals(encoding) && !"deflate".equals(encoding)) {
      return null;
    }
    headers.discardAll(ENCODING);
    headers.put(ENCODING, POSTPONED.getMessageEncoding());
    return encoding;
  }

  void start(byte[] compressed, boolean gzip) {
    InputStream wire = new ByteArrayInputStream(compressed);
    try {
      InputStream in = gzip ? new GZIPInputStream(wire) : new InflaterInputStream(wire);
      read(in, new ArrayList<>(), 0, MemoryBudget.FREE_BYTES + 1);
    } catch (IOException e) {
      corrupt(e);
    }
  }

  private void read(InputStream in, List<byte[]> parts, long before, int wanted) {
    try {
      byte[] part = in.readNBytes(wanted);
      parts.add(part);
      long total = before + part.length;
      if (part.length == wanted && total <= maxBytes) {
        int more = (int) Math.min(3 * total, maxBytes + 1L - total);
        account.whenRoomFor(more, () -> threads.execute(() -> read(in, parts, total, more)));
        return;
      }
      in.close();
      if (total > maxBytes) {
        String why = "Decompressed gRPC message exceeds maximum size " + maxBytes;
        failed.accept(Status.RESOURCE_EXHAUSTED.withDescription(why));
      } else {
        inflated.accept(Bytes.concat(parts.toArray(byte[][]::new)));
      }
    } catch (IOException e) {
      corrupt(e);
    }
  }

  private void corrupt(IOException cause) {
    failed.accept(Status.INTERNAL.withDescription("Corrupt compressed message").withCause(cause));
  }
}
