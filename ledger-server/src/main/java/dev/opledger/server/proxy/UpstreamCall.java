package dev.opledger.server.proxy;

import static java.util.Objects.requireNonNull;

import dev.opledger.server.runtime.MemoryBudget;
import dev.opledger.server.startup.OutOfMemory;
import io.grpc.CallOptions;
import io.grpc.ClientCall;
import io.grpc.Context;
import io.grpc.Deadline;
import io.grpc.Metadata;
import io.grpc.MethodDescriptor;
import io.grpc.MethodDescriptor.MethodType;
import io.grpc.Status;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * The upstream's side of a relayed call. It is sent again when there is proof that the upstream did
 * not process it, and in no other case. Thread-safe.
 *
 * <p>gRPC's own transparent retry would do that once only, without telling whether the second
 * sending was refused too, and would keep any number of a stream's small messages for it.
 */
final class UpstreamCall {
  private static final int MAX_SENDS = 6;
  private static final int PAUSE_STEP_MILLIS = 10;
  private static final long MAX_WAIT_NANOS = TimeUnit.SECONDS.toNanos(5);

  /** For one call that passes through. The ledger bounds the requests of keyed calls. */
  private static final int MAX_KEPT_BYTES = 1 << 20;

  private static final int BYTES_PER_MESSAGE = 64;

  private final Upstream target;
  private final boolean keyed;
  private final MethodDescriptor<RawMessage, RawMessage> method;
  private final CallOptions options;
  private final Metadata headers;
  private final MemoryBudget.Account account;

  /** Hears the one sending that counts. Its close has been judged if the call is keyed. */
  private final ClientCall.Listener<RawMessage> listener;

  private final Context context = Context.current();

  /** Those that have not been written yet, after those that are kept for another sending. */
  private final List<RawMessage> requests = new ArrayList<>();

  private boolean keeping = true;
  private int keptRequests;
  private int keptBytes;
  private boolean halfClosed;
  private int sends;
  private volatile @Nullable Sending sending;

  UpstreamCall(
      Upstream target,
      boolean keyed,
      String name,
      CallOptions options,
      Metadata headers,
      MemoryBudget.Account account,
      ClientCall.Listener<RawMessage> listener) {
    this.target = target;
    this.keyed = keyed;
    // gRPC would hold a unary call's headers back until its request is written.
    this.method = RawMessage.method(name, MethodType.UNKNOWN).build();
    this.options = options;
    this.headers = headers;
    this.account = account;
    this.listener = listener;
  }

  synchronized void start() {
    sends++;
    context.run(
        () -> {
          Sending next = new Sending();
          sending = next;
          next.start();
        });
  }

  synchronized void send(RawMessage request) {
    requests.add(request);
    requireNonNull(sending).write();
  }

  synchronized void halfClose() {
    halfClosed = true;
    requireNonNull(sending).write();
  }

  /** Whether every request has been written, and there is room for another. */
  synchronized boolean isReady() {
    Sending current = requireNonNull(sending);
    return current.written == requests.size() && current.call.isReady();
  }

  /** The first response is read without being asked for. */
  void readNextResponse() {
    requireNonNull(sending).call.request(1);
  }

  private boolean tryKeep(RawMessage request) {
    int bytes = request.bytes.length + BYTES_PER_MESSAGE;
    if (bytes > MAX_KEPT_BYTES - keptBytes || !target.keptBytes.tryAcquire(bytes)) {
      return false;
    }
    keptRequests++;
    keptBytes += bytes;
    return true;
  }

  private final class Sending extends ClientCall.Listener<RawMessage> {
    final SingleSend send = new SingleSend();
    final AnswerMeter meter =
        new AnswerMeter(account, method.getFullMethodName(), target.limits().windowBytes());
    final ClientCall<RawMessage, RawMessage> call =
        (keyed ? target.keyedChannel() : target.passingChannel())
            .newCall(method, SingleSend.tracedBy(meter, send.watch(options)));

    /** How many of the requests it has written. */
    int written;

    private boolean writing = true;
    private @Nullable Future<?> waitLimit;

    void start() {
      call.start(new InflatingListener(this, this::cancel, account, target), headers);
      call.request(1);
      // A keyed call that waited to leave until its timeout would be taken for an unknown.
      Deadline deadline = context.getDeadline();
      if (keyed && deadline != null) {
        long nanos = Math.min(MAX_WAIT_NANOS, deadline.timeRemaining(TimeUnit.NANOSECONDS) / 2);
        waitLimit = target.timers.schedule(this::giveUp, nanos, TimeUnit.NANOSECONDS);
      }
    }

    private void giveUp() {
      if (send.withhold()) {
        cancel("the call could not leave in time");
      }
    }

    /** gRPC throws at a write that follows a cancellation. */
    private void cancel(String why) {
      synchronized (UpstreamCall.this) {
        writing = false;
        call.cancel(why, null);
      }
    }

    void write() {
      if (!writing || !send.hasLeft()) {
        return;
      }
      while (written < requests.size()) {
        RawMessage request = requests.get(written++);
        call.setMessageCompression(request.compressed);
        call.sendMessage(request);
        if (!keeping || !(keyed || written <= keptRequests || tryKeep(request))) {
          stopKeeping();
        }
      }
      if (halfClosed) {
        writing = false;
        call.halfClose();
      }
    }

    private void stopKeeping() {
      keeping = false;
      requests.subList(0, written).clear();
      written = 0;
      target.keptBytes.release(keptBytes);
      keptBytes = 0;
    }

    @Override
    public void onReady() {
      synchronized (UpstreamCall.this) {
        write();
      }
      listener.onReady();
    }

    @Override
    public void onHeaders(Metadata received) {
      synchronized (UpstreamCall.this) {
        stopKeeping();
      }
      listener.onHeaders(received);
    }

    @Override
    public void onMessage(RawMessage response) {
      listener.onMessage(response);
    }

    @Override
    public void onClose(Status given, Metadata trailers) {
      OutOfMemory.exitIfCauseOf(given.getCause());
      Status status = SingleSend.corrected(given);
      synchronized (UpstreamCall.this) {
        writing = false;
        if (waitLimit != null) {
          waitLimit.cancel(false);
        }
        if (isWorthRepeating(status) && send.wasUnprocessed(status)) {
          long pause = (sends - 1L) * PAUSE_STEP_MILLIS;
          Future<?> unused =
              target.timers.schedule(UpstreamCall.this::start, pause, TimeUnit.MILLISECONDS);
          return;
        }
        stopKeeping();
      }
      // For an answer that was not gRPC, these are its HTTP headers, and no valid trailers.
      boolean foreign = SingleSend.isInferred(status) || trailers.keys().contains(":status");
      listener.onClose(
          keyed ? send.judge(status, trailers) : status, foreign ? new Metadata() : trailers);
    }

    /** An upstream that cannot be reached at all is reported at once. */
    private boolean isWorthRepeating(Status status) {
      return keeping
          && sends < MAX_SENDS
          && send.foundConnection()
          && status.getCode() == Status.Code.UNAVAILABLE;
    }
  }
}
