package dev.opledger.http.internal.servlet;

import static java.util.Objects.requireNonNull;

import dev.opledger.internal.call.OwnedAttempt;
import dev.opledger.internal.concurrent.Timers;
import dev.opledger.internal.decision.Answer;
import jakarta.servlet.AsyncContext;
import jakarta.servlet.AsyncEvent;
import jakarta.servlet.AsyncListener;
import java.io.IOException;
import java.util.concurrent.CompletableFuture;
import org.jspecify.annotations.Nullable;

/**
 * Follows a keyed request in and out of the container's dispatches, so that one thread answers it.
 *
 * <p>While a container's thread has the request, only that thread sends. So the client of a handler
 * that blocks past its timeout hears of that when the handler returns. Thread-safe.
 */
final class Dispatches implements AsyncListener {
  private enum Phase {
    IN_DISPATCH,
    /** The handler is asynchronous, and no thread of the container has the request. */
    SUSPENDED,
    AWAITING_DISPATCH,
    ANSWERED
  }

  private final ServletExchange exchange;
  private final ClientResponse client;

  // Guarded by this.
  private Phase phase = Phase.IN_DISPATCH;

  /** The latest that the handler has started. */
  private volatile @Nullable HeldAsyncContext async;

  /** Whether it did so in the latest dispatch. */
  private volatile boolean startedAsync;

  Dispatches(ServletExchange exchange, ClientResponse client) {
    this.exchange = exchange;
    this.client = client;
  }

  synchronized boolean isAwaited() {
    return phase == Phase.AWAITING_DISPATCH;
  }

  synchronized boolean isOver() {
    return phase == Phase.ANSWERED;
  }

  synchronized boolean isOutsideHandler() {
    return isAwaited() || isOver();
  }

  @Nullable AsyncContext asyncContext() {
    return async;
  }

  AsyncContext startAsync(AsyncContext real, OwnedAttempt attempt) {
    HeldAsyncContext earlier = async;
    HeldAsyncContext started = new HeldAsyncContext(real, exchange, attempt);
    real.addListener(this);
    client.failUnlessSent();
    async = started;
    startedAsync = true;
    if (earlier != null) {
      earlier.tellRestarted(started);
    }
    return started;
  }

  /** Runs a listener of input or output once the handler has returned. */
  void afterThisOne(Runnable callback) {
    if (!startedAsync) {
      throw new IllegalStateException("non-blocking input and output need startAsync");
    }
    requireNonNull(async).startOnceSuspended(callback);
  }

  /** The handler has returned. False if it is not asynchronous, and so has answered. */
  boolean trySuspend() {
    if (!startedAsync) {
      return false;
    }
    requireNonNull(async).suspend();
    return true;
  }

  /** The handler asks for another dispatch. False if the request is over. */
  boolean tryAwait() {
    return move(Phase.IN_DISPATCH, Phase.AWAITING_DISPATCH)
        || move(Phase.SUSPENDED, Phase.AWAITING_DISPATCH);
  }

  /** The dispatch that was awaited has come. */
  synchronized void enter() {
    phase = Phase.IN_DISPATCH;
    startedAsync = false;
  }

  /** The container's thread is about to leave. True if it must send the answer first. */
  boolean leave(CompletableFuture<Answer> answer) {
    if (!startedAsync) {
      move(Phase.IN_DISPATCH, Phase.ANSWERED);
      return true;
    }
    move(Phase.IN_DISPATCH, Phase.SUSPENDED);
    Timers.then(answer, this::answerSuspended);
    return false;
  }

  private void answerSuspended(Answer answer) {
    if (!move(Phase.SUSPENDED, Phase.ANSWERED)) {
      return;
    }
    AsyncContext real = requireNonNull(async).real;
    real.start(
        () -> {
          try {
            exchange.send(answer);
          } catch (IOException clientLeft) {
            // The outcome is stored for its retry.
          } finally {
            real.complete();
          }
        });
  }

  private synchronized boolean move(Phase from, Phase to) {
    boolean isAtStart = phase == from;
    phase = isAtStart ? to : phase;
    return isAtStart;
  }

  /** The container has ended the request: after the answer, or since its client left. */
  @Override
  public void onComplete(AsyncEvent event) {
    client.abandon();
    exchange.noteDelivered();
    if (move(Phase.AWAITING_DISPATCH, Phase.ANSWERED)) {
      exchange.failMissedDispatch();
    }
    if (move(Phase.SUSPENDED, Phase.ANSWERED)) {
      exchange.discardAnswer();
    }
    Timers.whenDone(exchange.answer(), requireNonNull(async)::tellCompleted);
  }

  /** A client that leaves does not stop the handler, and needs no error page. */
  @Override
  public void onError(AsyncEvent event) {
    client.abandon();
    event.getAsyncContext().complete();
  }

  @Override
  public void onTimeout(AsyncEvent event) {}

  @Override
  public void onStartAsync(AsyncEvent event) {}
}
