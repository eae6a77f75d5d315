package dev.opledger.harness.chaos;

import dev.opledger.fixtures.Trip;
import dev.opledger.harness.chaos.Backends.Backend;
import dev.opledger.harness.chaos.Backends.Pause;
import dev.opledger.harness.chaos.Fault.Kind;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Optional;
import java.util.Queue;
import java.util.Random;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.function.BooleanSupplier;

/**
 * Injects faults: outages one after another, and all the while broken sessions, from any number of
 * threads. Only a fault that found its target is recorded.
 */
final class Faults {
  private static final List<Kind> OUTAGES =
      List.of(
          Kind.FAST_SHUTDOWN,
          Kind.IMMEDIATE_SHUTDOWN,
          Kind.KILL_INSTANCE,
          Kind.FREEZE_INSTANCE,
          Kind.BLACK_HOLE,
          Kind.PROVIDER_OUTAGE);
  private static final List<Kind> WITH_A_STANDBY = List.of(Kind.SILENT_HOST, Kind.PROMOTION);
  private static final List<Kind> ON_CITUS =
      List.of(
          Kind.KILL_WORKER,
          Kind.KILL_COORDINATOR_AFTER_PREPARE,
          Kind.KILL_COORDINATOR_AFTER_DECISION);
  private static final int BUSIEST_SESSIONS = 8;

  private final Deployment deployment;
  private final Databases databases;
  private final Queue<Fault> injected = new ConcurrentLinkedQueue<>();
  private int promotions;

  Faults(Deployment deployment) {
    this.deployment = deployment;
    this.databases = deployment.databases();
  }

  List<Fault> injected() {
    return List.copyOf(injected);
  }

  /** Deals outages in shuffled rounds. The first is always finished, so every run has each kind. */
  void causeOutages(Random random, long pauseMillis, BooleanSupplier goOn)
      throws IOException, InterruptedException {
    List<Kind> round = new ArrayList<>(OUTAGES);
    round.addAll(databases instanceof CitusServers ? ON_CITUS : WITH_A_STANDBY);
    try (Backends backends = new Backends(databases)) {
      for (int n = 0; n < round.size() || goOn.getAsBoolean(); n++) {
        if (n % round.size() == 0) {
          Collections.shuffle(round, random);
        }
        Thread.sleep(random.nextLong(pauseMillis * 2 / 3, pauseMillis * 4 / 3));
        causeOutage(round.get(n % round.size()), random, backends);
      }
    }
  }

  private void causeOutage(Kind kind, Random random, Backends backends)
      throws IOException, InterruptedException {
    Node node = deployment.nodes().get(random.nextInt(deployment.nodes().size()));
    // The worst moment to freeze is with locks held and COMMIT still to send.
    if (kind == Kind.FREEZE_INSTANCE && random.nextInt(4) > 0) {
      node = backends.awaitOneIn(Pause.IN_HANDLER).map(this::nodeOf).orElse(node);
    }
    String instance = node.instance();
    long start = now();
    switch (kind) {
      case FAST_SHUTDOWN, IMMEDIATE_SHUTDOWN -> {
        databases.shutDown(kind == Kind.IMMEDIATE_SHUTDOWN, random.nextLong(2_500));
        record(kind, start, "", "");
      }
      case KILL_INSTANCE -> {
        node.kill();
        record(kind, start, instance, "");
        node.start();
      }
      case FREEZE_INSTANCE -> {
        // Past the lease, and sometimes past the timeout as well.
        node.freeze(random.nextLong(2 * Node.LEASE.toMillis(), Node.TIMEOUT.toMillis() + 1_500));
        record(kind, start, instance, "");
      }
      case BLACK_HOLE -> {
        node.blackHole(random.nextLong(2_500, 6_000));
        record(kind, start, instance, "");
      }
      case PROVIDER_OUTAGE -> {
        deployment.provider().failFor(random.nextLong(9_000, 11_000));
        record(kind, start, "", "");
      }
      default -> {
        if (databases instanceof CitusServers citus) {
          strikeCitus(citus, kind, random, backends);
        } else {
          moveThePrimary((ReplicatedServers) databases, kind, random);
        }
      }
    }
  }

  private void strikeCitus(CitusServers citus, Kind kind, Random random, Backends backends)
      throws InterruptedException {
    // While one worker is slow to prepare, the other may have done so.
    boolean decided = kind == Kind.KILL_COORDINATOR_AFTER_DECISION;
    if (!decided) {
      var unused = backends.awaitOneIn(Pause.BEFORE_COMMIT_RECORD);
    }
    long start = now();
    if (kind == Kind.KILL_WORKER) {
      citus.killWorker(random.nextInt(2), random.nextLong(2_500));
      record(kind, start, "", "");
    } else {
      boolean leftPrepared = citus.killCoordinator(decided, random.nextLong(300, 2_500)) > 0;
      record(leftPrepared ? kind : Kind.IMMEDIATE_SHUTDOWN, start, "", "");
    }
  }

  private void moveThePrimary(ReplicatedServers servers, Kind kind, Random random)
      throws InterruptedException {
    long start = now();
    switch (kind) {
      case SILENT_HOST -> {
        List<Node> nodes = deployment.nodes();
        Node node = nodes.get(random.nextInt(nodes.size()));
        String instance = node.instance();
        int primary = databases.primary().port();
        node.route(List.of(primary, servers.standbyPort()));
        node.leaveSecondHost();
        long silentStart = now();
        node.silenceFirstHost(primary);
        record(kind, silentStart, instance, "");
        node.route(databases.ports());
      }
      case PROMOTION -> {
        // The first has an overlap, so that every run has the true warning about a standby.
        servers.promote(promotions++ % 2 == 0 ? random.nextLong(1_000, 3_000) : 0);
        record(kind, start, "", "");
        Thread.sleep(random.nextLong(3_000, 5_000));
        long copyStart = now();
        servers.replaceStandby();
        deployment.nodes().forEach(each -> each.route(databases.ports()));
        record(Kind.FAST_SHUTDOWN, copyStart, "", "");
      }
      default -> throw new IllegalArgumentException(kind + " is not an outage");
    }
  }

  /** Keeps to its average pace, by catching up after a time without targets. */
  void breakSessions(Random random, long periodMillis, BooleanSupplier running)
      throws InterruptedException {
    try (Backends backends = new Backends(databases)) {
      long due = now();
      while (running.getAsBoolean()) {
        Thread.sleep(Math.max(periodMillis / 5, due - now()));
        if (breakSession(random, backends)) {
          due += periodMillis;
        }
      }
    }
  }

  private boolean breakSession(Random random, Backends backends) throws InterruptedException {
    int choice = random.nextInt(14);
    if (choice >= 10) {
      return deliverLate(choice < 12, random);
    }
    if (choice < 4) {
      int skipped = random.nextInt(BUSIEST_SESSIONS);
      return terminate(
          Kind.TERMINATE_BACKEND, backends.all().stream().skip(skipped).findFirst(), backends);
    }
    Optional<Backend> committing =
        backends.awaitOneIn(choice < 6 ? Pause.AFTER_COMMIT_RECORD : Pause.BEFORE_COMMIT_RECORD);
    if (choice < 8) {
      return terminate(Kind.TERMINATE_BACKEND_IN_COMMIT, committing, backends);
    }
    committing.ifPresent(
        backend -> {
          long start = now();
          nodeOf(backend).cutConnections();
          record(Kind.CUT_CONNECTION_IN_COMMIT, start, nodeOf(backend).instance(), backend.key());
        });
    return committing.isPresent();
  }

  /** By the time that the request arrives, its sender has fenced it or sent it again. */
  private boolean deliverLate(boolean handlerCommit, Random random) throws InterruptedException {
    List<Node> nodes = handlerCommit ? deployment.serving(Key.Route.TRANSFER) : deployment.nodes();
    Node node = nodes.get(random.nextInt(nodes.size()));
    Trip.Kind ledgerWrite = random.nextBoolean() ? Trip.Kind.CLAIM : Trip.Kind.TRANSITION;
    long start = now();
    boolean hit =
        node.deliverLate(
            handlerCommit ? Trip.Kind.HANDLER_COMMIT : ledgerWrite, random.nextLong(100, 2_500));
    if (hit) {
      record(
          handlerCommit ? Kind.LATE_HANDLER_COMMIT : Kind.LATE_LEDGER_WRITE,
          start,
          node.instance(),
          "");
    }
    return hit;
  }

  private boolean terminate(Kind kind, Optional<Backend> target, Backends backends) {
    long start = now();
    if (target.isEmpty() || !backends.terminate(target.get())) {
      return false;
    }
    String key = kind == Kind.TERMINATE_BACKEND_IN_COMMIT ? target.get().key() : "";
    record(kind, start, nodeOf(target.get()).instance(), key);
    return true;
  }

  private Node nodeOf(Backend backend) {
    return deployment.node(backend.node());
  }

  private void record(Kind kind, long startMillis, String instance, String committingKey) {
    injected.add(new Fault(kind, startMillis, now(), instance, committingKey));
  }

  private static long now() {
    return System.currentTimeMillis();
  }
}
