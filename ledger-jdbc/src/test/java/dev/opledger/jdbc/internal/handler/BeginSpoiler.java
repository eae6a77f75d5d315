package dev.opledger.jdbc.internal.handler;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import java.io.FilterOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.net.InetAddress;
import java.net.Socket;
import java.util.concurrent.atomic.AtomicBoolean;
import javax.net.SocketFactory;

/** Sockets that misspell one BEGIN. It then fails on the server, as it would by a cancel. */
public final class BeginSpoiler extends SocketFactory {
  private static final AtomicBoolean ARMED = new AtomicBoolean();

  static void spoilNext() {
    ARMED.set(true);
  }

  @Override
  public Socket createSocket() {
    return new Socket() {
      @Override
      public OutputStream getOutputStream() throws IOException {
        return new FilterOutputStream(super.getOutputStream()) {
          @Override
          public void write(byte[] bytes, int offset, int length) throws IOException {
            String sent = new String(bytes, offset, length, ISO_8859_1);
            boolean spoils = sent.contains("BEGIN") && ARMED.getAndSet(false);
            out.write((spoils ? sent.replaceFirst("BEGIN", "BEGUN") : sent).getBytes(ISO_8859_1));
          }
        };
      }
    };
  }

  @Override
  public Socket createSocket(String host, int port) {
    throw new UnsupportedOperationException();
  }

  @Override
  public Socket createSocket(InetAddress host, int port) {
    throw new UnsupportedOperationException();
  }

  @Override
  public Socket createSocket(String host, int port, InetAddress local, int localPort) {
    throw new UnsupportedOperationException();
  }

  @Override
  public Socket createSocket(InetAddress host, int port, InetAddress local, int localPort) {
    throw new UnsupportedOperationException();
  }
}
