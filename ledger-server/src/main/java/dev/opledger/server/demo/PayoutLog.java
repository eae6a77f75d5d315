package dev.opledger.server.demo;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.nio.file.StandardOpenOption.APPEND;
import static java.nio.file.StandardOpenOption.CREATE;
import static java.nio.file.StandardOpenOption.DSYNC;

import dev.opledger.demo.v1.PayoutRequest;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Locale;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * Stands in for a payment provider: an effect that no database transaction can undo. A payout is
 * one line of {@code payouts.log}, with the operation id, payee, amount and memo between tabs.
 * Thread-safe, and several processes may share the file.
 */
public final class PayoutLog {
  private static final Pattern NEEDS_ESCAPE = Pattern.compile("[\\\\\\p{Cc}\\p{Zl}\\p{Zp}]");

  private final Path file;

  /** Opens the log in a directory, creating both if need be. */
  public PayoutLog(Path directory) throws IOException {
    file = Files.createDirectories(directory).resolve("payouts.log");
    FileChannel.open(file, CREATE, APPEND).close();
  }

  void append(String operationId, PayoutRequest payout) throws IOException {
    String line =
        String.join(
            "\t",
            operationId,
            escape(payout.getPayee()),
            Long.toString(payout.getAmount()),
            escape(payout.getMemo()));
    // One write for the whole line, so that concurrent payouts never interleave.
    try (FileChannel channel = FileChannel.open(file, CREATE, APPEND, DSYNC)) {
      ByteBuffer bytes = ByteBuffer.wrap((line + "\n").getBytes(UTF_8));
      while (bytes.hasRemaining()) {
        channel.write(bytes);
      }
    }
  }

  /** Keeps a client's text from starting a line or a column of its own. */
  private static String escape(String text) {
    return NEEDS_ESCAPE
        .matcher(text)
        .replaceAll(match -> Matcher.quoteReplacement(escape(match.group().charAt(0))));
  }

  private static String escape(char special) {
    return switch (special) {
      case '\\' -> "\\\\";
      case '\n' -> "\\n";
      case '\t' -> "\\t";
      default -> String.format(Locale.ROOT, "\\u%04x", (int) special);
    };
  }
}
