package dev.opledger.postgres;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.io.InterruptedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.TimeUnit;

/**
 * Runs the programs of one PostgreSQL installation.
 *
 * <p>PostgreSQL refuses to run as root, so root runs it as {@code nobody}. That user could not
 * reach a directory under {@code /root}, so it keeps the one capability that overrides file
 * permissions. A user namespace would do too, but container runtimes forbid those by default.
 */
record PostgresPrograms(Path bin) {
  /** Bounds any one program. Crash recovery is the slowest. */
  static final int TIMEOUT_SECONDS = 300;

  private static final boolean ROOT = "root".equals(System.getProperty("user.name"));
  private static final int NOBODY = 65534;
  private static final List<String> AS_NOBODY =
      List.of(
          "setpriv",
          "--reuid=" + NOBODY,
          "--regid=" + NOBODY,
          "--clear-groups",
          "--inh-caps=+dac_override",
          "--ambient-caps=+dac_override",
          // Without this, access(2) ignores the capability and the programs cannot find each other.
          "--securebits=+no_setuid_fixup");

  /** Gives a directory to the user that the programs run as, which PostgreSQL insists on. */
  void own(Path directory) throws IOException {
    if (ROOT) {
      Files.setAttribute(directory, "unix:uid", NOBODY);
    }
  }

  /** Runs a program in {@code directory} to its end, and throws what it printed if it fails. */
  void run(Path directory, String program, String... arguments) throws IOException {
    List<String> command = new ArrayList<>(ROOT ? AS_NOBODY : List.of());
    command.add(bin.resolve(program).toString());
    command.addAll(List.of(arguments));
    Path output = directory.resolve(program + ".log");
    ProcessBuilder builder =
        new ProcessBuilder(command)
            .directory(directory.toFile())
            .redirectErrorStream(true)
            .redirectOutput(output.toFile());
    // Variables such as PGDATA and PGPORT are meant for some other server.
    builder.environment().keySet().removeIf(name -> name.startsWith("PG"));
    builder.environment().put("LC_ALL", "C");
    Process process = builder.start();
    try {
      if (!process.waitFor(TIMEOUT_SECONDS, TimeUnit.SECONDS)) {
        throw new IOException(program + " did not end within " + TIMEOUT_SECONDS + " s");
      }
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      throw new InterruptedIOException("interrupted while waiting for " + program);
    } finally {
      process.destroy();
    }
    if (process.exitValue() != 0) {
      throw new IOException(
          program + " failed: " + new String(Files.readAllBytes(output), UTF_8).strip());
    }
  }
}
