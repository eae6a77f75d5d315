package dev.opledger.jdbc.internal.handler;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import dev.opledger.fixtures.InterceptedSockets;
import java.io.IOException;
import java.io.OutputStream;
import java.util.concurrent.atomic.AtomicBoolean;

/** Sockets that misspell one BEGIN. It then fails on the server, as it would by a cancel. */
public final class BeginSpoiler extends InterceptedSockets {
  private static final AtomicBoolean ARMED = new AtomicBoolean();

  static void spoilNext() {
    ARMED.set(true);
  }

  @Override
  protected void passOn(byte[] bytes, int offset, int length, OutputStream server)
      throws IOException {
    String sent = new String(bytes, offset, length, ISO_8859_1);
    boolean spoils = sent.contains("BEGIN") && ARMED.getAndSet(false);
    server.write((spoils ? sent.replaceFirst("BEGIN", "BEGUN") : sent).getBytes(ISO_8859_1));
  }
}
