package dev.opledger.server.transport;

import io.grpc.netty.shaded.io.netty.channel.ChannelHandlerContext;
import io.grpc.netty.shaded.io.netty.handler.codec.http2.Http2ConnectionHandler;
import io.grpc.netty.shaded.io.netty.handler.codec.http2.Http2Settings;
import io.grpc.netty.shaded.io.netty.handler.timeout.IdleStateEvent;
import io.grpc.netty.shaded.io.netty.handler.timeout.IdleStateHandler;
import java.util.concurrent.Future;

/**
 * Closes a connection whose other end has fallen silent. gRPC would wait for ever for the end of
 * the handshake, and so would a quiet stream for its next message.
 *
 * <p>It asks for a sign of life with an empty SETTINGS frame, which every HTTP/2 peer must
 * acknowledge. gRPC servers hang up on a client that pings more often than every five minutes.
 */
final class SilenceWatch extends IdleStateHandler {
  private static final int PERIOD_SECONDS = 10;
  private static final int PERIODS_OF_PATIENCE = 3;

  private final boolean afterHandshake;
  private boolean greeted;
  private int silentPeriods;

  /** {@code afterHandshake} is false where every call has a deadline, and may yet be answered. */
  SilenceWatch(boolean afterHandshake) {
    super(PERIOD_SECONDS, 0, 0);
    this.afterHandshake = afterHandshake;
  }

  /** The other end has sent its HTTP/2 settings. */
  void markGreeted() {
    greeted = true;
  }

  @Override
  protected void channelIdle(ChannelHandlerContext context, IdleStateEvent silence) {
    // Nothing is heard on a connection that the proxy itself has paused.
    boolean reading = context.channel().config().isAutoRead();
    silentPeriods = !reading ? 0 : silence.isFirst() ? 1 : silentPeriods + 1;
    ChannelHandlerContext http2 = context.pipeline().context(Http2ConnectionHandler.class);
    if (!greeted || http2 == null || (afterHandshake && silentPeriods >= PERIODS_OF_PATIENCE)) {
      // From here, so that gRPC's handler does not first wait for its streams to end.
      Future<?> unused = context.close();
    } else if (afterHandshake && silentPeriods == 1) {
      Future<?> unused =
          ((Http2ConnectionHandler) http2.handler())
              .encoder()
              .writeSettings(http2, new Http2Settings(), http2.newPromise());
      http2.flush();
    }
  }
}
