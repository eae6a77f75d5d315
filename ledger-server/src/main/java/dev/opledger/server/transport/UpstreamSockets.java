package dev.opledger.server.transport;

import static java.util.Objects.requireNonNull;

import io.grpc.netty.shaded.io.grpc.netty.NettyChannelBuilder;
import io.grpc.netty.shaded.io.netty.channel.Channel;
import io.grpc.netty.shaded.io.netty.channel.ChannelDuplexHandler;
import io.grpc.netty.shaded.io.netty.channel.ChannelHandlerContext;
import io.grpc.netty.shaded.io.netty.channel.EventLoopGroup;
import io.grpc.netty.shaded.io.netty.channel.MultiThreadIoEventLoopGroup;
import io.grpc.netty.shaded.io.netty.channel.nio.NioIoHandler;
import io.grpc.netty.shaded.io.netty.channel.socket.nio.NioSocketChannel;
import io.grpc.netty.shaded.io.netty.handler.codec.http2.Http2Connection;
import io.grpc.netty.shaded.io.netty.handler.codec.http2.Http2ConnectionHandler;
import io.grpc.netty.shaded.io.netty.handler.codec.http2.Http2Exception;
import io.grpc.netty.shaded.io.netty.handler.codec.http2.Http2FrameListenerDecorator;
import io.grpc.netty.shaded.io.netty.handler.codec.http2.Http2Headers;
import io.grpc.netty.shaded.io.netty.handler.codec.http2.Http2LocalFlowController;
import io.grpc.netty.shaded.io.netty.handler.codec.http2.Http2Settings;
import io.grpc.netty.shaded.io.netty.handler.codec.http2.Http2Stream;
import io.grpc.netty.shaded.io.netty.util.concurrent.DefaultThreadFactory;

/**
 * Connections on which an upstream can be made to wait. gRPC has no way to do that: once it is
 * asked for a message it takes all of it, and it always takes headers and trailers.
 */
public final class UpstreamSockets {
  /** Every stream starts with this window, so it is what a waiting response holds off the heap. */
  private static final int FIRST_WINDOW_BYTES = 64 << 10;

  /**
   * A connection's window bounds no memory, since gRPC refills it as bytes arrive. It only has to
   * be wide enough that calls do not wait for each other's round trips.
   */
  private static final int CONNECTION_WINDOW_BYTES = 16 << 20;

  private static final ThreadLocal<Stream> ANSWERING = new ThreadLocal<>();

  private final EventLoopGroup threads =
      new MultiThreadIoEventLoopGroup(
          new DefaultThreadFactory("opledger-socket", /* daemon= */ true),
          NioIoHandler.newFactory());
  private final int windowBytes;

  public UpstreamSockets(int windowBytes) {
    this.windowBytes = windowBytes;
  }

  /** The stream whose headers or trailers have just come. Only a tracer hearing them may ask. */
  public static Stream answering() {
    return requireNonNull(ANSWERING.get());
  }

  /** A handshake has a time limit in any case. {@code closeWhenSilent} sets one for the rest. */
  public NettyChannelBuilder applyTo(NettyChannelBuilder channel, boolean closeWhenSilent) {
    return channel
        .eventLoopGroup(threads)
        .channelFactory(() -> newSocket(new SilenceWatch(closeWhenSilent)))
        .flowControlWindow(Math.min(windowBytes, FIRST_WINDOW_BYTES));
  }

  private Channel newSocket(SilenceWatch watch) {
    Channel socket = new NioSocketChannel();
    socket.pipeline().addFirst(watch, new SocketHandler(watch));
    return socket;
  }

  /** One call's flow control. Stop it on the socket's thread, and start it again from any. */
  public record Stream(Channel socket, Http2LocalFlowController windows, Http2Stream stream) {
    /** The upstream can still use what is left of the window. */
    public void closeWindow() {
      setWindow(0);
    }

    public void openWindow(int bytes) {
      socket.eventLoop().execute(() -> setWindow(bytes));
    }

    /** Stops every stream of this connection, by not reading its socket. */
    public void pauseConnection() {
      socket.config().setAutoRead(false);
    }

    public void resumeConnection() {
      socket.eventLoop().execute(() -> socket.config().setAutoRead(true));
    }

    private void setWindow(int bytes) {
      // gRPC goes on reading the messages that a closed stream has left behind.
      if (stream.state() == Http2Stream.State.CLOSED) {
        return;
      }
      try {
        windows.incrementWindowSize(stream, bytes - windows.initialWindowSize(stream));
        socket.flush();
      } catch (Http2Exception e) {
        socket.pipeline().fireExceptionCaught(e);
      }
    }
  }

  private final class SocketHandler extends ChannelDuplexHandler {
    private final SilenceWatch watch;
    private boolean prepared;

    SocketHandler(SilenceWatch watch) {
      this.watch = watch;
    }

    /** gRPC adds its HTTP/2 handler only after any TLS handshake. */
    @Override
    public void channelRead(ChannelHandlerContext context, Object bytes) {
      Http2ConnectionHandler http2 =
          prepared ? null : context.pipeline().get(Http2ConnectionHandler.class);
      if (http2 != null) {
        prepared = true;
        http2.decoder().frameListener(new StreamFinder(http2, watch));
        streamOf(context, http2.connection(), 0)
            .setWindow(Math.max(CONNECTION_WINDOW_BYTES, windowBytes));
      }
      context.fireChannelRead(bytes);
    }

    /** Netty's HTTP/2 handler asks for more even when the connection is paused. */
    @Override
    public void read(ChannelHandlerContext context) {
      if (context.channel().config().isAutoRead()) {
        context.read();
      }
    }
  }

  /** gRPC does not say which HTTP/2 stream a call has, but tells its tracers from inside this. */
  private static final class StreamFinder extends Http2FrameListenerDecorator {
    private final Http2Connection connection;

    private final SilenceWatch watch;

    StreamFinder(Http2ConnectionHandler http2, SilenceWatch watch) {
      super(http2.decoder().frameListener());
      this.connection = http2.connection();
      this.watch = watch;
    }

    @Override
    public void onSettingsRead(ChannelHandlerContext context, Http2Settings settings)
        throws Http2Exception {
      watch.markGreeted();
      super.onSettingsRead(context, settings);
    }

    @Override
    public void onHeadersRead(
        ChannelHandlerContext context,
        int id,
        Http2Headers headers,
        int dependency,
        short weight,
        boolean exclusive,
        int padding,
        boolean last)
        throws Http2Exception {
      ANSWERING.set(streamOf(context, connection, id));
      try {
        super.onHeadersRead(context, id, headers, dependency, weight, exclusive, padding, last);
      } finally {
        ANSWERING.remove();
      }
    }
  }

  private static Stream streamOf(ChannelHandlerContext context, Http2Connection http2, int id) {
    return new Stream(context.channel(), http2.local().flowController(), http2.stream(id));
  }
}
