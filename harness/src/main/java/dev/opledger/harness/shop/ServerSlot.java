package dev.opledger.harness.shop;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.Objects.requireNonNull;

import dev.opledger.fixtures.Leash;
import dev.opledger.fixtures.ServerProcess;
import dev.opledger.fixtures.Unchecked;
import dev.opledger.fixtures.Waiting;
import io.grpc.Channel;
import io.grpc.Grpc;
import io.grpc.InsecureChannelCredentials;
import io.grpc.ManagedChannel;
import java.io.IOException;
import java.lang.ProcessBuilder.Redirect;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import org.awaitility.Awaitility;
import org.jspecify.annotations.Nullable;

/**
 * A place for one process of a shop or a proxy at a time, with one port and one log for them all.
 * One thread starts and ends the processes; any may call them.
 */
final class ServerSlot implements AutoCloseable {
  private static final Duration TIME_TO_START = Duration.ofMinutes(5);

  /** Each process gets a new channel, since the old one may be waiting to reconnect. */
  private record Running(Process process, ManagedChannel channel) {}

  private final ProcessBuilder command;
  private final int port;
  private final String readyText;
  private final Path log;
  private volatile @Nullable Running running;

  /** {@code command} must listen on {@code port}, and then print {@code readyText}. */
  ServerSlot(ProcessBuilder command, int port, String readyText, Path log) throws IOException {
    this.log = Files.writeString(log, "");
    this.command =
        command.redirectErrorStream(true).redirectOutput(Redirect.appendTo(log.toFile()));
    this.port = port;
    this.readyText = readyText;
  }

  /** Returns a command for a JVM that starts quickly. */
  static ProcessBuilder java(String... arguments) {
    List<String> words = new ArrayList<>(List.of("-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"));
    words.addAll(List.of(arguments));
    return ServerProcess.java(words);
  }

  static ManagedChannel channelTo(int port) {
    return Grpc.newChannelBuilderForAddress("127.0.0.1", port, InsecureChannelCredentials.create())
        .disableRetry()
        .build();
  }

  /** Waits for the last process to end, starts the next, and waits until it is ready. */
  void start() throws IOException {
    if (running != null) {
      awaitExit();
      running().channel().shutdown();
    }
    int before = output().length();
    Process process = command.start();
    Leash.untilExit(process.toHandle(), "KILL");
    Awaitility.await()
        .pollInSameThread()
        .pollInterval(Duration.ofMillis(20))
        .atMost(TIME_TO_START)
        .until(() -> !process.isAlive() || output().indexOf(readyText, before) >= 0);
    running = new Running(process, channelTo(port));
    requireAlive();
  }

  int port() {
    return port;
  }

  Channel channel() {
    return running().channel();
  }

  /** What all of its processes have printed. */
  String output() {
    return new String(Unchecked.get(() -> Files.readAllBytes(log)), UTF_8);
  }

  /** Sends SIGKILL to the process and its workers, and waits for the process. */
  void kill() {
    requireAlive();
    killWithWorkers();
    awaitExit();
  }

  /** The parent goes first, since it would replace a worker that died. */
  private void killWithWorkers() {
    Process process = running().process();
    List<ProcessHandle> workers = process.isAlive() ? process.descendants().toList() : List.of();
    process.destroyForcibly();
    workers.forEach(ProcessHandle::destroyForcibly);
  }

  /** Sends SIGTERM, and does not wait. */
  void terminate() {
    requireAlive();
    running().process().destroy();
  }

  void awaitExit() {
    Waiting.until(() -> !running().process().isAlive());
  }

  void requireAlive() {
    if (!running().process().isAlive()) {
      throw new IllegalStateException("A server ended by itself; see " + log);
    }
  }

  private Running running() {
    return requireNonNull(running, "the server has not been started");
  }

  @Override
  public void close() {
    if (running != null) {
      killWithWorkers();
      running().process().onExit().join();
      running().channel().shutdownNow();
    }
  }
}
