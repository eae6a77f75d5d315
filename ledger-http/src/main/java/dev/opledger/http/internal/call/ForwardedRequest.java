package dev.opledger.http.internal.call;

import static java.util.Objects.requireNonNull;

import dev.opledger.Effect;
import dev.opledger.http.internal.digest.JsonFields;
import dev.opledger.http.internal.route.Route;
import dev.opledger.http.internal.wire.HeaderMap;
import dev.opledger.http.internal.wire.Reply;
import dev.opledger.internal.call.Call;
import dev.opledger.internal.call.OwnedAttempt;
import dev.opledger.internal.call.Submission;
import dev.opledger.internal.concurrent.Timers;
import dev.opledger.internal.decision.Ending;
import dev.opledger.internal.model.MethodPolicy;
import dev.opledger.internal.model.Overrides;
import java.time.Duration;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/** A keyed request whose handler is an upstream. It keeps the engine's types from the proxy. */
public final class ForwardedRequest implements Submission.Handler {
  /** The proxy's side. Its methods must not block. */
  public interface Sender {
    /** Sends the request at most once, and then reports how that ended. */
    void send(ForwardedRequest attempt, Duration timeLeft);

    /** The request is answered, and nothing remains to be stored for it. */
    void onLeft();
  }

  private final KeyedRequest request;
  private final Sender sender;
  private volatile @Nullable OwnedAttempt attempt;

  private ForwardedRequest(KeyedRequest request, Sender sender) {
    this.request = request;
    this.sender = sender;
  }

  /** The route of an upstream's requests. A null time is the ledger's. */
  public record Rule(
      String name,
      boolean skipped,
      boolean keyRequired,
      Effect effect,
      Set<Integer> notAppliedCodes,
      JsonFields fields,
      @Nullable Duration timeout,
      @Nullable Duration retention,
      boolean storeResponse) {
    public Route toRoute() {
      Overrides overrides = new Overrides(timeout, retention, storeResponse);
      return new Route(
          new MethodPolicy(
              effect, /* upstream= */ true, overrides, skipped, keyRequired, notAppliedCodes, name),
          fields);
    }
  }

  /**
   * Submits a request that has been read.
   *
   * @param answer gets what to send, on a thread that may take a while over it
   */
  public static void submit(
      KeyedRequest request,
      int bytes,
      Sender sender,
      CompletableFuture<?> delivered,
      Executor threads,
      Consumer<Reply> answer)
      throws RefusedException {
    Call call =
        request.submit(Optional::empty, bytes, new ForwardedRequest(request, sender), delivered);
    Timers.then(
        call.answer(), given -> threads.execute(() -> answer.accept(request.replyTo(given))));
  }

  @Override
  public void start(OwnedAttempt owned) {
    attempt = owned;
    request.head().headers().replace(HeaderMap.ATTEMPT, owned.completionHeader());
    sender.send(this, Duration.ofNanos(owned.remainingNanos()));
  }

  @Override
  public Ending endingOf(Throwable thrown) {
    return request.holdException(thrown, null);
  }

  @Override
  public void onLeft() {
    sender.onLeft();
  }

  public void answered(Reply reply) {
    requireNonNull(attempt).end(request.hold(reply));
  }

  /** The request provably never left this process. */
  public void neverSent(String why) {
    requireNonNull(attempt).end(Ending.of(Ending.Kind.NEVER_STARTED, why));
  }

  /** The request may have left this process, and got no whole answer. */
  public void unanswered(String why) {
    requireNonNull(attempt).end(Ending.of(Ending.Kind.UNANSWERED, why));
  }
}
