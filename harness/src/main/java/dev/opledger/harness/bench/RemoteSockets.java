package dev.opledger.harness.bench;

import dev.opledger.fixtures.UnconnectedSockets;
import java.io.FilterOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.net.Socket;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;

/** Sockets that add 1 ms to each round trip, as a database on another machine does. */
public final class RemoteSockets extends UnconnectedSockets {
  /** For a URL. */
  static final String PARAMETER = "socketFactory=" + RemoteSockets.class.getName();

  private static final long DELAY_NANOS = TimeUnit.MILLISECONDS.toNanos(1);

  @Override
  public Socket createSocket() {
    return new Socket() {
      @Override
      public OutputStream getOutputStream() throws IOException {
        return new FilterOutputStream(super.getOutputStream()) {
          /** The driver buffers, and every request of the benchmark fits in one write. */
          @Override
          public void write(byte[] bytes, int offset, int length) throws IOException {
            long due = System.nanoTime() + DELAY_NANOS;
            while (due - System.nanoTime() > 0) {
              LockSupport.parkNanos(due - System.nanoTime());
            }
            out.write(bytes, offset, length);
          }
        };
      }
    };
  }
}
