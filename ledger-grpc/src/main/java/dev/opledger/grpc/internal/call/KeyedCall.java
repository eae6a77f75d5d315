package dev.opledger.grpc.internal.call;

import dev.opledger.Reason;
import dev.opledger.grpc.CallerResolver;
import dev.opledger.grpc.internal.digest.RequestReader;
import dev.opledger.grpc.internal.wire.Errors;
import dev.opledger.grpc.internal.wire.Headers;
import dev.opledger.internal.call.Admission;
import dev.opledger.internal.call.Answer;
import dev.opledger.internal.call.Submission;
import dev.opledger.internal.concurrent.Timers;
import dev.opledger.internal.model.Hash;
import dev.opledger.internal.model.Identity;
import dev.opledger.internal.model.OperationId;
import dev.opledger.internal.model.Text;
import io.grpc.Context;
import io.grpc.Deadline;
import io.grpc.Metadata;
import io.grpc.MethodDescriptor;
import io.grpc.MethodDescriptor.MethodType;
import io.grpc.ServerCall;
import io.grpc.ServerCallHandler;
import io.grpc.Status;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * The client's side of a keyed call: checks its key and caller, collects its one request and
 * submits it. gRPC calls a listener's methods one at a time.
 */
public final class KeyedCall<ReqT, RespT> extends ServerCall.Listener<ReqT> {
  private static final Logger log = LoggerFactory.getLogger(KeyedCall.class);

  /** Tools such as grpcurl send their headers to these too. */
  private static final Set<String> INFRASTRUCTURE =
      Set.of(
          "grpc.reflection.v1.ServerReflection",
          "grpc.reflection.v1alpha.ServerReflection",
          "grpc.health.v1.Health");

  private final Admission admission;
  private final CallerResolver callers;
  private final MethodPolicy policy;
  private final ServerCall<ReqT, RespT> call;
  private final MethodDescriptor<ReqT, RespT> method;
  private final Metadata headers;
  private final ServerCallHandler<ReqT, RespT> next;

  private final CompletableFuture<Boolean> delivered = new CompletableFuture<>();

  private CallSpan span = CallSpan.NONE;
  private boolean refused;
  private @Nullable Hash key;
  private @Nullable Hash caller;
  private @Nullable ReqT request;
  private @Nullable CompletableFuture<Answer> answer;

  /** Who hears the client's later events: the run, or the handler of a call that had no key. */
  private ServerCall.Listener<ReqT> onward = new ServerCall.Listener<>() {};

  /** Takes a call if it is keyed, and lets it through otherwise. */
  public static <ReqT, RespT> ServerCall.Listener<ReqT> intercept(
      Admission admission,
      CallerResolver callers,
      MethodPolicy policy,
      ServerCall<ReqT, RespT> call,
      Metadata headers,
      ServerCallHandler<ReqT, RespT> next) {
    Headers.dropLedgerMetadata(headers);
    boolean keyed =
        headers.containsKey(Headers.KEY) || policy.keyRequired() || policy.requests().hasKeyField();
    if (!keyed || policy.skipped() || alwaysPassesThrough(call.getMethodDescriptor())) {
      return next.startCall(call, headers);
    }
    return new KeyedCall<>(admission, callers, policy, call, headers, next).start();
  }

  /** Generated code marks a {@code NO_SIDE_EFFECTS} method as safe. */
  public static boolean alwaysPassesThrough(MethodDescriptor<?, ?> method) {
    return method.isSafe() || INFRASTRUCTURE.contains(String.valueOf(method.getServiceName()));
  }

  private KeyedCall(
      Admission admission,
      CallerResolver callers,
      MethodPolicy policy,
      ServerCall<ReqT, RespT> call,
      Metadata headers,
      ServerCallHandler<ReqT, RespT> next) {
    this.admission = admission;
    this.callers = callers;
    this.policy = policy;
    this.call = call;
    this.method = call.getMethodDescriptor();
    this.headers = headers;
    this.next = next;
  }

  /** Refuses what it can before any of the request is read. */
  private KeyedCall<ReqT, RespT> start() {
    if (method.getType() != MethodType.UNARY && method.getType() != MethodType.UNKNOWN) {
      refuse(Reason.STREAMING_UNSUPPORTED, "this method streams");
    } else if (policy.requests().hasKeyField() || identify("")) {
      // Asking for two is the only way to notice a second.
      call.request(2);
    }
    return this;
  }

  @Override
  public void onMessage(ReqT message) {
    if (request != null) {
      request = null;
      refuse(Reason.STREAMING_UNSUPPORTED, "the call has more than one request message");
    } else if (!refused) {
      request = message;
    }
  }

  @Override
  public void onHalfClose() {
    ReqT message = request;
    request = null;
    if (refused) {
      return;
    }
    if (message == null) {
      refuse(Reason.STREAMING_UNSUPPORTED, "the call has no request message");
      return;
    }
    if (policy.requests().hasKeyField()) {
      String fieldKey;
      try {
        fieldKey = policy.requests().keyOf(message);
      } catch (IllegalArgumentException e) {
        refuse(Reason.KEY_INVALID, String.valueOf(e.getMessage()));
        return;
      }
      if (fieldKey.isEmpty() && !policy.keyRequired() && !headers.containsKey(Headers.KEY)) {
        onward = next.startCall(call, headers);
        onward.onMessage(message);
        onward.onHalfClose();
        onward.onReady();
        return;
      }
      identify(fieldKey);
    }
    if (key != null && caller != null) {
      submit(key, caller, message);
    }
  }

  @Override
  public void onCancel() {
    request = null;
    if (answer != null) {
      answer.cancel(false);
    }
    span.cancel();
    delivered.complete(false);
    onward.onCancel();
  }

  @Override
  public void onComplete() {
    delivered.complete(true);
    onward.onComplete();
  }

  @Override
  public void onReady() {
    onward.onReady();
  }

  /** Finds the key and the caller, or refuses the call. */
  private boolean identify(String fieldKey) {
    try {
      key = fieldKey.isEmpty() ? keyFromHeader() : Identity.hashKey(fieldKey);
    } catch (IllegalArgumentException e) {
      refuse(Reason.KEY_INVALID, String.valueOf(e.getMessage()));
      return false;
    }
    if (key == null) {
      refuse(Reason.KEY_MISSING, "this method requires an idempotency key");
      return false;
    }
    try {
      caller =
          callers
              .resolve(call, headers)
              .filter(name -> !name.isEmpty())
              .map(Identity::fingerprint)
              .orElse(null);
    } catch (RuntimeException e) {
      log.warn("The caller resolver failed", Text.redacted(e));
    }
    if (caller == null) {
      refuse(Reason.CALLER_UNKNOWN, "the caller could not be identified");
    }
    return caller != null;
  }

  private @Nullable Hash keyFromHeader() {
    Iterable<String> values = headers.getAll(Headers.KEY);
    Hash found = null;
    if (values != null) {
      for (String value : values) {
        Hash hash = Identity.hashKey(value);
        if (found != null && !found.equals(hash)) {
          throw new IllegalArgumentException("the call has two different keys");
        }
        found = hash;
      }
    }
    return found;
  }

  private void submit(Hash keyHash, Hash callerHash, ReqT message) {
    span = CallSpan.start(method, headers);
    ServerCall<ReqT, RespT> traced = span.endedBy(call);
    Identity identity;
    RequestReader.Summary summary;
    try {
      identity = new Identity(keyHash, callerHash, Identity.methodName(method.getFullMethodName()));
      summary = policy.requests().summarize(message, method.getRequestMarshaller());
    } catch (IllegalArgumentException e) {
      traced.close(
          Status.INVALID_ARGUMENT.withDescription("The call was not run: " + e.getMessage()),
          new Metadata());
      return;
    }
    Deadline deadline = Context.current().getDeadline();
    OperationId id = identity.id();
    span.name(id);
    AnswerSender<RespT> sender = new AnswerSender<>(traced, id);
    HandlerRun<ReqT, RespT> run =
        new HandlerRun<>(policy, call, sender, headers, span.around(next), message);
    onward = run.clientEvents();
    answer =
        admission.submit(
            new Submission(
                identity,
                summary.digest(),
                policy.terms(),
                Headers.traceId(headers),
                summary.bytes(),
                deadline == null ? Long.MAX_VALUE : deadline.timeRemaining(TimeUnit.NANOSECONDS),
                /* executor= */ null,
                run,
                /* parent= */ null),
            delivered,
            run::onLedgerDone);
    Timers.then(
        answer,
        given -> {
          run.dropRequest();
          if (policy.terms().upstream()) {
            sender.send(given);
          } else {
            // Sending passes through the application's marshaller and outer interceptors.
            admission.workers().runUnshared(() -> sender.send(given));
          }
        });
  }

  private void refuse(Reason reason, String detail) {
    refused = true;
    Answer.Declined declined = new Answer.Declined(reason, detail);
    Errors.close(
        CallSpan.start(method, headers).endedBy(call),
        admission.count(method.getFullMethodName(), declined),
        null);
  }
}
