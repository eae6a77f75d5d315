package dev.opledger.harness.bench;

import dev.opledger.fixtures.InterceptedSockets;
import java.io.IOException;
import java.io.OutputStream;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;

/** Sockets that add 1 ms to each round trip, as a database on another machine does. */
public final class RemoteSockets extends InterceptedSockets {
  /** For a URL. */
  static final String PARAMETER = "socketFactory=" + RemoteSockets.class.getName();

  private static final long DELAY_NANOS = TimeUnit.MILLISECONDS.toNanos(1);

  @Override
  protected void passOn(byte[] bytes, int offset, int length, OutputStream server)
      throws IOException {
    long due = System.nanoTime() + DELAY_NANOS;
    while (due - System.nanoTime() > 0) {
      LockSupport.parkNanos(due - System.nanoTime());
    }
    server.write(bytes, offset, length);
  }
}
