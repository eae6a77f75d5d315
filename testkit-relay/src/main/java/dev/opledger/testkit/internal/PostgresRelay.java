package dev.opledger.testkit.internal;

import java.io.Closeable;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.ServerSocket;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.jspecify.annotations.Nullable;

/**
 * Carries connections from a loopback port to PostgreSQL, and asks its subclass about each round
 * trip. It declines TLS, since it has to read what it carries. Thread-safe.
 */
public abstract class PostgresRelay implements AutoCloseable {
  private static final int BACKLOG = 512;

  private final ServerSocket listener;
  private final Set<RelayLink> links = ConcurrentHashMap.newKeySet();

  protected PostgresRelay() {
    try {
      listener = new ServerSocket(0, BACKLOG, InetAddress.getLoopbackAddress());
    } catch (IOException e) {
      throw new UncheckedIOException("cannot listen on a loopback port", e);
    }
  }

  /** Where a new connection goes. */
  protected abstract InetSocketAddress target();

  /** Returns what to do to a round trip, or null to let it pass. It may take its time. */
  protected abstract @Nullable Interference inspect(RoundTrip trip);

  /** Called before anything passes in either direction, a close included. It may block. */
  protected void awaitPassage() {}

  /** Begins to accept connections. */
  public final void start() {
    spawn(this::accept);
  }

  public final InetAddress address() {
    return listener.getInetAddress();
  }

  public final int port() {
    return listener.getLocalPort();
  }

  /** Breaks every open connection at both ends. */
  public final void dropConnections() {
    links.forEach(RelayLink::close);
  }

  /** How many connections are open at either end. */
  public final int connections() {
    return links.size();
  }

  @Override
  public void close() {
    close(listener);
    dropConnections();
  }

  static void close(Closeable socket) {
    try {
      socket.close();
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  final void forget(RelayLink link) {
    links.remove(link);
  }

  static void spawn(Runnable task) {
    Thread thread = new Thread(task, "opledger-test-relay");
    thread.setDaemon(true);
    thread.start();
  }

  private void accept() {
    try {
      while (true) {
        RelayLink link = new RelayLink(this, listener.accept());
        links.add(link);
        spawn(link::carryRequests);
      }
    } catch (IOException closed) {
      dropConnections();
    }
  }
}
