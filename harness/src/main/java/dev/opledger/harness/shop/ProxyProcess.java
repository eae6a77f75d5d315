package dev.opledger.harness.shop;

import static java.nio.file.StandardOpenOption.APPEND;
import static java.nio.file.StandardOpenOption.CREATE;

import dev.opledger.fixtures.ServerProcess;
import dev.opledger.fixtures.TestDatabase;
import io.grpc.Channel;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;

/** A place for one proxy at a time. One thread starts and ends them; any may call them. */
final class ProxyProcess implements AutoCloseable {
  private final ServerProcess.Builder builder;
  private final Path log;
  private ServerProcess process;
  private volatile Channel channel;

  ProxyProcess(Path policy, int upstreamPort, TestDatabase database, Path log) {
    this.log = log;
    builder =
        ServerProcess.builder(
            "serve",
            "--upstream=127.0.0.1:" + upstreamPort,
            "--policy=" + policy,
            "--caller=single",
            "--db=" + database.url(),
            "--lease=2s",
            "--timeout=8s",
            "--db-timeout=2s",
            "--wait=500ms");
  }

  /** Waits for the last process to end, and starts the next. */
  void start() throws IOException {
    if (process != null) {
      process.awaitExit();
      close();
    }
    process = builder.launch();
    channel = process.awaitReady().channel();
  }

  /** The running process, to send it a signal. */
  ServerProcess process() {
    if (!process.isAlive()) {
      throw new IllegalStateException("A proxy ended by itself; see " + log);
    }
    return process;
  }

  Channel channel() {
    return channel;
  }

  @Override
  public void close() throws IOException {
    if (process != null) {
      Files.writeString(log, process.output(), CREATE, APPEND);
      process.close();
      process = null;
    }
  }
}
