package dev.opledger.server.proxy;

import com.google.protobuf.Timestamp;
import dev.opledger.Finding;
import dev.opledger.grpc.internal.ExecutableApi;
import dev.opledger.server.policy.Policy;
import dev.opledger.v1.ReconcileRequest;
import dev.opledger.v1.ReconcileResponse;
import dev.opledger.v1.ReconcilerGrpc;
import io.grpc.Channel;
import io.grpc.HandlerRegistry;
import io.grpc.ServerMethodDefinition;
import io.grpc.Status;
import io.grpc.StatusRuntimeException;
import java.time.Instant;
import java.util.Optional;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Asks the upstream's {@code opledger.v1.Reconciler} about unknowns. Thread-safe. */
final class UpstreamReconciler implements ExecutableApi.UpstreamQuestion {
  private static final Logger log = LoggerFactory.getLogger(UpstreamReconciler.class);
  private static final long LOG_PERIOD_NANOS = TimeUnit.MINUTES.toNanos(1);
  private static final long DEADLINE_SECONDS = 10;

  /** Some servers find a service whatever its letter case, or with a leading dot. */
  private static final Pattern OWN_METHODS =
      Pattern.compile(
          "\\.*" + Pattern.quote(ReconcilerGrpc.SERVICE_NAME) + "[./].*", Pattern.CASE_INSENSITIVE);

  private final Channel upstream;
  private final UpstreamMethods methods;
  private final AtomicBoolean warnedOfOtherService = new AtomicBoolean();
  private long nextLogNanos = System.nanoTime();

  UpstreamReconciler(Channel upstream, UpstreamMethods methods) {
    this.upstream = upstream;
    this.methods = methods;
  }

  /**
   * The ledger may also hold a library's steps and jobs, and the calls of other services. The
   * upstream has never seen those, and would find that they were not applied.
   */
  boolean isAskedAbout(String method) {
    Policy policy = methods.policy();
    int slash = method.indexOf('/');
    if (slash < 0 || method.contains("#") || !policy.of(method).reconciled()) {
      return false;
    }
    boolean own =
        policy.namesServiceOf(method) || methods.services().contains(method.substring(0, slash));
    if (!own && !warnedOfOtherService.getAndSet(true)) {
      log.warn(
          "The upstream is not asked about the unknowns of {}, as no descriptor shows that it has"
              + " that service. If it does, spell out the service in the rule's match",
          method);
    }
    return own;
  }

  /**
   * The same routes, less the service. Only the proxy may call it: an answer can hold any caller's
   * response, and a question can void a payment.
   */
  static HandlerRegistry hiddenFrom(HandlerRegistry routes) {
    return new HandlerRegistry() {
      @Override
      public @Nullable ServerMethodDefinition<?, ?> lookupMethod(
          String name, @Nullable String authority) {
        return OWN_METHODS.matcher(name).matches() ? null : routes.lookupMethod(name, authority);
      }
    };
  }

  @Override
  public Optional<Finding> ask(String operationId, String method, Instant claimTime) {
    ReconcileRequest request =
        ReconcileRequest.newBuilder()
            .setOperationId(operationId)
            .setMethod(method)
            .setClaimTime(
                Timestamp.newBuilder()
                    .setSeconds(claimTime.getEpochSecond())
                    .setNanos(claimTime.getNano()))
            .build();
    try {
      return findingIn(
          ReconcilerGrpc.newBlockingStub(upstream)
              .withDeadlineAfter(DEADLINE_SECONDS, TimeUnit.SECONDS)
              .reconcile(request),
          methods.policy().of(method).storesResponse());
    } catch (StatusRuntimeException e) {
      // The description is the upstream's text, which may hold anything.
      Status.Code code = e.getStatus().getCode();
      warn(
          method,
          code == Status.Code.UNIMPLEMENTED
              ? "it does not serve " + ReconcilerGrpc.SERVICE_NAME
              : "the question ended with " + code);
      throw e;
    } catch (IllegalArgumentException e) {
      warn(method, "its answer was not taken, because " + e.getMessage());
      throw e;
    }
  }

  private static Optional<Finding> findingIn(ReconcileResponse answer, boolean storeResponse) {
    return switch (answer.getFinding()) {
      case FINDING_UNSPECIFIED -> Optional.empty();
      case APPLIED -> Optional.of(applied(answer, storeResponse));
      case NOT_APPLIED -> Optional.of(Finding.notApplied(evidenceOfNoEffect(answer)));
      case REJECTED ->
          Optional.of(
              Finding.rejected(evidenceOfNoEffect(answer)).withMessage(answer.getMessage()));
      case UNRECOGNIZED ->
          throw new IllegalArgumentException("there is no finding " + answer.getFindingValue());
    };
  }

  private static Finding applied(ReconcileResponse answer, boolean storeResponse) {
    Finding finding =
        Finding.applied(answer.getEvidence()).withOutcomeReference(answer.getOutcomeReference());
    return storeResponse && answer.hasResponse()
        ? finding.withResponse(answer.getResponse().toByteArray())
        : finding;
  }

  /** An answer that also shows an effect contradicts itself, and must not free the key. */
  private static String evidenceOfNoEffect(ReconcileResponse answer) {
    if (!answer.getResponse().isEmpty() || !answer.getOutcomeReference().isEmpty()) {
      throw new IllegalArgumentException("only APPLIED has a response or an outcome_reference");
    }
    return answer.getEvidence();
  }

  private synchronized void warn(String method, String why) {
    if (System.nanoTime() - nextLogNanos >= 0) {
      nextLogNanos = System.nanoTime() + LOG_PERIOD_NANOS;
      log.warn("The upstream cannot settle an unknown of {}: {}", method, why);
    }
  }
}
