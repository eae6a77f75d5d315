package dev.opledger.grpc.internal;

import com.google.protobuf.Descriptors.Descriptor;
import com.google.protobuf.TypeRegistry;
import dev.opledger.Effect;
import dev.opledger.Finding;
import dev.opledger.Ledger;
import dev.opledger.Reason;
import dev.opledger.grpc.internal.call.KeyedCall;
import dev.opledger.grpc.internal.call.ProtectedMethod;
import dev.opledger.grpc.internal.call.StatusEndings.KnownEnding;
import dev.opledger.grpc.internal.digest.LabelFields;
import dev.opledger.grpc.internal.digest.RawRequestReader;
import dev.opledger.grpc.internal.digest.RequestReader;
import dev.opledger.grpc.internal.wire.CallCredentials;
import dev.opledger.grpc.internal.wire.Errors;
import dev.opledger.grpc.internal.wire.Headers;
import dev.opledger.internal.Engine;
import dev.opledger.internal.call.Admission;
import dev.opledger.internal.caller.CallerKind;
import dev.opledger.internal.caller.Credentials;
import dev.opledger.internal.concurrent.FairShares;
import dev.opledger.internal.decision.Answer;
import dev.opledger.internal.decision.Ending;
import dev.opledger.internal.model.Labels;
import dev.opledger.internal.model.MethodPolicy;
import dev.opledger.internal.model.Overrides;
import dev.opledger.internal.recovery.Reconciliation;
import io.grpc.Metadata;
import io.grpc.MethodDescriptor;
import io.grpc.ServerCall;
import io.grpc.ServerCallHandler;
import io.grpc.Status;
import java.time.Duration;
import java.time.Instant;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.function.Function;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/**
 * All that the executable needs of the libraries beyond their public API: the interceptor over
 * messages that stay bytes, and refusals in the ledger's own words. Thread-safe.
 */
public final class ExecutableApi {
  public static final Metadata.Key<String> KEY = Headers.KEY;
  public static final Metadata.Key<String> OPERATION_ID = Headers.OPERATION_ID;

  private final Admission admission;
  private final Reconciliation reconciliation;

  /**
   * The requests of one method, as the proxy holds them.
   *
   * @param type null if it is not known
   * @param knownTypes what the payload of an {@code Any} may be
   * @param keyField the dotted path of a string in the type, or empty for none
   * @param labelFields by each label's name, the path of its field
   */
  public record Requests(
      Function<Object, byte[]> bytes,
      @Nullable Descriptor type,
      TypeRegistry knownTypes,
      String keyField,
      Set<String> ignoredFields,
      Map<String, String> labelFields) {}

  /**
   * How the ledger treats one proxied method.
   *
   * @param timeout null for the ledger's
   * @param retention null for the ledger's
   */
  public record Rule(
      boolean skipped,
      boolean keyRequired,
      Set<Integer> notAppliedCodes,
      Requests requests,
      Effect effect,
      @Nullable Duration timeout,
      @Nullable Duration retention,
      boolean storeResponse) {}

  /** Answers about an unknown on the terms of {@code Reconciler}, from several threads at once. */
  public interface UpstreamQuestion {
    Optional<Finding> ask(
        String operationId, String method, Instant claimTime, Map<String, String> labels);
  }

  /** A limit that callers share by the ledger's own rule. */
  public static final class Shares extends FairShares {
    public Shares(long limit) {
      super(limit);
    }
  }

  public ExecutableApi(Ledger ledger) {
    this.reconciliation = Engine.of(ledger).reconciliation();
    this.admission = Engine.of(ledger).admission();
  }

  public static boolean alwaysPassesThrough(MethodDescriptor<?, ?> method) {
    return KeyedCall.alwaysPassesThrough(method);
  }

  public static Credentials credentialsOf(ServerCall<?, ?> call, Metadata headers) {
    return new CallCredentials(call, headers);
  }

  /** The trace that a call's headers name, or empty. */
  public static String traceId(Metadata headers) {
    return Headers.traceId(headers);
  }

  /** How the ledger answered, in the words of its metrics, or null if it did not. */
  public static @Nullable String resultOf(Metadata trailers) {
    return Headers.resultOf(trailers);
  }

  /** Removes the headers with these names, but for names that gRPC cannot spell. */
  public static void dropMetadata(Metadata metadata, Predicate<String> names) {
    Headers.drop(metadata, names);
  }

  /** Throws {@link IllegalArgumentException} unless one operation can have these labels. */
  public static void checkLabelNames(Set<String> names) {
    Labels.checkNames(names);
  }

  /** Says that the upstream has this method, so that made-up names cannot take its metrics. */
  public void noteExists(String method) {
    admission.noteExists(method);
  }

  /** Puts the ledger in front of {@code next}. */
  public <T> ServerCallHandler<T, T> protect(
      Rule rule, CallerKind callers, ServerCallHandler<T, T> next) {
    MethodPolicy policy =
        new MethodPolicy(
            rule.effect(),
            /* upstream= */ true,
            new Overrides(rule.timeout(), rule.retention(), rule.storeResponse()),
            rule.skipped(),
            rule.keyRequired(),
            rule.notAppliedCodes(),
            /* route= */ "");
    ProtectedMethod method =
        new ProtectedMethod(
            policy,
            (call, headers) -> callers.nameOf(credentialsOf(call, headers)),
            reader(rule.requests()),
            ProtectedMethod.NO_MAPPING);
    return (call, headers) -> KeyedCall.intercept(admission, method, call, headers, next);
  }

  /** Has the upstream asked about the unknowns of these methods, which need not be known yet. */
  public void reconcileWith(Predicate<String> methods, UpstreamQuestion upstream) {
    reconciliation.askUpstream(
        methods,
        unknown ->
            upstream.ask(
                unknown.identity().id().text(),
                unknown.identity().method(),
                unknown.claimTime(),
                unknown.labels().values()));
  }

  /** Ends a keyed call that has run nothing with {@code OVERLOADED}. */
  public void refuseAsOverloaded(ServerCall<?, ?> call, String why) {
    refuse(call, Reason.OVERLOADED, why);
  }

  /** Ends a call that has run nothing with {@code LEDGER_UNAVAILABLE}. */
  public void refuseAsUnavailable(ServerCall<?, ?> call, String why) {
    refuse(call, Reason.LEDGER_UNAVAILABLE, why);
  }

  private void refuse(ServerCall<?, ?> call, Reason reason, String why) {
    String method = call.getMethodDescriptor().getFullMethodName();
    Errors.close(call, admission.count(method, new Answer.Declined(reason, why)), null);
  }

  /** The status of a call that provably never left this process. */
  public static Status neverSent(String why) {
    return Status.UNAVAILABLE.withCause(new KnownEnding(Ending.of(Ending.Kind.NEVER_STARTED, why)));
  }

  /** The status of a call that may have left this process, and got no answer. */
  public static Status unanswered(String why) {
    return Status.UNKNOWN.withCause(new KnownEnding(Ending.of(Ending.Kind.UNANSWERED, why)));
  }

  /** The status of a call that succeeded, and whose response the proxy has dropped. */
  public static Status responseDropped() {
    return Status.UNKNOWN.withCause(new KnownEnding(Ending.RESPONSE_DROPPED));
  }

  private static RequestReader reader(Requests requests) {
    return new RawRequestReader(
        requests.bytes(),
        requests.type(),
        requests.knownTypes(),
        requests.keyField(),
        requests.ignoredFields(),
        new LabelFields(requests.labelFields()));
  }
}
