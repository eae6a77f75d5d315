package dev.opledger.server.telemetry;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.ByteArrayOutputStream;
import java.io.PrintStream;

/** Catches this JVM's log. */
public final class StandardError {
  private StandardError() {}

  public static String during(Runnable work) {
    PrintStream original = System.err;
    ByteArrayOutputStream written = new ByteArrayOutputStream();
    System.setErr(new PrintStream(written, true, UTF_8));
    try {
      work.run();
    } finally {
      System.setErr(original);
    }
    return written.toString(UTF_8);
  }
}
