package dev.opledger.grpc.internal.call;

import dev.opledger.Reason;
import dev.opledger.grpc.internal.digest.RequestReader;
import dev.opledger.grpc.internal.wire.Errors;
import dev.opledger.grpc.internal.wire.Headers;
import dev.opledger.internal.call.Admission;
import dev.opledger.internal.call.Call;
import dev.opledger.internal.call.KeyAndCaller;
import dev.opledger.internal.call.Submission;
import dev.opledger.internal.call.Submission.HandlerThread;
import dev.opledger.internal.concurrent.CurrentAttempt;
import dev.opledger.internal.concurrent.Timers;
import dev.opledger.internal.decision.Answer;
import dev.opledger.internal.decision.Answer.Declined;
import dev.opledger.internal.model.Identity;
import dev.opledger.internal.model.MethodPolicy;
import dev.opledger.internal.model.OperationId;
import io.grpc.Context;
import io.grpc.Deadline;
import io.grpc.Metadata;
import io.grpc.MethodDescriptor;
import io.grpc.MethodDescriptor.MethodType;
import io.grpc.ServerCall;
import io.grpc.ServerCallHandler;
import io.grpc.Status;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * The client's side of a keyed call: checks its key and caller, collects its one request and
 * submits it. gRPC calls a listener's methods one at a time.
 *
 * <p>With no ledger a unary handler runs in {@link #onHalfClose}. So that callback waits for the
 * claim and runs it, with all that the interceptors before this one have put on the thread.
 */
public final class KeyedCall<ReqT, RespT> extends ServerCall.Listener<ReqT> {
  /** Tools such as grpcurl send their headers to these too. */
  private static final Set<String> INFRASTRUCTURE =
      Set.of(
          "grpc.reflection.v1.ServerReflection",
          "grpc.reflection.v1alpha.ServerReflection",
          "grpc.health.v1.Health");

  static {
    CurrentAttempt.carryIn(new ContextCarrier());
  }

  private final Admission admission;
  private final ProtectedMethod method;
  private final MethodPolicy policy;
  private final ServerCall<ReqT, RespT> call;
  private final MethodDescriptor<ReqT, RespT> descriptor;
  private final Metadata headers;
  private final ServerCallHandler<ReqT, RespT> next;
  private final CompletableFuture<Boolean> delivered = new CompletableFuture<>();

  private boolean refused;
  private @Nullable KeyAndCaller identified;
  private @Nullable ReqT request;
  private Runnable cancel = () -> {};

  /** Who hears the client's later events: the run, or the handler of a call that had no key. */
  private ServerCall.Listener<ReqT> onward = new ServerCall.Listener<>() {};

  /** The thread that is in {@link #onHalfClose}, if one is. */
  private volatile @Nullable Thread callbackThread;

  /** Takes a call if it may be keyed, and lets it through otherwise. */
  public static <ReqT, RespT> ServerCall.Listener<ReqT> intercept(
      Admission admission,
      ProtectedMethod method,
      ServerCall<ReqT, RespT> call,
      Metadata headers,
      ServerCallHandler<ReqT, RespT> next) {
    Headers.dropLedgerMetadata(headers);
    boolean mayHaveKey = headers.containsKey(Headers.KEY) || method.requests().hasKeyField();
    if (method.policy().letsThrough(mayHaveKey)
        || alwaysPassesThrough(call.getMethodDescriptor())) {
      return next.startCall(call, headers);
    }
    return new KeyedCall<>(admission, method, call, headers, next).start();
  }

  /** Generated code marks a {@code NO_SIDE_EFFECTS} method as safe. */
  public static boolean alwaysPassesThrough(MethodDescriptor<?, ?> method) {
    return method.isSafe() || INFRASTRUCTURE.contains(String.valueOf(method.getServiceName()));
  }

  private KeyedCall(
      Admission admission,
      ProtectedMethod method,
      ServerCall<ReqT, RespT> call,
      Metadata headers,
      ServerCallHandler<ReqT, RespT> next) {
    this.admission = admission;
    this.method = method;
    this.policy = method.policy();
    this.call = call;
    this.descriptor = call.getMethodDescriptor();
    this.headers = headers;
    this.next = next;
  }

  /** Refuses what it can before any of the request is read. */
  private KeyedCall<ReqT, RespT> start() {
    if (descriptor.getType() != MethodType.UNARY && descriptor.getType() != MethodType.UNKNOWN) {
      refuse(new Declined(Reason.STREAMING_UNSUPPORTED, "this method streams"));
      return this;
    }
    try {
      identified = method.requests().hasKeyField() ? null : identify("");
      // Asking for two is the only way to notice a second.
      call.request(2);
      letTransportCatchUp();
    } catch (KeyAndCaller.Refusal e) {
      refuse(e.answer());
    }
    return this;
  }

  @Override
  public void onMessage(ReqT message) {
    if (request != null) {
      request = null;
      refuse(
          new Declined(Reason.STREAMING_UNSUPPORTED, "the call has more than one request message"));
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
      refuse(new Declined(Reason.STREAMING_UNSUPPORTED, "the call has no request message"));
      return;
    }
    String fieldKey;
    try {
      fieldKey = identified == null ? method.requests().keyOf(message) : "";
    } catch (IllegalArgumentException e) {
      refuse(new Declined(Reason.KEY_INVALID, String.valueOf(e.getMessage())));
      return;
    }
    if (policy.letsThrough(!fieldKey.isEmpty() || headers.containsKey(Headers.KEY))) {
      onward = next.startCall(call, headers);
      onward.onMessage(message);
      onward.onHalfClose();
      onward.onReady();
      return;
    }
    callbackThread = Thread.currentThread();
    try {
      // The scope is asked for here, where the handler's own thread-locals are in place.
      submit(
          identified == null ? identify(fieldKey) : identified,
          KeyAndCaller.ask(() -> method.callers().scope(call, headers)),
          message);
    } catch (KeyAndCaller.Refusal e) {
      refuse(e.answer());
    } finally {
      callbackThread = null;
    }
  }

  @Override
  public void onCancel() {
    request = null;
    cancel.run();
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

  private KeyAndCaller identify(String fieldKey) throws KeyAndCaller.Refusal {
    Iterable<String> keys = Objects.requireNonNullElse(headers.getAll(Headers.KEY), List.of());
    return KeyAndCaller.read(fieldKey, keys, () -> method.callers().resolve(call, headers));
  }

  private void submit(KeyAndCaller from, Optional<String> scope, ReqT message) {
    TracedCall<ReqT, RespT> traced = new TracedCall<>(call, headers);
    Identity identity;
    RequestReader.Summary summary;
    try {
      identity = from.identity(descriptor.getFullMethodName());
      summary = method.requests().summarize(message, descriptor.getRequestMarshaller());
    } catch (IllegalArgumentException e) {
      traced.close(
          Status.INVALID_ARGUMENT.withDescription("The call was not run: " + e.getMessage()),
          new Metadata());
      return;
    }
    OperationId id = identity.id();
    traced.span.name(id);
    AnswerSender<RespT> answers = new AnswerSender<>(traced, policy, id);
    HandlerRun<ReqT, RespT> run = new HandlerRun<>(method, traced, answers, headers, next, message);
    onward = run.clientEvents();
    Context context = Context.current();
    Deadline deadline = context.getDeadline();
    Call submitted =
        admission.submit(
            new Submission(
                identity,
                summary.digest().within(scope),
                summary.labels(),
                policy,
                Headers.traceId(headers),
                summary.bytes(),
                deadline == null ? Long.MAX_VALUE : deadline.timeRemaining(TimeUnit.NANOSECONDS),
                policy.upstream() ? HandlerThread.LEDGERS : HandlerThread.CALLERS_UNLESS_DUPLICATE,
                run,
                /* parent= */ null),
            delivered);
    cancel =
        () -> {
          submitted.answer().cancel(false);
          traced.cancelSpan();
        };
    Runnable attempt = awaitTurn(submitted, context);
    if (context.isCancelled() && submitted.answer().cancel(false)) {
      // The client may still be there: an outer interceptor can set a deadline of its own.
      traced.cancelSpan();
      String why = "the call was cancelled before its handler could start";
      send(answers, new Declined(Reason.LEDGER_UNAVAILABLE, why), context);
    }
    Timers.then(
        submitted.answer(),
        answer -> {
          run.dropRequest();
          send(answers, answer, context);
        });
    attempt.run();
    if (submitted.answer().isDone()) {
      letTransportCatchUp();
    }
  }

  /**
   * A callback that the transport queues while this one is running needs no other thread to be
   * woken. On busy cores that makes up for the wait for the claim, and on idle ones it is free.
   */
  @SuppressWarnings("ThreadPriorityCheck") // The yield is a hint, and nothing depends on it.
  private static void letTransportCatchUp() {
    Thread.yield();
  }

  /** While this thread waits, gRPC cannot call {@link #onCancel}, so the context has to tell. */
  private Runnable awaitTurn(Call submitted, Context context) {
    Context.CancellationListener clientLeft = unused -> submitted.answer().cancel(false);
    context.addListener(clientLeft, Runnable::run);
    try {
      return submitted.awaitTurn();
    } finally {
      context.removeListener(clientLeft);
    }
  }

  /**
   * Sending passes through the application's marshaller and outer interceptors. They may block, so
   * they get no thread that serves another call, and they are no part of the attempt.
   */
  private void send(AnswerSender<RespT> answers, Answer answer, Context context) {
    if (policy.upstream()) {
      answers.send(answer);
      return;
    }
    Runnable sending =
        context.wrap(
            () -> {
              try (CurrentAttempt.Binding unused = CurrentAttempt.bind(null)) {
                answers.send(answer);
              }
            });
    if (callbackThread == Thread.currentThread()) {
      sending.run();
    } else {
      admission.workers().execute(sending);
    }
  }

  private void refuse(Declined why) {
    refused = true;
    Errors.close(
        new TracedCall<>(call, headers),
        admission.count(descriptor.getFullMethodName(), why),
        null);
  }
}
