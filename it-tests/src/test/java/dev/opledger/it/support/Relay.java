package dev.opledger.it.support;

import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.TimeUnit;
import java.util.function.Predicate;

/**
 * The network between a client and PostgreSQL on loopback, with faults on demand. It follows the
 * wire protocol far enough to tell round trips apart, and declines TLS. Thread-safe.
 *
 * <pre>{@code
 * Relay relay = Relay.to(database.port());
 * String url = database.atPort(relay.port()).url();
 * Relay.Cut cut = relay.cutNext(Trip.Kind.HANDLER_COMMIT, Relay.Fault.REPLY_LOST);
 * }</pre>
 */
public final class Relay implements AutoCloseable {
  static final long PATIENCE_SECONDS = 60;

  /** What happens to a round trip. */
  public enum Fault {
    /** The connection breaks, and the server never sees the request. */
    REQUEST_LOST,
    /** The server runs the request, and the connection breaks in place of its reply. */
    REPLY_LOST,
    /** The client's end breaks at once. The server gets the request at {@link Cut#deliver}. */
    REQUEST_LATE,
    /** Nothing breaks, but the request waits for {@link Cut#deliver}. */
    REQUEST_HELD
  }

  /** One fault, waiting for its round trip. */
  public final class Cut {
    final Fault fault;
    final CompletableFuture<Void> released = new CompletableFuture<>();
    final CompletableFuture<Void> answered = new CompletableFuture<>();
    private final Predicate<Trip> wanted;
    private final CompletableFuture<Trip> hit = new CompletableFuture<>();

    private Cut(Predicate<Trip> wanted, Fault fault) {
      this.wanted = wanted;
      this.fault = fault;
    }

    /** Completes with the round trip that was cut, just before the fault takes effect. */
    public CompletableFuture<Trip> hit() {
      return hit;
    }

    /** Waits for {@link #hit}. */
    public Trip await() {
      return Unchecked.get(() -> hit.get(PATIENCE_SECONDS, TimeUnit.SECONDS));
    }

    /** Lets a late or held request go on, without waiting. */
    public void release() {
      released.complete(null);
    }

    /** Lets the request go on, and waits until the server has answered it or hung up. */
    public void deliver() {
      await();
      release();
      Unchecked.get(() -> answered.get(PATIENCE_SECONDS, TimeUnit.SECONDS));
    }

    /** Withdraws the fault. False if it has hit already. */
    public boolean cancel() {
      synchronized (cuts) {
        return cuts.remove(this);
      }
    }
  }

  private final ServerSocket listener;
  private final Set<RelayLink> links = ConcurrentHashMap.newKeySet();
  private final List<Cut> cuts = new ArrayList<>();
  private volatile int targetPort;
  private boolean silent;

  private Relay(int targetPort) throws IOException {
    this.targetPort = targetPort;
    this.listener = new ServerSocket(0, 512, InetAddress.getLoopbackAddress());
  }

  /** Starts a relay to a loopback port. */
  public static Relay to(int targetPort) {
    Relay relay = Unchecked.get(() -> new Relay(targetPort));
    spawn(relay::accept);
    return relay;
  }

  public int port() {
    return listener.getLocalPort();
  }

  /** Sends new connections to another port. Those that are open stay where they are. */
  public void retarget(int port) {
    targetPort = port;
  }

  /** Cuts the next round trip of a kind. */
  public Cut cutNext(Trip.Kind kind, Fault fault) {
    return cutNext(trip -> trip.kind() == kind, fault);
  }

  /**
   * Cuts the next round trip that {@code wanted} accepts. Waiting cuts are asked oldest first, one
   * round trip at a time, so a predicate may count.
   */
  public Cut cutNext(Predicate<Trip> wanted, Fault fault) {
    Cut cut = new Cut(wanted, fault);
    synchronized (cuts) {
      cuts.add(cut);
    }
    return cut;
  }

  /** From now on nothing passes either way, not even a close, and new connections hear nothing. */
  public synchronized void blackHole() {
    silent = true;
  }

  /** Ends a black hole. What was sent into it arrives now, as TCP would retransmit it. */
  public synchronized void heal() {
    silent = false;
    notifyAll();
  }

  /** Breaks every open connection at both ends. */
  public void dropConnections() {
    links.forEach(RelayLink::close);
  }

  /** How many connections are open at either end. */
  public int connections() {
    return links.size();
  }

  @Override
  public void close() {
    Unchecked.run(listener::close);
    dropConnections();
    heal();
  }

  Cut takeCut(Trip trip) {
    synchronized (cuts) {
      for (Cut cut : cuts) {
        if (cut.wanted.test(trip)) {
          cuts.remove(cut);
          cut.hit.complete(trip);
          return cut;
        }
      }
      return null;
    }
  }

  synchronized void awaitPassage() {
    while (silent) {
      Unchecked.run(this::wait);
    }
  }

  int targetPort() {
    return targetPort;
  }

  void forget(RelayLink link) {
    links.remove(link);
  }

  static void spawn(Runnable task) {
    Thread thread = new Thread(task, "relay");
    thread.setDaemon(true);
    thread.start();
  }

  private void accept() {
    try {
      while (true) {
        Socket client = listener.accept();
        RelayLink link = new RelayLink(this, client);
        links.add(link);
        spawn(link::carryRequests);
      }
    } catch (IOException closed) {
      dropConnections();
    }
  }
}
