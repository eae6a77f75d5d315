package dev.opledger.harness.chaos.library;

import java.io.FileOutputStream;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Instant;
import java.util.List;

/**
 * The handlers' outside world: a file that all their processes append to, and that no rollback,
 * crash or promotion takes a line from. Thread-safe.
 */
public final class Journal {
  public enum Deed {
    /** A handler began its script, whose name is the line's id. */
    BEGAN,
    PAID,
    CHARGED,
    /** A handler ended the ledger's transaction, before its timeout. */
    ESCAPED
  }

  public record Line(Deed deed, String key, String id, Instant time) {}

  private final Path file;

  public Journal(Path directory) {
    this.file = directory.resolve("journal.txt");
  }

  /** A stream, since an interrupt would close a channel with the line unwritten. */
  void add(Deed deed, String key, String id) throws IOException {
    String line = String.join("\t", deed.name(), key, id, Instant.now().toString()) + "\n";
    try (FileOutputStream out = new FileOutputStream(file.toFile(), true)) {
      out.write(line.getBytes(StandardCharsets.UTF_8));
    }
  }

  public List<Line> read() throws IOException {
    return Files.readAllLines(file).stream()
        .map(line -> line.split("\t", -1))
        .map(part -> new Line(Deed.valueOf(part[0]), part[1], part[2], Instant.parse(part[3])))
        .toList();
  }
}
