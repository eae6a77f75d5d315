package dev.opledger.server.proxy;

import com.google.common.primitives.Bytes;
import dev.opledger.server.runtime.MemoryBudget;
import io.grpc.ClientCall;
import io.grpc.Decompressor;
import io.grpc.ForwardingClientCallListener.SimpleForwardingClientCallListener;
import io.grpc.Metadata;
import io.grpc.Status;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Consumer;
import java.util.zip.GZIPInputStream;
import java.util.zip.InflaterInputStream;
import org.jspecify.annotations.Nullable;

/**
 * Inflates an upstream's responses a part at a time, as the {@link MemoryBudget} has room. gRPC
 * would inflate each at once, and it may grow a thousandfold.
 */
final class InflatingListener extends SimpleForwardingClientCallListener<RawMessage> {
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

  private final Consumer<String> cancel;
  private final MemoryBudget.Account account;
  private final Upstream upstream;
  private volatile boolean gzip;
  private volatile @Nullable Status unreadable;

  // Guarded by this. gRPC can report the end of a call while its last response waits for room.
  private int inflating;
  private @Nullable Runnable closeWhenInflated;

  InflatingListener(
      ClientCall.Listener<RawMessage> next,
      Consumer<String> cancel,
      MemoryBudget.Account account,
      Upstream upstream) {
    super(next);
    this.cancel = cancel;
    this.account = account;
    this.upstream = upstream;
  }

  /** Keeps gRPC from inflating the messages that follow: it obeys the header's last value. */
  static void postpone(Metadata headers) {
    String encoding = headers.get(ENCODING);
    if (GZIP.equals(encoding) || "deflate".equals(encoding)) {
      headers.put(ENCODING, POSTPONED.getMessageEncoding());
    }
  }

  @Override
  public void onHeaders(Metadata headers) {
    headers.remove(ENCODING, POSTPONED.getMessageEncoding());
    gzip = GZIP.equals(headers.get(ENCODING));
    super.onHeaders(headers);
  }

  @Override
  public void onMessage(RawMessage response) {
    if (!response.compressed) {
      super.onMessage(response);
      return;
    }
    synchronized (this) {
      inflating++;
    }
    InputStream wire = new ByteArrayInputStream(response.bytes);
    try {
      InputStream in = gzip ? new GZIPInputStream(wire) : new InflaterInputStream(wire);
      inflate(in, new ArrayList<>(), 0, MemoryBudget.FREE_BYTES + 1);
    } catch (IOException e) {
      fail(RawMessage.CORRUPT.withCause(e));
    }
  }

  private void inflate(InputStream in, List<byte[]> parts, long before, int wanted) {
    int maxBytes = upstream.limits().relayedBytes();
    try {
      byte[] part = in.readNBytes(wanted);
      parts.add(part);
      long total = before + part.length;
      if (part.length == wanted && total <= maxBytes) {
        int more = (int) Math.min(3 * total, maxBytes + 1L - total);
        Runnable next = () -> inflate(in, parts, total, more);
        account.whenRoomFor(more, () -> upstream.callbacks.execute(next));
        return;
      }
      in.close();
      if (total > maxBytes) {
        String why = "Decompressed gRPC message exceeds maximum size " + maxBytes;
        fail(Status.RESOURCE_EXHAUSTED.withDescription(why));
        return;
      }
      account.responseArrived(total);
      super.onMessage(RawMessage.inflated(Bytes.concat(parts.toArray(byte[][]::new))));
      endInflating();
    } catch (IOException e) {
      fail(RawMessage.CORRUPT.withCause(e));
    }
  }

  private void fail(Status why) {
    unreadable = why;
    cancel.accept("a response could not be inflated");
    endInflating();
  }

  private void endInflating() {
    Runnable close;
    synchronized (this) {
      close = --inflating == 0 ? closeWhenInflated : null;
    }
    if (close != null) {
      close.run();
    }
  }

  @Override
  public void onClose(Status status, Metadata trailers) {
    synchronized (this) {
      if (inflating > 0) {
        closeWhenInflated = () -> onClose(status, trailers);
        return;
      }
    }
    Status failure = unreadable;
    if (failure == null) {
      super.onClose(status, trailers);
    } else {
      super.onClose(failure, new Metadata());
    }
  }
}
