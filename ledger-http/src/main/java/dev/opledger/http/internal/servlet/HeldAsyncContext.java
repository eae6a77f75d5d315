package dev.opledger.http.internal.servlet;

import dev.opledger.internal.call.OwnedAttempt;
import dev.opledger.internal.concurrent.Timers;
import dev.opledger.internal.model.Text;
import jakarta.servlet.AsyncContext;
import jakarta.servlet.AsyncEvent;
import jakarta.servlet.AsyncListener;
import jakarta.servlet.ServletContext;
import jakarta.servlet.ServletException;
import jakarta.servlet.ServletRequest;
import jakarta.servlet.ServletResponse;
import java.io.IOException;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * What an asynchronous handler gets from {@code startAsync}. Its {@link #complete} only ends the
 * attempt. The container's timeout would take the request from a handler that is still running, so
 * that is turned off, and this keeps the handler's own. Thread-safe.
 */
final class HeldAsyncContext implements AsyncContext {
  private static final Logger log = LoggerFactory.getLogger(HeldAsyncContext.class);

  private interface Event {
    void tell(AsyncListener listener, AsyncEvent event) throws IOException;
  }

  private record Listening(
      AsyncListener listener, ServletRequest request, ServletResponse response) {}

  final AsyncContext real;
  private final ServletExchange exchange;
  private final OwnedAttempt attempt;
  private final ServletRequest request;
  private final ServletResponse response;
  private final List<Listening> listeners = new CopyOnWriteArrayList<>();
  private final CompletableFuture<Boolean> suspended = new CompletableFuture<>();
  private final CompletableFuture<Boolean> ended = new CompletableFuture<>();
  private volatile long timeoutMillis;

  HeldAsyncContext(AsyncContext real, ServletExchange exchange, OwnedAttempt attempt) {
    this.real = real;
    this.exchange = exchange;
    this.attempt = attempt;
    this.request = real.getRequest();
    this.response = real.getResponse();
    this.timeoutMillis = real.getTimeout();
    real.setTimeout(0);
  }

  /** Whether the handler has neither completed nor dispatched. */
  boolean isOpen() {
    return !ended.isDone();
  }

  /** The handler has returned from the dispatch in which it started this. */
  void suspend() {
    if (timeoutMillis > 0 && isOpen()) {
      Future<?> timer =
          attempt.scheduler().schedule(this::timeOut, timeoutMillis, TimeUnit.MILLISECONDS);
      Timers.whenDone(ended, () -> timer.cancel(false));
    }
    suspended.complete(true);
  }

  /**
   * As in a container, a listener of input or output hears nothing until the handler has returned.
   */
  void startOnceSuspended(Runnable callback) {
    Timers.whenDone(suspended, () -> start(callback));
  }

  /** If no listener answers, the handler has until the ledger's timeout. */
  private void timeOut() {
    if (isOpen() && !listeners.isEmpty()) {
      exchange.noteAsyncTimeout();
      attempt.wrap(() -> tell(AsyncListener::onTimeout, this)).run();
    }
  }

  void tellRestarted(AsyncContext next) {
    tell(AsyncListener::onStartAsync, next);
  }

  void tellCompleted() {
    tell(AsyncListener::onComplete, this);
  }

  private void tell(Event event, AsyncContext context) {
    for (Listening each : listeners) {
      try {
        event.tell(each.listener(), new AsyncEvent(context, each.request(), each.response()));
      } catch (IOException | RuntimeException e) {
        log.warn("An AsyncListener of operation={} threw", attempt.operationId(), Text.redacted(e));
      }
    }
  }

  @Override
  public void complete() {
    if (ended.complete(true)) {
      // A handler may go on writing until it returns from the dispatch.
      Timers.whenDone(suspended, exchange::endAttempt);
    }
  }

  @Override
  public void dispatch() {
    dispatchBy(real::dispatch);
  }

  @Override
  public void dispatch(String path) {
    dispatchBy(() -> real.dispatch(path));
  }

  @Override
  public void dispatch(ServletContext context, String path) {
    dispatchBy(() -> real.dispatch(context, path));
  }

  private void dispatchBy(Runnable container) {
    if (!ended.complete(true)) {
      throw new IllegalStateException("the request has been completed or dispatched");
    }
    exchange.dispatch(container);
  }

  @Override
  public void start(Runnable task) {
    Runnable guarded =
        () -> {
          try {
            task.run();
          } catch (RuntimeException | Error e) {
            attempt.fail(e);
          }
        };
    real.start(attempt.wrap(guarded));
  }

  @Override
  public ServletRequest getRequest() {
    return request;
  }

  @Override
  public ServletResponse getResponse() {
    return response;
  }

  @Override
  public boolean hasOriginalRequestAndResponse() {
    return false;
  }

  @Override
  public void addListener(AsyncListener listener) {
    addListener(listener, request, response);
  }

  @Override
  public void addListener(AsyncListener listener, ServletRequest given, ServletResponse answer) {
    listeners.add(new Listening(listener, given, answer));
  }

  @Override
  public <T extends AsyncListener> T createListener(Class<T> type) throws ServletException {
    return real.createListener(type);
  }

  @Override
  public void setTimeout(long millis) {
    timeoutMillis = millis;
  }

  @Override
  public long getTimeout() {
    return timeoutMillis;
  }
}
