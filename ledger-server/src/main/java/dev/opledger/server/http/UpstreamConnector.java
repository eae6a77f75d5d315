package dev.opledger.server.http;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.SelectableChannel;
import java.nio.channels.SelectionKey;
import java.nio.channels.SocketChannel;
import java.util.stream.Stream;
import org.eclipse.jetty.io.ClientConnector;
import org.eclipse.jetty.io.EndPoint;
import org.eclipse.jetty.io.ManagedSelector;
import org.eclipse.jetty.io.SocketChannelEndPoint;

/**
 * Makes connections on which only a read can fail. An upstream may refuse a request and close
 * without reading its body. Jetty would then report the failed write, and drop the answer that has
 * come.
 */
final class UpstreamConnector extends ClientConnector {
  @Override
  protected EndPoint newEndPoint(
      SelectableChannel channel, ManagedSelector selector, SelectionKey key) {
    return new SocketChannelEndPoint((SocketChannel) channel, selector, key, getScheduler()) {
      @Override
      public boolean flush(ByteBuffer... buffers) throws IOException {
        try {
          return super.flush(buffers);
        } catch (IOException closedByTheUpstream) {
          if (!isOpen()) {
            throw closedByTheUpstream;
          }
          Stream.of(buffers).forEach(buffer -> buffer.position(buffer.limit()));
          return true;
        }
      }
    };
  }
}
