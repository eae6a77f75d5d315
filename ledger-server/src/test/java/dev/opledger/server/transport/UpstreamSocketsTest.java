package dev.opledger.server.transport;

import static org.assertj.core.api.Assertions.assertThat;

import io.grpc.ManagedChannel;
import io.grpc.netty.shaded.io.grpc.netty.NettyChannelBuilder;
import java.io.DataInputStream;
import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.ByteBuffer;
import java.util.HexFormat;
import org.junit.jupiter.api.Test;

class UpstreamSocketsTest {
  private static final int WINDOW_BYTES = 256 << 10;
  private static final int PREFACE_BYTES = 24;
  private static final int INITIAL_WINDOW_BYTES = 65_535;
  private static final int PING = 6;
  private static final int WINDOW_UPDATE = 8;
  private static final byte[] SETTINGS_AND_PING =
      HexFormat.of().parseHex("000000040000000000" + "000008060000000000" + "0000000000000000");

  /** Or all responses together get one window for each round trip, and time out as unknowns. */
  @Test
  void callsOnOneConnectionDoNotShareOneWindow() throws IOException {
    assertThat(connectionWindow(WINDOW_BYTES)).isGreaterThanOrEqualTo(32L * WINDOW_BYTES);
  }

  @Test
  void connectionWindowStaysWithinWhatHttp2Allows() throws IOException {
    assertThat(connectionWindow(1 << 30)).isBetween(1L << 30, (long) Integer.MAX_VALUE);
  }

  /** Plays the upstream, and adds up what it is granted until its ping is answered. */
  private static long connectionWindow(int windowBytes) throws IOException {
    try (ServerSocket upstream = new ServerSocket(0, 1, InetAddress.getLoopbackAddress())) {
      ManagedChannel channel =
          new UpstreamSockets(windowBytes)
              .applyTo(NettyChannelBuilder.forAddress(upstream.getLocalSocketAddress()), false)
              .usePlaintext()
              .build();
      channel.getState(/* requestConnection= */ true);
      upstream.setSoTimeout(60_000);
      try (Socket socket = upstream.accept()) {
        socket.setSoTimeout(60_000);
        DataInputStream in = new DataInputStream(socket.getInputStream());
        in.skipNBytes(PREFACE_BYTES);
        socket.getOutputStream().write(SETTINGS_AND_PING);
        long window = INITIAL_WINDOW_BYTES;
        for (int type = 0; type != PING; ) {
          int lengthAndType = in.readInt();
          type = lengthAndType & 0xff;
          in.skipNBytes(Byte.BYTES + Integer.BYTES);
          ByteBuffer body = ByteBuffer.wrap(in.readNBytes(lengthAndType >>> 8));
          window += type == WINDOW_UPDATE ? body.getInt() : 0;
        }
        return window;
      } finally {
        channel.shutdownNow();
      }
    }
  }
}
