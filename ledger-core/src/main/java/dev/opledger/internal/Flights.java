package dev.opledger.internal;

import dev.opledger.Reason;
import java.util.ArrayList;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentMap;
import java.util.concurrent.Future;
import org.jspecify.annotations.Nullable;

/**
 * Lets identical calls in one instance share one trip to the database.
 *
 * <p>The first call leads a flight and the others follow it, holding neither a thread nor a
 * connection. Followers take the leader's answer if it holds for any duplicate, and otherwise start
 * over. This only saves work: the database alone decides who runs.
 */
final class Flights {
  private final ConcurrentMap<Key, Flight> flights = new ConcurrentHashMap<>();
  private final Engine engine;

  private record Key(Identity identity, RequestDigest digest) {}

  Flights(Engine engine) {
    this.engine = engine;
  }

  void enter(Call call) {
    Key key = new Key(call.submission.identity(), call.submission.digest());
    while (call.tryHold()) {
      Flight own = new Flight(key, call);
      Flight current = flights.putIfAbsent(key, own);
      if (current == null) {
        new Claimant(engine, call, own).start();
        return;
      }
      call.release();
      if (current.follow(call)) {
        return;
      }
    }
  }

  /** One leader and its followers. */
  final class Flight {
    private final Key key;
    private final Call leader;
    private final CompletableFuture<Boolean> running = new CompletableFuture<>();
    private final Set<Call> followers = new LinkedHashSet<>();
    private boolean landed;

    private Flight(Key key, Call leader) {
      this.key = key;
      this.leader = leader;
    }

    /** The operation is known to be in progress, so followers may be told so. */
    void markRunning() {
      running.complete(true);
    }

    /**
     * Answers the leader, unless it has its answer already.
     *
     * @param forFollowers what any duplicate may be told, or null if each must find out for itself
     */
    void land(Answer forLeader, @Nullable Answer forFollowers) {
      List<Call> waiting;
      synchronized (this) {
        if (landed) {
          return;
        }
        landed = true;
        flights.remove(key, this);
        waiting = new ArrayList<>(followers);
      }
      leader.answer.complete(forLeader);
      for (Call follower : waiting) {
        if (forFollowers == null) {
          enter(follower);
        } else {
          follower.answer.complete(forFollowers);
        }
      }
    }

    /** False if the flight has landed, and the call must look for another. */
    private boolean follow(Call call) {
      boolean joined;
      synchronized (this) {
        if (landed) {
          return false;
        }
        // One hot key may take only a part of the room that all keys share.
        joined = followers.size() <= engine.settings().maxCalls() / 4 && followers.add(call);
      }
      if (!joined) {
        call.answer.complete(
            running.isDone()
                ? Answer.inProgress()
                : new Answer.Declined(Reason.OVERLOADED, "too many calls share this key"));
        return true;
      }
      Future<?> limit =
          engine
              .timers()
              .after(
                  call.waitUntilNanos - System.nanoTime(),
                  () -> Timers.whenDone(running, () -> stopWaiting(call)));
      Timers.whenDone(
          call.answer,
          () -> {
            limit.cancel(false);
            leave(call);
          });
      return true;
    }

    /** A follower that has started over may be an owner by now, and is no longer ours to answer. */
    private void stopWaiting(Call call) {
      if (leave(call)) {
        call.answer.complete(Answer.inProgress());
      }
    }

    private synchronized boolean leave(Call call) {
      return !landed && followers.remove(call);
    }
  }
}
