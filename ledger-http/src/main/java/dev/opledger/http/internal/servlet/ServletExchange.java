package dev.opledger.http.internal.servlet;

import static java.util.Objects.requireNonNull;

import dev.opledger.Effect;
import dev.opledger.http.Exchange;
import dev.opledger.http.internal.call.KeyedRequest;
import dev.opledger.http.internal.call.RefusedException;
import dev.opledger.http.internal.wire.HeaderMap;
import dev.opledger.http.internal.wire.Reply;
import dev.opledger.http.internal.wire.RequestHead;
import dev.opledger.internal.call.Call;
import dev.opledger.internal.call.OwnedAttempt;
import dev.opledger.internal.call.Submission;
import dev.opledger.internal.concurrent.Threads;
import dev.opledger.internal.concurrent.Timers;
import dev.opledger.internal.decision.Answer;
import dev.opledger.internal.decision.Ending;
import dev.opledger.internal.model.Text;
import jakarta.servlet.AsyncContext;
import jakarta.servlet.ServletException;
import jakarta.servlet.ServletRequest;
import jakarta.servlet.ServletResponse;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * A keyed request in a container: claims it, runs its handler on the container's thread, and sends
 * the answer once the engine has decided. Thread-safe.
 */
final class ServletExchange implements Exchange, Submission.Handler {
  private static final Logger log = LoggerFactory.getLogger(ServletExchange.class);

  private final ServletDoor door;
  private final KeyedRequest keyed;
  private final int requestBytes;
  private final Request request;
  private final ClientResponse client;
  private final Dispatches dispatches;
  private final HeldResponse held;
  private final HttpServletResponse response;
  private final CompletableFuture<Boolean> delivered = new CompletableFuture<>();

  private volatile @Nullable Handler handler;
  private volatile @Nullable Handler lostDispatch;
  private volatile @Nullable Call call;
  private volatile @Nullable OwnedAttempt attempt;
  private volatile boolean asyncTimedOut;
  private volatile @Nullable Throwable unmapped;

  ServletExchange(
      ServletDoor door,
      KeyedRequest keyed,
      RequestBody body,
      HttpServletRequest request,
      HttpServletResponse response) {
    this.door = door;
    this.keyed = keyed;
    this.requestBytes = body.bytes();
    this.request = new Request(request, keyed.head(), body.unread());
    this.client = new ClientResponse(response);
    this.dispatches = new Dispatches(this, client);
    this.held = new HeldResponse(client, dispatches::afterThisOne);
    // Jetty's dispatcher must find the real response, and so must the earlier filters in a later
    // dispatch. Tomcat's must not while the handler runs, or it would close that after a forward.
    boolean onJetty = BufferedRequest.isOnJetty(request);
    this.response = held.wrapped(() -> onJetty || dispatches.isOutsideHandler());
  }

  @Override
  public boolean isKeyed() {
    return true;
  }

  @Override
  public HttpServletRequest request() {
    return request;
  }

  @Override
  public HttpServletResponse response() {
    return response;
  }

  @Override
  public void dropBody() {
    held.dropBody();
  }

  @Override
  public void inPlaceOfLostDispatch(Handler given) {
    lostDispatch = given;
  }

  Effect effect() {
    return keyed.route().policy().effect();
  }

  @Override
  public void run(Handler given) throws IOException, ServletException {
    handler = given;
    Call submitted;
    try {
      submitted = keyed.submit(() -> door.callers.scope(request), requestBytes, this, delivered);
    } catch (RefusedException e) {
      client.send(e.reply(), List.of());
      return;
    }
    call = submitted;
    submitted.awaitTurn().run();
    leaveDispatch();
  }

  @Override
  public void runInContext(Runnable part) {
    keyed.runInSpan(part);
  }

  @Override
  public void start(OwnedAttempt owned) throws IOException, ServletException {
    attempt = owned;
    handle(requireNonNull(handler));
  }

  private void handle(Handler next) throws IOException, ServletException {
    next.handle();
    if (!dispatches.trySuspend()) {
      endAttempt();
    }
  }

  /** Gives the engine what the handler has written. */
  void endAttempt() {
    Ending ending;
    if (client.wasUsedDirectly()) {
      log.error(
          "The handler of operation={} went round the ledger, and used the container's own response",
          operationId());
      ending = Ending.of(Ending.Kind.FAILURE, "the handler used the container's own response");
    } else {
      ending = keyed.hold(held.toReply());
    }
    requireNonNull(attempt).end(afterAsyncTimeout(ending));
  }

  @Override
  public Ending endingOf(Throwable thrown) {
    Reply mapped = null;
    held.startOver();
    try {
      if (door.exceptions.answer(thrown, request, response)) {
        mapped = held.toReply();
      } else if (request.isMalformedBy(thrown)) {
        // As the container would. Otherwise any client could make unknowns.
        held.sendError(HttpServletResponse.SC_BAD_REQUEST);
        mapped = held.toReply();
      }
    } catch (Exception | Error e) {
      Threads.passOnLackOfMemory(e);
      log.error("The exception mapper threw for operation={}", operationId(), Text.redacted(e));
    }
    if (mapped == null) {
      held.startOver();
      log.error("The handler of operation={} threw", operationId(), Text.redacted(thrown));
    }
    unmapped = mapped == null ? thrown : null;
    return afterAsyncTimeout(keyed.holdException(thrown, mapped));
  }

  private @Nullable String operationId() {
    return request.getHeader(HeaderMap.OPERATION_ID);
  }

  void noteAsyncTimeout() {
    asyncTimedOut = true;
  }

  /**
   * An answer after the handler's own timeout may be a listener's, while the work goes on. So it
   * proves no refusal and commits no transaction. Only an external success that says something,
   * such as "queued", is the application's word.
   */
  private Ending afterAsyncTimeout(Ending ending) {
    return !asyncTimedOut || (ending.isSuccess() && effect() == Effect.EXTERNAL && !held.isBlank())
        ? ending
        : ending.takenFor(Ending.Kind.UNANSWERED, "the handler did not end within its own timeout");
  }

  /** Has the container dispatch, unless the request is over, as at the ledger's timeout. */
  void dispatch(Runnable container) {
    Handler instead = lostDispatch;
    if (dispatches.tryAwait()) {
      container.run();
    } else if (instead != null) {
      resume(
          () -> {
            instead.handle();
            requireNonNull(attempt).end(afterAsyncTimeout(keyed.holdStatusAlone(held.getStatus())));
          });
    }
  }

  private void resume(Handler next) {
    OwnedAttempt running = requireNonNull(attempt);
    Runnable work =
        () -> {
          try {
            next.handle();
          } catch (Exception | Error e) {
            running.fail(e);
          }
        };
    runInContext(running.wrap(work));
  }

  /** Whether whatever the request reaches now is part of its attempt. */
  boolean isRunning() {
    return attempt != null && !dispatches.isOver();
  }

  boolean awaitsDispatchTo(ServletDoor entered) {
    return dispatches.isAwaited() && door.equals(entered);
  }

  /** The dispatch that an asynchronous handler has asked for, which goes on with its attempt. */
  Exchange resumed(HttpServletRequest dispatched, HttpServletResponse response) {
    dispatches.enter();
    return new Resumed(dispatched, response, this);
  }

  private record Resumed(
      HttpServletRequest request, HttpServletResponse response, ServletExchange first)
      implements Exchange {
    @Override
    public boolean isKeyed() {
      return true;
    }

    @Override
    public void run(Handler handler) throws IOException, ServletException {
      first.resume(() -> first.handle(handler));
      first.leaveDispatch();
    }

    @Override
    public void dropBody() {
      first.dropBody();
    }
  }

  private void leaveDispatch() throws IOException, ServletException {
    if (!dispatches.leave(answer())) {
      return;
    }
    try {
      Answer given = answer().join();
      Throwable thrown = unmapped;
      if (thrown != null && given instanceof Answer.Executed own && own.ending().threw()) {
        // The attempt had no effect. The filters before this one and the container know what to
        // say.
        client.prepare(keyed.replyTo(given), List.of());
        rethrow(thrown);
      }
      send(given);
    } finally {
      noteDelivered();
    }
  }

  CompletableFuture<Answer> answer() {
    return requireNonNull(call).answer();
  }

  void send(Answer answer) throws IOException {
    client.send(
        keyed.replyTo(answer), answer instanceof Answer.Executed ? held.cookies() : List.of());
  }

  private static void rethrow(Throwable thrown) throws IOException, ServletException {
    if (thrown instanceof RuntimeException unchecked) {
      throw unchecked;
    } else if (thrown instanceof IOException io) {
      throw io;
    }
    throw thrown instanceof ServletException servlet ? servlet : new ServletException(thrown);
  }

  /** The container no longer holds the answer. */
  void noteDelivered() {
    delivered.complete(true);
  }

  /** Nobody gets the answer, but it ends its span. */
  void discardAnswer() {
    Timers.then(answer(), keyed::replyTo);
  }

  void failMissedDispatch() {
    log.error(
        "The asynchronous dispatch of operation={} did not reach the ledger. Map the filter for DispatcherType.ASYNC too",
        operationId());
    requireNonNull(attempt)
        .end(Ending.of(Ending.Kind.FAILURE, "its dispatch went round the ledger"));
  }

  private final class Request extends BufferedRequest {
    Request(HttpServletRequest request, RequestHead head, byte @Nullable [] body) {
      super(request, head, body);
    }

    @Override
    public AsyncContext startAsync() {
      return startAsync(this, response);
    }

    @Override
    public AsyncContext startAsync(ServletRequest given, ServletResponse response) {
      OwnedAttempt running = attempt;
      if (running == null) {
        throw new IllegalStateException(
            "a keyed request cannot become asynchronous before its claim");
      }
      return dispatches.startAsync(super.startAsync(given, response), running);
    }

    @Override
    public AsyncContext getAsyncContext() {
      AsyncContext started = dispatches.asyncContext();
      return started == null ? super.getAsyncContext() : started;
    }

    @Override
    void afterDispatch(Runnable callback) {
      dispatches.afterThisOne(callback);
    }
  }
}
