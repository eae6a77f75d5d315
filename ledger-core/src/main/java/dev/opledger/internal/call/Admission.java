package dev.opledger.internal.call;

import dev.opledger.Reason;
import dev.opledger.internal.concurrent.FairShares;
import dev.opledger.internal.concurrent.Timers;
import dev.opledger.internal.concurrent.Workers;
import dev.opledger.internal.decision.Answer;
import dev.opledger.internal.decision.Answer.Declined;
import dev.opledger.internal.model.Hash;
import dev.opledger.internal.model.Identity;
import dev.opledger.internal.model.RequestDigest;
import dev.opledger.internal.model.Settings;
import dev.opledger.internal.report.Metrics;
import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentMap;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;
import java.util.function.LongConsumer;
import java.util.function.Supplier;

/**
 * Where a call enters the engine. Thread-safe.
 *
 * <p>It bounds the calls and the bytes they hold. A call counts until its background work has ended
 * too, so every queue behind this gate is bounded by it. No caller can shut the others out: see
 * {@link FairShares}.
 *
 * <p>Of identical calls the first goes on to claim, and the others are its {@link Followers}.
 */
public final class Admission {
  /** Replays this small are bounded well enough by the transport's limit on calls. */
  private static final int SMALL_REPLAY_BYTES = 16 << 10;

  private final Settings settings;
  private final Timers timers;
  private final Workers workers;
  private final Supplier<Metrics> metrics;

  private final Consumer<Call> claim;
  private final ConcurrentMap<Key, Call> leaders = new ConcurrentHashMap<>();

  private final FairShares places;
  private final FairShares requestBytes;
  private final FairShares replayBytes;
  private int calls;
  private long unstoredBytes;
  private Duration longestTimeout;
  private volatile boolean stopped;
  private volatile boolean closed;

  private record Key(Identity identity, RequestDigest digest) {
    Key(Call call) {
      this(call.submission.identity(), call.submission.digest());
    }
  }

  /** {@code claim} takes over each call that leads. */
  public Admission(
      Settings settings,
      Timers timers,
      Workers workers,
      Supplier<Metrics> metrics,
      Consumer<Call> claim) {
    this.longestTimeout = settings.timeout();
    this.settings = settings;
    this.timers = timers;
    this.workers = workers;
    this.metrics = metrics;
    this.claim = claim;
    this.places = new FairShares(settings.maxCalls());
    this.requestBytes = new FairShares(settings.maxBufferedBytes());
    this.replayBytes = new FairShares(settings.maxBufferedBytes());
  }

  /**
   * Takes a call, and may send its claim on this thread if that is to run the handler. The same
   * thread must then run {@link Call#awaitTurn} and what that returns.
   *
   * @param delivered done when the transport no longer holds the answer in memory
   */
  public Call submit(Submission submission, CompletableFuture<?> delivered) {
    String method = submission.identity().method();
    Call call = new Call(submission, delivered, this, settings, timers);
    CompletableFuture<Answer> answer = call.answer();
    if (!tryEnter(submission)) {
      String full = "the server is at its limit of calls or buffered bytes";
      answer.complete(
          count(method, closed ? Answer.shuttingDown() : new Declined(Reason.OVERLOADED, full)));
      return call;
    }
    long startNanos = timers.nanoTime();
    call.leaveAfter(answer);
    Timers.whenDone(
        answer,
        () -> {
          metrics.get().callTook(method, timers.nanoTime() - startNanos);
          metrics.get().call(method, answer.isCancelled() ? "cancelled" : answer.join().label());
        });
    if (submission.thread() == Submission.HandlerThread.LEDGERS) {
      leadOrFollow(call);
    } else {
      // A thread in a round trip cannot answer, so it begins none once the database proves slow.
      long lentUntil = startNanos + settings.databaseTimeout().toNanos() / 10;
      workers.lendThread(
          () -> leadOrFollow(call), () -> call.hasThread() && lentUntil - timers.nanoTime() > 0);
    }
    return call;
  }

  /** Threads that may block, as the application's code can. */
  public Workers workers() {
    return workers;
  }

  /** Counts the refusal of a call that was not admitted, and returns it. */
  public Declined count(String method, Declined refusal) {
    metrics.get().call(method, refusal.label());
    return refusal;
  }

  /** Says that a method is no name that a client has made up. */
  public void noteExists(String method) {
    metrics.get().exists(method);
  }

  void leadOrFollow(Call call) {
    while (!call.answer().isDone()) {
      Call leader = leaders.putIfAbsent(new Key(call), call);
      if (leader == null) {
        claim.accept(call);
        if (stopped) {
          call.abandon();
        }
        return;
      }
      if (leader.followers.add(call)) {
        return;
      }
    }
  }

  void stopLeading(Call call) {
    leaders.remove(new Key(call), call);
  }

  private synchronized boolean tryEnter(Submission submission) {
    Hash caller = submission.identity().caller();
    boolean full =
        !places.fits(caller, 1)
            || !fitsRequest(caller, submission.requestBytes())
            || unstoredBytes > settings.maxBufferedBytes();
    // A step runs on its parent's admission.
    if (submission.parent() == null && (closed || full)) {
      return false;
    }
    Duration timeout = submission.policy().overrides().timeout();
    if (timeout != null && timeout.compareTo(longestTimeout) > 0) {
      longestTimeout = timeout;
    }
    enter(submission);
    return true;
  }

  /** Large requests leave an eighth of the budget free, so a flood of them spares small ones. */
  private boolean fitsRequest(Hash caller, int bytes) {
    long budget = settings.maxBufferedBytes();
    long spared = bytes > budget / 1024 ? budget / 8 : 0;
    return requestBytes.fits(null, bytes + spared) || requestBytes.fitsReserve(caller, bytes);
  }

  synchronized void enter(Submission submission) {
    calls++;
    places.add(submission.identity().caller(), 1);
    requestBytes.add(submission.identity().caller(), submission.requestBytes());
  }

  /** A thread that is past its timeout counts as a call, but a shutdown does not wait for it. */
  void countOverdueThread(Submission submission, CompletableFuture<?> left) {
    Hash caller = submission.identity().caller();
    countUntil(left, 1, change -> places.add(caller, change));
  }

  /** Counts a response that is in memory already, and so cannot be refused. */
  void countUnstored(int bytes, CompletableFuture<?> stored) {
    countUntil(stored, bytes, change -> unstoredBytes += change);
  }

  private synchronized void countUntil(CompletableFuture<?> end, long amount, LongConsumer count) {
    count.accept(amount);
    Timers.whenDone(
        end,
        () -> {
          synchronized (this) {
            count.accept(-amount);
          }
        });
  }

  synchronized void leave(Submission submission) {
    places.add(submission.identity().caller(), -1);
    requestBytes.add(submission.identity().caller(), -submission.requestBytes());
    if (--calls == 0 && closed) {
      notifyAll();
    }
  }

  /** Counts a replay until it is delivered. False if it has no room. Any other answer fits. */
  boolean tryMakeRoomFor(Answer answer, Hash caller, CompletableFuture<?> delivered) {
    int bytes =
        answer instanceof Answer.Replayed replay
            ? replay.outcome().bodyBytes() + replay.outcome().metadataBytes()
            : 0;
    if (bytes <= SMALL_REPLAY_BYTES || delivered.isDone()) {
      return true;
    }
    synchronized (this) {
      if (!replayBytes.fits(caller, bytes)) {
        return false;
      }
      countUntil(delivered, bytes, change -> replayBytes.add(caller, change));
    }
    return true;
  }

  public synchronized int calls() {
    return calls;
  }

  public boolean isClosed() {
    return closed;
  }

  /** Admits no more calls and waits for the others. False if some were left. */
  public synchronized boolean closeAndDrain() throws InterruptedException {
    closed = true;
    // The longest a call can take: its claim, its handler, its commit and its fence.
    Duration limit = longestTimeout.plus(settings.databaseTimeout().multipliedBy(3));
    long end = System.nanoTime() + limit.toNanos();
    while (calls > 0 && end - System.nanoTime() > 0) {
      TimeUnit.NANOSECONDS.timedWait(this, end - System.nanoTime());
    }
    return calls == 0;
  }

  /** Answers the calls that are left, since the ledger's threads are about to end. */
  public void stop() {
    stopped = true;
    leaders.values().forEach(Call::abandon);
  }
}
