package dev.opledger.harness.shop;

import dev.opledger.fixtures.Leash;
import dev.opledger.fixtures.Ports;
import dev.opledger.fixtures.Waiting;
import java.io.IOException;
import java.lang.ProcessBuilder.Redirect;
import java.nio.file.Files;
import java.nio.file.Path;

/** A place for one process of an example at a time, on one port. Not thread-safe. */
final class ShopProcess implements AutoCloseable {
  private final ProcessBuilder builder;
  private final Path log;
  private final int port = Ports.lasting();
  private Process process;

  ShopProcess(Path example, String databaseUrl, Path log) throws IOException, InterruptedException {
    this.log = log;
    if (new ProcessBuilder(example.resolve("install").toString()).inheritIO().start().waitFor()
        != 0) {
      throw new IllegalStateException("Could not install what " + example + " needs");
    }
    builder =
        new ProcessBuilder(example.resolve("start").toString())
            .redirectErrorStream(true)
            .redirectOutput(Redirect.appendTo(Files.createFile(log).toFile()));
    builder.environment().put("DATABASE_URL", databaseUrl);
    builder.environment().put("SHOP_LISTEN", "127.0.0.1:" + port);
  }

  int port() {
    return port;
  }

  /** Waits for the last process to end, and starts the next. */
  void start() throws IOException {
    Waiting.until(() -> process == null || !process.isAlive());
    int before = Files.readString(log).length();
    process = builder.start();
    Leash leash = new Leash(process.toHandle(), "KILL");
    var unused = process.onExit().thenRun(leash::release);
    Waiting.until(
        () -> !process.isAlive() || Files.readString(log).indexOf("is ready", before) >= 0);
    requireAlive();
  }

  /** Sends SIGKILL. */
  void kill() {
    requireAlive();
    process.destroyForcibly();
  }

  /** Sends SIGTERM. */
  void terminate() {
    requireAlive();
    process.destroy();
  }

  void requireAlive() {
    if (!process.isAlive()) {
      throw new IllegalStateException("The shop ended by itself; see " + log);
    }
  }

  @Override
  public void close() {
    if (process != null) {
      process.destroyForcibly().onExit().join();
    }
  }
}
