package dev.opledger.grpc.internal.call;

import dev.opledger.grpc.internal.wire.Headers;
import dev.opledger.internal.call.OwnedAttempt;
import dev.opledger.internal.call.Submission;
import dev.opledger.internal.concurrent.Threads;
import dev.opledger.internal.decision.Ending;
import dev.opledger.internal.model.Text;
import io.grpc.Context;
import io.grpc.ForwardingServerCall.SimpleForwardingServerCall;
import io.grpc.Metadata;
import io.grpc.ServerCall;
import io.grpc.ServerCallHandler;
import io.grpc.Status;
import io.grpc.StatusException;
import io.grpc.SynchronizationContext;
import java.util.Objects;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * The handler's side of a keyed call. The handler gets a call that its client cannot cancel, and
 * whose deadline is the ledger's timeout, so that its result is always there for a retry.
 */
final class HandlerRun<ReqT, RespT> implements Submission.Handler {
  private static final Logger log = LoggerFactory.getLogger(HandlerRun.class);

  private final ProtectedMethod method;
  private final TracedCall<ReqT, RespT> call;
  private final AnswerSender<RespT> sender;
  private final Metadata headers;
  private final ServerCallHandler<ReqT, RespT> next;

  /** The call's values, without its client's deadline and cancellation. */
  private final Context detached = Context.current().fork();

  private final CompletableFuture<Boolean> clientDone = new CompletableFuture<>();
  private final CompletableFuture<Boolean> ledgerDone = new CompletableFuture<>();
  private volatile @Nullable ReqT request;
  private volatile @Nullable DetachedCall detachedCall;

  HandlerRun(
      ProtectedMethod method,
      TracedCall<ReqT, RespT> call,
      AnswerSender<RespT> sender,
      Metadata headers,
      ServerCallHandler<ReqT, RespT> next,
      ReqT request) {
    this.method = method;
    this.call = call;
    this.sender = sender;
    this.headers = headers;
    this.next = next;
    this.request = request;
  }

  /** The call is answered and no longer counts against the limit on buffered bytes. */
  void dropRequest() {
    request = null;
  }

  @Override
  public void onLeft() {
    ledgerDone.complete(true);
  }

  @Override
  public void runInContext(Runnable part) {
    detached.run(() -> call.span.runInside(part));
  }

  @Override
  public void start(OwnedAttempt attempt) {
    DetachedCall started = new DetachedCall(attempt);
    detachedCall = started;
    started.begin(Objects.requireNonNull(request));
  }

  @Override
  public Ending endingOf(Throwable thrown) {
    DetachedCall started = detachedCall;
    if (started != null) {
      started.cancel();
    }
    StatusException mapped = statusOf(thrown);
    if (mapped == null) {
      log.error("The handler of operation={} threw", sender.id(), Text.redacted(thrown));
    }
    return sender.holdException(thrown, mapped);
  }

  private @Nullable StatusException statusOf(Throwable thrown) {
    try {
      StatusException mapped = method.exceptionMapper().apply(thrown);
      return mapped == null || mapped.getStatus().isOk() ? null : mapped;
    } catch (RuntimeException | Error e) {
      Threads.passOnLackOfMemory(e);
      log.error("The exception mapper threw for operation={}", sender.id(), Text.redacted(e));
      return null;
    }
  }

  /** Hears the real client. Its going away only frees a handler that was waiting to send. */
  ServerCall.Listener<ReqT> clientEvents() {
    return new ServerCall.Listener<>() {
      @Override
      public void onReady() {
        DetachedCall started = detachedCall;
        if (started != null && sender.isRelaying()) {
          started.deliver(() -> started.listener.onReady());
        }
      }

      @Override
      public void onCancel() {
        onReady();
        clientDone.complete(true);
      }

      @Override
      public void onComplete() {
        onReady();
        clientDone.complete(true);
      }
    };
  }

  private final class DetachedCall extends SimpleForwardingServerCall<ReqT, RespT> {
    private final OwnedAttempt attempt;
    private final Context.CancellableContext context;
    private final SynchronizationContext callbacks =
        new SynchronizationContext((thread, thrown) -> fail(thrown));
    private final AtomicBoolean closed = new AtomicBoolean();

    // Touched only inside callbacks.
    private ServerCall.Listener<ReqT> listener = new ServerCall.Listener<>() {};
    private boolean listenerDone;

    DetachedCall(OwnedAttempt attempt) {
      super(call);
      this.attempt = attempt;
      this.context =
          Context.current()
              .withDeadlineAfter(
                  attempt.remainingNanos(), TimeUnit.NANOSECONDS, attempt.scheduler());
    }

    void begin(ReqT message) {
      headers.put(Headers.OPERATION_ID, sender.id().text());
      if (method.policy().upstream()) {
        headers.put(Headers.ATTEMPT, attempt.completionHeader());
      }
      context.addListener(cancelled -> onContextCancelled(), Runnable::run);
      deliver(
          () -> {
            listener = next.startCall(this, headers);
            if (!closed.get()) {
              listener.onMessage(message);
              listener.onHalfClose();
              listener.onReady();
            }
          });
    }

    /** Runs a listener's callbacks one at a time, with the attempt and its context bound. */
    void deliver(Runnable callback) {
      callbacks.execute(
          () -> {
            if (!listenerDone) {
              context.run(attempt.wrap(callback));
            }
          });
    }

    private void deliverLast(Runnable callback) {
      deliver(
          () -> {
            listenerDone = true;
            context.cancel(null);
            callback.run();
          });
    }

    private void onContextCancelled() {
      if (!closed.get()) {
        attempt.executor().execute(() -> deliverLast(() -> listener.onCancel()));
      }
    }

    /** gRPC itself would close the stream without passing through {@link #close}. */
    private void fail(Throwable thrown) {
      attempt.wrap(() -> attempt.fail(thrown)).run();
    }

    /** Ends the call for a handler that threw before it had answered. */
    void cancel() {
      if (closed.compareAndSet(false, true)) {
        deliverLast(() -> listener.onCancel());
      }
    }

    @Override
    public void close(Status status, Metadata trailers) {
      if (!closed.compareAndSet(false, true)) {
        throw new IllegalStateException("call already closed");
      }
      try {
        attempt.end(sender.holdEnd(status, trailers));
      } catch (RuntimeException unreadable) {
        attempt.fail(unreadable);
      }
      // The proxy counts an answer's memory until it hears this, which an outage can delay.
      CompletableFuture<?> done =
          method.policy().upstream() ? CompletableFuture.allOf(clientDone, ledgerDone) : clientDone;
      Future<?> unused = done.thenRun(() -> deliverLast(() -> listener.onComplete()));
    }

    @Override
    public void sendHeaders(Metadata given) {
      Headers.dropLedgerMetadata(given);
      sender.holdHeaders(given);
    }

    @Override
    public void sendMessage(RespT message) {
      if (closed.get()) {
        throw new IllegalStateException("call is closed");
      }
      sender.holdMessage(message);
    }

    /** The one request has been read already. */
    @Override
    public void request(int messages) {}

    @Override
    public boolean isReady() {
      return sender.isReady();
    }

    @Override
    public boolean isCancelled() {
      return context.isCancelled() && !closed.get();
    }
  }
}
