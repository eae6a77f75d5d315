package dev.opledger.http.internal.call;

import static java.util.Objects.requireNonNull;

import dev.opledger.Reason;
import dev.opledger.http.internal.digest.OverLimitException;
import dev.opledger.http.internal.digest.RequestSummary;
import dev.opledger.http.internal.route.Route;
import dev.opledger.http.internal.wire.HeaderMap;
import dev.opledger.http.internal.wire.Problems;
import dev.opledger.http.internal.wire.Reply;
import dev.opledger.http.internal.wire.RequestHead;
import dev.opledger.internal.call.Admission;
import dev.opledger.internal.call.Call;
import dev.opledger.internal.call.KeyAndCaller;
import dev.opledger.internal.call.Submission;
import dev.opledger.internal.call.Submission.HandlerThread;
import dev.opledger.internal.decision.Answer;
import dev.opledger.internal.decision.Answer.Declined;
import dev.opledger.internal.decision.Ending;
import dev.opledger.internal.model.Identity;
import dev.opledger.internal.model.MethodPolicy;
import dev.opledger.internal.model.OperationId;
import dev.opledger.internal.model.RequestDigest;
import dev.opledger.internal.report.CallSpan;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * A request that may have a key, from its headers to its answer. The filter, Spring MVC and the
 * proxy each take it through {@link #begin}, {@link #read} and {@link #submit}, give it the
 * handler's reply, and send what {@link #replyTo} returns.
 */
public final class KeyedRequest {
  private static final String ACCEPT_ENCODING = "Accept-Encoding";

  /** Reads a request's summary, from wherever its body is. */
  public interface Reader {
    RequestSummary read() throws OverLimitException;
  }

  private final HttpService service;
  private final Route route;
  private final RequestHead head;
  private final Supplier<Optional<String>> caller;
  private final List<String> acceptedCodings;

  private @Nullable KeyAndCaller from;
  private @Nullable RequestSummary summary;
  private volatile @Nullable OperationId id;
  private volatile CallSpan span = CallSpan.NONE;
  private volatile @Nullable Reply answered;
  private volatile @Nullable Reply thrown;

  public KeyedRequest(
      HttpService service, Route route, RequestHead head, Supplier<Optional<String>> caller) {
    this.service = service;
    this.route = route;
    this.head = head;
    this.caller = caller;
    this.acceptedCodings = head.headers().items(ACCEPT_ENCODING);
  }

  public Route route() {
    return route;
  }

  public RequestHead head() {
    return head;
  }

  /** Refuses what it can before any of the body is read. */
  public void begin() throws RefusedException {
    if (!route.hasKeyField()) {
      from = identify("");
    }
  }

  /** The refusal of a body over the limit. */
  public RefusedException tooLarge(long limitBytes) {
    return refuse(
        Problems.of(
            413,
            "The request was not run: its body is over the limit of " + limitBytes + " bytes."));
  }

  /** The refusal of a request that cannot be read. */
  public RefusedException malformed(String why) {
    return refuse(Problems.of(400, "The request was not run: " + why + "."));
  }

  /** Returns false if the request turns out to have no key, and passes through. */
  public boolean read(Reader reader) throws RefusedException {
    try {
      summary = reader.read();
    } catch (OverLimitException e) {
      throw malformed(String.valueOf(e.getMessage()));
    }
    if (from != null) {
      return true;
    }
    String fieldKey = summary.fieldKey();
    if (fieldKey == null) {
      // The handler's parser may be more lenient, and find a key that it expects to count.
      String why =
          "the body is not JSON with at most one "
              + route.fields().key()
              + ", as a string or a number";
      throw refuse(service.refusal(new Declined(Reason.KEY_INVALID, why)));
    }
    if (route
        .policy()
        .letsThrough(!fieldKey.isEmpty() || head.headers().get(HeaderMap.KEY) != null)) {
      return false;
    }
    from = identify(fieldKey);
    return true;
  }

  /**
   * Hands it to the engine, as {@link Admission#submit} describes.
   *
   * @param bytes what the request holds in memory
   */
  public Call submit(
      Supplier<Optional<String>> scope,
      int bytes,
      Submission.Handler handler,
      CompletableFuture<?> delivered)
      throws RefusedException {
    RequestSummary read = requireNonNull(summary);
    RequestDigest digest;
    try {
      digest = read.digest().within(KeyAndCaller.ask(scope));
    } catch (KeyAndCaller.Refusal e) {
      throw refuse(service.refusal(e.answer()));
    }
    Identity identity = requireNonNull(from).identity(service.method());
    OperationId named = identity.id();
    id = named;
    span = startSpan();
    span.name(named);
    head.headers().replace(HeaderMap.OPERATION_ID, named.text());
    // What is stored must suit a retry that accepts no compression.
    head.headers().replace(ACCEPT_ENCODING, "identity");
    MethodPolicy policy = route.policy();
    return service.admission.submit(
        new Submission(
            identity,
            digest,
            read.labels(),
            policy,
            traceId(head.headers()),
            bytes,
            /* clientWaitNanos= */ Long.MAX_VALUE,
            policy.upstream() ? HandlerThread.LEDGERS : HandlerThread.CALLERS,
            handler,
            /* parent= */ null),
        delivered);
  }

  /** The trace that a request's headers name, or empty. */
  public static String traceId(HeaderMap headers) {
    return CallSpan.traceId(headers.get("traceparent"));
  }

  /** Runs a part of the attempt inside the request's span. */
  public void runInSpan(Runnable part) {
    span.runInside(part);
  }

  /** Keeps the handler's reply, and says what it means. */
  public Ending hold(Reply reply) {
    answered = reply;
    return ReplyEndings.of(route.policy(), requireNonNull(id), reply, false);
  }

  /** The same for a reply whose headers and body were never written. */
  public Ending holdStatusAlone(int status) {
    return ReplyEndings.mayBePassedOn(status)
        ? Ending.of(Ending.Kind.FAILURE, "the request ended before its result")
        : hold(new Reply(status, new HeaderMap(), null, null));
  }

  /**
   * Keeps the reply that an exception stands for, beside any that the handler gave, and says what
   * it means.
   *
   * @param mapped null if the application has none for it
   */
  public Ending holdException(Throwable failure, @Nullable Reply mapped) {
    thrown = mapped;
    return mapped == null
        ? Ending.exception(failure)
        : ReplyEndings.of(route.policy(), requireNonNull(id), mapped, true).causedBy(failure);
  }

  /** What the client gets. An exception that stands for no reply gives the error page of 500. */
  public Reply replyTo(Answer answer) {
    Reply reply;
    if (answer instanceof Declined declined) {
      reply = Problems.of(declined, id);
    } else if (answer instanceof Answer.Replayed replayed) {
      reply = StoredReplies.toReplay(replayed.outcome(), acceptedCodings);
      reply.headers().add(HeaderMap.REPLAYED, "true");
    } else {
      reply = firstReply(((Answer.Executed) answer).ending().threw() ? thrown : answered);
    }
    reply.headers().replace(HeaderMap.OPERATION_ID, requireNonNull(id).text());
    endSpan(span, reply.status(), answer.label());
    return reply;
  }

  private static Reply firstReply(@Nullable Reply own) {
    if (own == null) {
      return new Reply(500, new HeaderMap(), new byte[0], "");
    } else if (own.body() == null) {
      return StoredReplies.withoutBody(own.status(), "");
    }
    HeaderMap headers = own.headers().copy();
    // The client must never take another ledger's words for this one's.
    headers.removeIf(HeaderMap::isLedgers);
    return new Reply(own.status(), headers, own.body(), own.errorPage());
  }

  /** How the ledger answered, in the words of its metrics, or null if it did not. */
  public static @Nullable String resultOf(HeaderMap response) {
    String reason = response.get(HeaderMap.REASON);
    if (reason != null) {
      return reason.toLowerCase(Locale.ROOT);
    } else if (response.get(HeaderMap.REPLAYED) != null) {
      return "replayed";
    }
    return response.get(HeaderMap.OPERATION_ID) == null ? null : "executed";
  }

  private KeyAndCaller identify(String fieldKey) throws RefusedException {
    try {
      return KeyAndCaller.read(fieldKey, head.headers().all(HeaderMap.KEY), caller);
    } catch (KeyAndCaller.Refusal e) {
      throw refuse(service.refusal(e.answer()));
    }
  }

  private RefusedException refuse(Reply reply) {
    endSpan(startSpan(), reply.status(), resultOf(reply.headers()));
    return new RefusedException(reply);
  }

  /** It has no path, which can hold a user's data. */
  private CallSpan startSpan() {
    return CallSpan.start(
        service.method(), () -> Map.of("http.request.method", head.verb()), head.headers());
  }

  private static void endSpan(CallSpan span, int status, @Nullable String result) {
    span.end("http.response.status_code", status, status >= 500, result);
  }
}
