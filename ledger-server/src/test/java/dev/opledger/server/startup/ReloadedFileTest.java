package dev.opledger.server.startup;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.server.telemetry.StandardError;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;

class ReloadedFileTest {
  private final List<String> parsed = new ArrayList<>();
  private Path file;
  private ReloadedFile<Integer> number;

  @BeforeEach
  void open(@TempDir Path directory) throws IOException {
    file = Files.writeString(directory.resolve("number"), "1");
    number =
        new ReloadedFile<>(
            "--number",
            file,
            bytes -> {
              parsed.add(new String(bytes, UTF_8));
              if (new String(bytes, UTF_8).equals("deep")) {
                throw new StackOverflowError();
              }
              return Integer.valueOf(new String(bytes, UTF_8));
            });
  }

  @Test
  void aFileCaughtHalfWrittenIsNotUsed() throws IOException {
    Files.writeString(file, "2");
    look(1);
    Files.writeString(file, "25");
    look(2);

    assertThat(number.get()).isEqualTo(25);
    assertThat(parsed).containsExactly("1", "25");
  }

  @Test
  void aBadOrMissingFileLeavesTheLastValueUntilAGoodOneComes() throws IOException {
    Files.writeString(file, "two");
    look(5);
    Files.delete(file);
    look(5);
    assertThat(number.get()).isEqualTo(1);

    Files.writeString(file, "3");
    look(5);
    assertThat(number.get()).isEqualTo(3);
    assertThat(parsed).containsExactly("1", "two", "3");
  }

  @Test
  void aBadOrMissingFileCanNarrowTheLastValue() throws IOException {
    number.whenBad((last, content) -> 10 * last + content.length);

    Files.writeString(file, "two");
    look(5);
    assertThat(number.get()).isEqualTo(13);

    Files.delete(file);
    look(5);
    assertThat(number.get()).isEqualTo(130);
  }

  @Test
  void anErrorOfTheParserDoesNotEndReloading() throws IOException {
    Files.writeString(file, "deep");

    assertRefusedOnceAndThenReloaded("StackOverflowError");
  }

  @Test
  void aHugeFileDoesNotEndReloading() throws IOException {
    try (RandomAccessFile sparse = new RandomAccessFile(file.toFile(), "rw")) {
      sparse.setLength(5 << 20);
    }

    assertRefusedOnceAndThenReloaded("is over 4 MiB");
  }

  @Test
  @Timeout(value = 30, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
  void aPipeInTheFilesPlaceDoesNotEndReloading() throws Exception {
    Files.delete(file);
    assertThat(new ProcessBuilder("mkfifo", file.toString()).start().waitFor()).isZero();

    assertRefusedOnceAndThenReloaded("is no longer a file");
  }

  private void assertRefusedOnceAndThenReloaded(String reason) throws IOException {
    assertThat(
            StandardError.during(() -> look(5)).lines().filter(line -> line.contains("--number")))
        .singleElement()
        .asString()
        .contains("The last good --number stays in use", reason);
    assertThat(number.get()).isEqualTo(1);

    Files.delete(file);
    Files.writeString(file, "3");
    look(2);
    assertThat(number.get()).isEqualTo(3);
  }

  private void look(int times) {
    for (int i = 0; i < times; i++) {
      number.look();
    }
  }
}
