package dev.opledger.harness.chaos;

import static java.nio.file.StandardOpenOption.APPEND;
import static java.nio.file.StandardOpenOption.CREATE;
import static java.util.Objects.requireNonNull;
import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.stream.Collectors.joining;

import dev.opledger.fixtures.DistantSockets;
import dev.opledger.fixtures.Relay;
import dev.opledger.fixtures.ServerProcess;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Trip;
import io.grpc.CallOptions;
import io.grpc.Channel;
import io.grpc.ClientCall;
import io.grpc.ClientInterceptor;
import io.grpc.ClientInterceptors;
import io.grpc.MethodDescriptor;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.OptionalInt;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executor;
import java.util.concurrent.atomic.AtomicLong;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/**
 * A place for one server process at a time, with a network of its own to both databases. One thread
 * starts and kills its processes; any may call them.
 */
final class Node implements AutoCloseable {
  static final Duration LEASE = Duration.ofSeconds(2);
  static final Duration TIMEOUT = Duration.ofSeconds(8);

  /** Far more than it takes to find the other host, even on a loaded machine. */
  static final Duration TIME_TO_FAIL_OVER = Duration.ofSeconds(90);

  /**
   * Under the long run's load, a JVM starts more than ten times as slowly as on an idle machine.
   */
  private static final Duration TIME_TO_START = Duration.ofMinutes(6);

  private static final int MAX_STARTS = 10;
  private static final Pattern INSTANCE = Pattern.compile("Started as instance (\\p{XDigit}+)");
  private static final Pattern FILTER = Pattern.compile("(?m)^ +Filter +\\S+:(\\d+)");

  private record Running(ServerProcess process, Channel channel, int httpPort, String instance) {}

  private final String name;
  private final Path log;
  private final List<Relay> network;
  private final ServerProcess.Builder builder;
  private final AtomicLong lastServedMillis = new AtomicLong();
  private final Set<String> instances = ConcurrentHashMap.newKeySet();
  private volatile @Nullable Running running;

  Node(String name, Databases databases, Path directory, Class<?> main, String... command) {
    this.name = name;
    this.log = directory.resolve(name + ".log");
    TestDatabase database = databases.primary();
    this.network = databases.ports().stream().map(Relay::to).toList();
    String hosts = network.stream().map(relay -> "127.0.0.1:" + relay.port()).collect(joining(","));
    List<String> arguments = new ArrayList<>(List.of(command));
    arguments.add(
        "--db=postgres://%s:%s@%s/%s?application_name=%s&%s"
            .formatted(
                database.user(),
                database.password(),
                hosts,
                database.name(),
                name,
                DistantSockets.PARAMETER));
    arguments.add("--lease=" + LEASE.toMillis() + "ms");
    arguments.add("--timeout=" + TIMEOUT.toMillis() + "ms");
    arguments.add("--db-timeout=2000ms");
    arguments.add("--wait=500ms");
    this.builder =
        ServerProcess.builder(arguments.toArray(String[]::new))
            .mainClass(main)
            .dataDirectory(directory);
  }

  /** Starts a process, and starts it again as a supervisor would if a fault hits its start. */
  void start() throws IOException {
    for (int starts = 1; ; starts++) {
      ServerProcess process = builder.launch();
      try {
        process.awaitReady(TIME_TO_START);
      } catch (IllegalStateException e) {
        retire(process);
        if (starts == MAX_STARTS) {
          throw e;
        }
        continue;
      }
      Matcher instance = INSTANCE.matcher(process.output());
      if (!instance.find()) {
        throw new IllegalStateException("No instance is named in:\n" + process.output());
      }
      instances.add(instance.group(1));
      Matcher filter = FILTER.matcher(process.output());
      int httpPort = filter.find() ? Integer.parseInt(filter.group(1)) : process.port();
      running = new Running(process, takingAnySize(process.channel()), httpPort, instance.group(1));
      return;
    }
  }

  private Running running() {
    return requireNonNull(running, "the node has not been started");
  }

  private static Channel takingAnySize(Channel channel) {
    return ClientInterceptors.intercept(
        channel,
        new ClientInterceptor() {
          @Override
          public <Q, R> ClientCall<Q, R> interceptCall(
              MethodDescriptor<Q, R> method, CallOptions options, Channel next) {
            return next.newCall(method, options.withMaxInboundMessageSize(Integer.MAX_VALUE));
          }
        });
  }

  /** Sends SIGKILL, and adds the process's output to the node's log. */
  void kill() throws IOException {
    ServerProcess process = running().process();
    boolean alive = process.isAlive();
    retire(process);
    if (!alive) {
      throw new IllegalStateException(name + " ended by itself; see " + log);
    }
  }

  private void retire(ServerProcess process) throws IOException {
    process.kill();
    Files.writeString(log, process.output(), CREATE, APPEND);
    process.close();
  }

  void freeze(long millis) throws InterruptedException {
    running().process().freeze();
    Thread.sleep(millis);
    running().process().thaw();
  }

  void blackHole(long millis) throws InterruptedException {
    network.forEach(Relay::blackHole);
    Thread.sleep(millis);
    network.forEach(Relay::heal);
  }

  /** Has every connection go through the first host, which must lead to the primary. */
  void leaveSecondHost() throws InterruptedException {
    network.get(1).dropConnections();
    awaitService();
  }

  /**
   * Silences the first host and moves the primary to the second, until the node has found it there
   * or {@link #TIME_TO_FAIL_OVER} has passed.
   */
  void silenceFirstHost(int primaryPort) throws InterruptedException {
    network.get(0).blackHole();
    network.get(1).retarget(primaryPort);
    awaitService();
    network.get(0).heal();
  }

  /** Notes that a call which was sent at this time has run its handler and been told OK. */
  void served(long sentMillis) {
    lastServedMillis.accumulateAndGet(sentMillis, Math::max);
  }

  private void awaitService() throws InterruptedException {
    long start = System.currentTimeMillis();
    while (lastServedMillis.get() <= start
        && System.currentTimeMillis() <= start + TIME_TO_FAIL_OVER.toMillis()) {
      Thread.sleep(Backends.POLL_MILLIS);
    }
  }

  /** Drops every database connection. The servers finish what they have been sent. */
  void cutConnections() {
    network.forEach(Relay::dropConnections);
  }

  /**
   * Breaks the connection of the next such request, and delivers the request to the server after a
   * while all the same. False if none came in time.
   */
  boolean deliverLate(Trip.Kind kind, long delayMillis) throws InterruptedException {
    List<Relay.Cut> cuts =
        network.stream().map(relay -> relay.cutNext(kind, Relay.Fault.REQUEST_LATE)).toList();
    long end = System.nanoTime() + Backends.AIM_NANOS;
    while (cuts.stream().noneMatch(cut -> cut.hit().isDone()) && end - System.nanoTime() > 0) {
      Thread.sleep(Backends.POLL_MILLIS);
    }
    Executor later = CompletableFuture.delayedExecutor(delayMillis, MILLISECONDS, Runnable::run);
    List<Relay.Cut> hits = cuts.stream().filter(cut -> !cut.cancel()).toList();
    hits.forEach(cut -> later.execute(cut::release));
    return !hits.isEmpty();
  }

  /** Points the two hosts of the node's URL at these ports. */
  void route(List<Integer> ports) {
    for (int i = 0; i < ports.size(); i++) {
      network.get(i).retarget(ports.get(i));
    }
  }

  String name() {
    return name;
  }

  /** The output of the processes that have ended. */
  Path log() {
    return log;
  }

  Channel channel() {
    return running().channel();
  }

  /** Empty while no process runs, since another may be given the port of one that was killed. */
  OptionalInt httpPort() {
    Running current = running();
    return current.process().isAlive() ? OptionalInt.of(current.httpPort()) : OptionalInt.empty();
  }

  /** Whether one of its processes had this name in the ledger. */
  boolean hasBeen(String instance) {
    return instances.contains(instance);
  }

  /** The current process's name in the ledger. */
  String instance() {
    return running().instance();
  }

  @Override
  public void close() throws IOException {
    if (running != null && running().process().isAlive()) {
      kill();
    }
    network.forEach(Relay::close);
  }
}
