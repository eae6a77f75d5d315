package dev.opledger.server.startup;

import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import java.util.function.BiFunction;
import java.util.function.Function;
import java.util.function.Supplier;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * What a small file says, kept up to date while the process runs. A bad replacement is logged once,
 * and the last good value stays, or what {@link #whenBad} keeps of it. Thread-safe; {@link #get}
 * never touches the disk.
 *
 * <p>It compares bytes rather than times, which a swapped link or a restored copy can leave as they
 * were. New bytes are taken only when two looks in a row find them, because the first half of a
 * file that is being written may be valid by itself.
 */
public final class ReloadedFile<T> implements Supplier<T> {
  private static final Logger log = LoggerFactory.getLogger(ReloadedFile.class);
  private static final long PERIOD_MILLIS = 1000;
  private static final int MAX_MEBIBYTES = 4;

  /** A file, and the flag that names it. */
  public record Source(String flag, Path file) {
    /** Throws a {@link StartupException} that names the flag. */
    public byte[] read() {
      try (InputStream in = Files.newInputStream(file)) {
        byte[] bytes = in.readNBytes(MAX_MEBIBYTES << 20);
        if (in.read() >= 0) {
          throw new StartupException(flag + " " + file + " is over " + MAX_MEBIBYTES + " MiB");
        }
        return bytes;
      } catch (IOException e) {
        throw new StartupException("Cannot read " + flag, e);
      }
    }
  }

  private final List<Source> sources;
  private final Function<List<byte[]>, T> parser;
  private volatile T value;
  private volatile BiFunction<T, byte[], T> keeper = (last, content) -> last;

  // Only the timer uses these. Null stands for a file that could not be read.
  private byte @Nullable [][] lastSeen;
  private byte @Nullable [][] lastJudged;

  ReloadedFile(String flag, Path file, Function<byte[], T> parser) {
    this(List.of(new Source(flag, file)), contents -> parser.apply(contents.get(0)));
  }

  private ReloadedFile(List<Source> sources, Function<List<byte[]>, T> parser) {
    this.sources = sources;
    this.parser = parser;
    byte[][] bytes = read();
    value = parser.apply(List.of(bytes));
    lastSeen = bytes;
    lastJudged = bytes;
  }

  /**
   * Reads the file now, and again each second for the life of the process.
   *
   * @param parser is called once for each new content. It refuses one by throwing, with a message
   *     that is fit for the log.
   * @throws StartupException if the file cannot be read now
   */
  public static <T> ReloadedFile<T> watch(String flag, Path file, Function<byte[], T> parser) {
    return new ReloadedFile<>(flag, file, parser).start();
  }

  /** The same for files that are good only as a set. The parser gets them in this order. */
  public static <T> ReloadedFile<T> watchTogether(
      List<Source> sources, Function<List<byte[]>, T> parser) {
    return new ReloadedFile<>(sources, parser).start();
  }

  private ReloadedFile<T> start() {
    // A pipe, as the shell's <(...) makes, has given all that it had.
    if (sources.stream().map(Source::file).allMatch(Files::isRegularFile)) {
      var unused =
          Executors.newScheduledThreadPool(1, Daemons.named("reload"))
              .scheduleWithFixedDelay(
                  this::look, PERIOD_MILLIS, PERIOD_MILLIS, TimeUnit.MILLISECONDS);
    }
    return this;
  }

  /**
   * Has a bad replacement leave only a part of the last good value in use.
   *
   * @param keep gets that value and the first file's content, which is empty if it cannot be read
   */
  public ReloadedFile<T> whenBad(BiFunction<T, byte[], T> keep) {
    keeper = keep;
    return this;
  }

  @Override
  public T get() {
    return value;
  }

  /** Throws nothing, since the timer would then never call it again. */
  void look() {
    try {
      reloadIfChanged();
    } catch (RuntimeException | Error failure) {
      OutOfMemory.exitIfCauseOf(failure);
      T last = value;
      value = keeper.apply(last, lastSeen == null ? new byte[0] : lastSeen[0]);
      log.warn(
          value.equals(last)
              ? "The last good {} stays in use. {}"
              : "Of the last good {}, only what is still in the file stays in use. {}",
          sources.stream().map(Source::flag).collect(Collectors.joining(" with ")),
          Objects.requireNonNullElse(failure.getMessage(), failure.toString()));
    }
  }

  private void reloadIfChanged() {
    byte[][] bytes;
    try {
      sources.forEach(ReloadedFile::requireNoPipe);
      bytes = read();
    } catch (StartupException unreadable) {
      if (isNewAndSteady(null)) {
        throw unreadable;
      }
      return;
    }
    if (isNewAndSteady(bytes)) {
      value = parser.apply(List.of(bytes));
      sources.forEach(source -> log.info("Reloaded {} {}", source.flag(), source.file()));
    }
  }

  /** Opening one would wait for a writer, perhaps for ever. */
  private static void requireNoPipe(Source source) {
    if (Files.exists(source.file()) && !Files.isRegularFile(source.file())) {
      throw new StartupException(source.flag() + " " + source.file() + " is no longer a file");
    }
  }

  private boolean isNewAndSteady(byte @Nullable [][] bytes) {
    boolean steady = Arrays.deepEquals(bytes, lastSeen);
    lastSeen = bytes;
    if (!steady || Arrays.deepEquals(bytes, lastJudged)) {
      return false;
    }
    lastJudged = bytes;
    return true;
  }

  private byte[][] read() {
    return sources.stream().map(Source::read).toArray(byte[][]::new);
  }
}
