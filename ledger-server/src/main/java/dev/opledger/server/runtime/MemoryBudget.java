package dev.opledger.server.runtime;

import dev.opledger.grpc.internal.ExecutableApi;
import java.time.Duration;
import java.util.ArrayList;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.function.LongSupplier;
import java.util.function.Predicate;
import java.util.function.ToLongFunction;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Counts the bytes that calls hold, as they arrive: headers, request, response and trailers. It
 * knows no protocol. Thread-safe, and runs no callback under its lock.
 *
 * <p>Before a call's effect, what does not fit is refused. That is a request over the limit for
 * requests, or a call whose answer would pass the limit for answers if it is like its method's
 * recent ones. After the effect nothing is refused. Answers may then take twice their limit, and
 * beyond that they wait at the upstream. One that would wait until its timeout is read and dropped,
 * since its status is worth more than its response. Clients that stall make way for calls that need
 * their room.
 *
 * <p>A request or an answer of at most {@link #FREE_BYTES} is not counted. The limit on calls
 * bounds those.
 */
public final class MemoryBudget {
  public static final int FREE_BYTES = 16 << 10;

  static final String NO_ROOM =
      "the server is at its limit of buffered bytes (--max-buffered-bytes for requests, -Xmx for answers)";

  private static final Duration REQUEST_PATIENCE = Duration.ofSeconds(1);
  private static final Duration READER_PATIENCE = Duration.ofSeconds(10);
  private static final Duration READER_PATIENCE_IF_LATE = Duration.ofMillis(200);

  /** A response that has stopped halfway must not keep the others from being read. */
  private static final Duration TURN_PATIENCE = Duration.ofSeconds(1);

  /** How the budget ends a call whose client has stalled. */
  interface Client {
    /** Refuses the call, unless its request has just arrived whole. */
    void refuseStalledRequest();

    /** Drops what the client has not read. */
    void cutOff();
  }

  private enum ClientState {
    SENDING,
    WAITING,
    READING,
    GONE
  }

  /** The limit for answers. */
  private final long limit;

  private final LongSupplier nanoClock;
  private final ExecutableApi.Shares requests;

  /** Each answer's bytes, or what it is expected to come to if that is more. */
  private final ExecutableApi.Shares answers;

  private final AnswerSizes sizes = new AnswerSizes();

  /** The bytes of answers that have arrived, or may now. */
  private long held;

  /** Oldest first. */
  private final Set<Account> accounts = new LinkedHashSet<>();

  private final List<Runnable> pausedConnections = new ArrayList<>();

  /** The one response that is being read although the limit is reached. */
  private @Nullable Account turn;

  private boolean refusedSinceSweep;

  MemoryBudget(long requestLimit, long answerLimit, LongSupplier nanoClock) {
    this.limit = answerLimit;
    this.nanoClock = nanoClock;
    this.requests = new ExecutableApi.Shares(requestLimit);
    this.answers = new ExecutableApi.Shares(answerLimit);
  }

  /** Whether it has begun to matter who is calling. */
  synchronized boolean isBusy() {
    return requests.isHalfFull() || answers.isHalfFull();
  }

  /** Returns null if a new call must be refused. */
  @Nullable Account open(String method, @Nullable Object caller, long headerBytes, Client client) {
    Account account = new Account(method, caller, headerBytes, client);
    if (account.tryAddRequest(0) && tryAdmit(account)) {
      return account;
    }
    account.clientGone();
    return null;
  }

  private synchronized boolean tryAdmit(Account account) {
    long expected = expectedOf(account.method);
    if (!pausedConnections.isEmpty() || (expected > 0 && !answers.fits(account.caller, expected))) {
      refusedSinceSweep = true;
      return false;
    }
    accounts.add(account);
    account.expected = expected;
    account.recount();
    return true;
  }

  /** Capped, since a method that is always refused could never show that its answers shrank. */
  private long expectedOf(String method) {
    return overFree(Math.min(sizes.of(method), limit / 2));
  }

  /** Ends the calls of stalled clients if others need their room. Call it a few times a second. */
  void sweep() {
    List<Account> readers = List.of();
    List<Runnable> resumed;
    boolean needed;
    synchronized (this) {
      resumed = resumable();
      needed = refusedSinceSweep || accounts.stream().anyMatch(Account::isHeldUp);
      refusedSinceSweep = false;
      if (needed) {
        readers = readersToCutOff();
      }
    }
    resumed.forEach(Runnable::run);
    readers.forEach(reader -> reader.client.cutOff());
    if (needed) {
      refuseStalledRequests(sender -> sender.countedRequest > 0 || sender.expected > 0);
    }
  }

  /** Cuts off every client that has left an answer unread for this long, needed or not. */
  void cutOffReadersAfter(Duration patience) {
    stalled(ClientState.READING, patience).forEach(reader -> reader.client.cutOff());
  }

  private void refuseStalledRequests(Predicate<Account> inTheWay) {
    stalled(ClientState.SENDING, REQUEST_PATIENCE).stream()
        .filter(inTheWay)
        .forEach(sender -> sender.client.refuseStalledRequest());
  }

  /**
   * Readers may keep half of the limit for as long as they like. They are hurried only if a call is
   * late and they hold the whole limit, since otherwise it waits for the database and not for them.
   */
  private List<Account> readersToCutOff() {
    long unread = sum(each -> each.state == ClientState.READING, Account::answerBytes);
    boolean hurry = unread > limit && accounts.stream().anyMatch(Account::isLate);
    List<Account> readers = new ArrayList<>();
    for (Account reader :
        stalled(ClientState.READING, hurry ? READER_PATIENCE_IF_LATE : READER_PATIENCE)) {
      if (unread > limit / 2 && reader.counted > 0) {
        unread -= reader.answerBytes();
        readers.add(reader);
      }
    }
    return readers;
  }

  private synchronized List<Account> stalled(ClientState state, Duration patience) {
    return accounts.stream()
        .filter(each -> each.state == state && hasPassed(patience, each.clientNanos))
        .toList();
  }

  /** Takes the connections and the responses that may go on. */
  private List<Runnable> resumable() {
    List<Runnable> resumed = new ArrayList<>();
    if (!pausedConnections.isEmpty() && !mustPause()) {
      resumed.addAll(pausedConnections);
      pausedConnections.clear();
    }
    if (turn != null
        && (!turn.arriving || !turn.canArrive() || hasPassed(TURN_PATIENCE, turn.resumedNanos))) {
      turn = null;
    }
    if (turn == null && held > limit) {
      turn = nextTurn();
    }
    for (Account each : accounts) {
      if (each.resume != null && (each == turn || held <= limit)) {
        resumed.add(each.resume);
        each.resume = null;
        each.resumedNanos = nanoClock.getAsLong();
      }
    }
    return resumed;
  }

  private @Nullable Account nextTurn() {
    Optional<Account> next = waiting().findFirst();
    if (next.isEmpty() || wholeBytes() + Math.min(next.get().counted, limit / 2) <= 2 * limit) {
      return next.orElse(null);
    }
    if (sum(each -> each.readWithoutRoom && !each.arriving, each -> each.responseBytes) > 0) {
      return null;
    }
    next = waiting().filter(Account::isOutOfTime).findFirst();
    next.ifPresent(each -> each.readWithoutRoom = true);
    return next.orElse(null);
  }

  private Stream<Account> waiting() {
    return accounts.stream().filter(each -> each.resume != null && each.canArrive());
  }

  /** Counts only answers that can leave without a turn, or they would wait for each other. */
  private long wholeBytes() {
    return sum(each -> !each.arriving && each.canArrive(), Account::answerBytes);
  }

  /**
   * A pause stops small calls too, so it is only for metadata, which cannot wait its turn. Counts
   * only what can be freed while the connection is paused.
   */
  private boolean mustPause() {
    return held > 2 * limit
        && sum(each -> each.ended, Account::answerBytes) > 2 * limit
        && sum(each -> each.ended, each -> each.metadataBytes) > limit / 4;
  }

  private long sum(Predicate<Account> which, ToLongFunction<Account> bytes) {
    return accounts.stream().filter(each -> each.counted > 0).filter(which).mapToLong(bytes).sum();
  }

  private boolean hasPassed(Duration time, long sinceNanos) {
    return nanoClock.getAsLong() - sinceNanos > time.toNanos();
  }

  /** What one call holds. It closes once both its client and its work are done with it. */
  public final class Account {
    private final String method;
    private final @Nullable Object caller;
    private final Client client;
    private final long headerBytes;
    private long requestBytes;
    private long metadataBytes;
    private long responseBytes;

    /** Of its whole responses, or -1 if it has had none. */
    private long largestResponse = -1;

    /** Room that is kept for its answer until that is complete, or a response has been sent. */
    private volatile long expected;

    // What the budget has been told.
    private volatile long countedRequest;
    private long countedShare;
    private long counted;

    private ClientState state = ClientState.SENDING;
    private long clientNanos = nanoClock.getAsLong();

    /** Null unless its work has started and is not done. */
    private @Nullable Duration timeout;

    private long startNanos;

    /** From its start until its response first asked for room. Null before that. */
    private @Nullable Duration askedAfter;

    /** Its turn came because it was out of time. Only one such response is whole at once. */
    private volatile boolean readWithoutRoom;

    private boolean arriving;
    private boolean ended;

    /** Null unless its response waits for room. */
    private @Nullable Runnable resume;

    private long resumedNanos;

    private Account(String method, @Nullable Object caller, long headerBytes, Client client) {
      this.method = method;
      this.caller = caller;
      this.headerBytes = headerBytes;
      this.client = client;
    }

    /** Counts more of the request. False if it does not fit, even without stalled requests. */
    boolean tryAddRequest(long bytes) {
      if (addRequestIfItFits(bytes)) {
        return true;
      }
      refuseStalledRequests(sender -> sender.countedRequest > 0);
      return addRequestIfItFits(bytes);
    }

    private boolean addRequestIfItFits(long bytes) {
      synchronized (MemoryBudget.this) {
        long more = overFree(headerBytes + requestBytes + bytes) - countedRequest;
        clientNanos = state == ClientState.SENDING ? nanoClock.getAsLong() : clientNanos;
        if (more > 0 && countedRequest < requests.total() && !requests.fits(caller, more)) {
          return false;
        }
        requestBytes += bytes;
        recount();
        return true;
      }
    }

    /** The request has arrived whole, so the call no longer makes way for others. */
    void requestArrived() {
      change(() -> state = state == ClientState.SENDING ? ClientState.WAITING : state);
    }

    /** The request has left this process. Its headers have not. */
    void requestPassedOn() {
      change(() -> requestBytes = 0);
    }

    /** Keeps the account open until {@link #workDone}, even if its client goes. */
    public void workStarted(Duration timeout) {
      change(
          () -> {
            accounts.add(this);
            startNanos = nanoClock.getAsLong();
            this.timeout = timeout;
          });
    }

    public void workDone() {
      change(() -> timeout = null);
    }

    /**
     * Whether response headers may be kept until the rest of their answer comes. They cannot wait
     * at the upstream: on a paused connection that rest would never come, and free them.
     */
    public boolean hasRoomForHeaders(long bytes) {
      if (bytes <= FREE_BYTES) {
        return true;
      }
      synchronized (MemoryBudget.this) {
        return sum(each -> !each.ended, each -> each.metadataBytes) < 3 * limit;
      }
    }

    /** Counts response headers, trailers or a status message, which are in memory already. */
    public void addMetadata(long bytes) {
      change(() -> metadataBytes += bytes);
    }

    /** Counts the next part of a response, and runs {@code read} once that may be read. */
    public void whenRoomFor(long bytes, Runnable read) {
      change(
          () -> {
            responseBytes += bytes;
            arriving = true;
            if (askedAfter == null) {
              askedAfter = Duration.ofNanos(nanoClock.getAsLong() - startNanos);
            }
            expected = Math.max(expected, expectedOf(method));
            resume = read;
          });
    }

    /** A response is whole, and takes the place of its parts and of the response before it. */
    public void responseArrived(long bytes) {
      change(
          () -> {
            responseBytes = bytes;
            largestResponse = Math.max(largestResponse, bytes);
            arriving = false;
            resume = null;
          });
    }

    /** Whether a whole response has no room. If so, drop it and call {@link #responsePassedOn}. */
    public boolean mustDropResponse() {
      if (readWithoutRoom) {
        change(() -> readWithoutRoom = wholeBytes() > 2 * limit);
      }
      return readWithoutRoom;
    }

    /**
     * The upstream has sent all of its answer. Returns true if its connection must be paused until
     * {@code unpause} runs, which may be at once and on any thread.
     */
    public boolean answerEnded(Runnable unpause) {
      synchronized (MemoryBudget.this) {
        ended = true;
        boolean pause = mustPause();
        if (pause) {
          pausedConnections.add(unpause);
        }
        return pause;
      }
    }

    /** Its answer will grow no more, not even by inflating. */
    public void answerComplete() {
      change(
          () -> {
            expected = 0;
            readWithoutRoom = false;
            // Cancelled calls and short errors say nothing about the answers that will follow.
            if (ended && (largestResponse >= 0 || metadataBytes > FREE_BYTES)) {
              sizes.add(method, metadataBytes + Math.max(largestResponse, 0));
            }
          });
    }

    /** A response, or the end of the answer, is now the client's to read. */
    void sent() {
      change(
          () -> {
            state = state == ClientState.GONE ? state : ClientState.READING;
            expected = 0;
            clientNanos = nanoClock.getAsLong();
          });
    }

    /** The last response has left this process. */
    public void responsePassedOn() {
      change(
          () -> {
            state = state == ClientState.READING ? ClientState.WAITING : state;
            responseBytes = 0;
          });
    }

    void clientGone() {
      change(() -> state = ClientState.GONE);
    }

    /** Nothing waits while the total is within the limit, so most changes look no further. */
    private void change(Runnable change) {
      List<Runnable> resumed = List.of();
      synchronized (MemoryBudget.this) {
        boolean wasOver = held > limit && counted > 0;
        change.run();
        recount();
        if (wasOver || (resume != null && held > limit)) {
          resumed = resumable();
        } else if (resume != null) {
          resumed = List.of(resume);
          resume = null;
        }
      }
      resumed.forEach(Runnable::run);
    }

    private void recount() {
      boolean closed = state == ClientState.GONE && timeout == null;
      if (closed) {
        accounts.remove(this);
        arriving = false;
        resume = null;
      }
      long request = closed ? 0 : overFree(headerBytes + requestBytes);
      long answer = closed ? 0 : overFree(answerBytes());
      long share = closed ? 0 : Math.max(answer, expected);
      requests.add(caller, request - countedRequest);
      answers.add(caller, share - countedShare);
      held += answer - counted;
      countedRequest = request;
      countedShare = share;
      counted = answer;
    }

    private long answerBytes() {
      return metadataBytes + responseBytes;
    }

    /** One that has ended needs no more from the connection: it only has to be inflated. */
    private boolean canArrive() {
      return ended || pausedConnections.isEmpty();
    }

    private boolean isHeldUp() {
      return resume != null || (timeout != null && !canArrive());
    }

    private boolean isLate() {
      return isHeldUp() && timeout != null && hasPassed(timeout.dividedBy(3), startNanos);
    }

    /** It has waited two thirds of the time that it had. The rest is for reading all that wait. */
    private boolean isOutOfTime() {
      return timeout != null
          && askedAfter != null
          && hasPassed(timeout.minus(timeout.minus(askedAfter).dividedBy(3)), startNanos);
    }
  }

  private static long overFree(long bytes) {
    return bytes > FREE_BYTES ? bytes : 0;
  }
}
