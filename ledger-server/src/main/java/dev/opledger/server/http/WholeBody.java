package dev.opledger.server.http;

import com.google.protobuf.ByteString;
import org.eclipse.jetty.io.Content;
import org.eclipse.jetty.util.BufferUtil;
import org.jspecify.annotations.Nullable;

/** Reads a body into memory, as there is room for it. */
final class WholeBody implements Runnable {
  interface Listener {
    /** Returns whether to read on at once. If not, reading goes on when {@code resume} is run. */
    boolean mayReadOn(int addedBytes, int totalBytes, Runnable resume);

    /** {@code body} is null if it is over the limit. */
    void onBody(byte @Nullable [] body);

    void onBroken(Throwable failure);
  }

  private final Content.Source source;
  private final int limitBytes;
  private final Listener listener;
  private final ByteString.Output bytes = ByteString.newOutput();

  WholeBody(Content.Source source, int limitBytes, Listener listener) {
    this.source = source;
    this.limitBytes = limitBytes;
    this.listener = listener;
  }

  @Override
  public void run() {
    while (true) {
      Content.Chunk chunk = source.read();
      if (chunk == null) {
        source.demand(this);
        return;
      } else if (Content.Chunk.isFailure(chunk)) {
        listener.onBroken(chunk.getFailure());
        return;
      }
      byte[] part = BufferUtil.toArray(chunk.getByteBuffer());
      boolean last = chunk.isLast();
      chunk.release();
      if (part.length > limitBytes - bytes.size()) {
        listener.onBody(null);
        return;
      }
      bytes.write(part, 0, part.length);
      if (last) {
        byte[] whole = bytes.toByteString().toByteArray();
        bytes.reset();
        listener.onBody(whole);
        return;
      } else if (!listener.mayReadOn(part.length, bytes.size(), () -> source.demand(this))) {
        return;
      }
    }
  }
}
