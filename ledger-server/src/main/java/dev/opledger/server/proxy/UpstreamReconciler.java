package dev.opledger.server.proxy;

import dev.opledger.Finding;
import dev.opledger.grpc.internal.ExecutableApi;
import dev.opledger.server.policy.Policy;
import dev.opledger.v1.ReconcileResponse;
import dev.opledger.v1.ReconcilerGrpc;
import io.grpc.Channel;
import io.grpc.HandlerRegistry;
import io.grpc.ServerMethodDefinition;
import io.grpc.Status;
import io.grpc.StatusRuntimeException;
import java.time.Instant;
import java.util.Map;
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

  /** Some servers find a service whatever its letter case, or with a leading dot. */
  private static final Pattern OWN_METHODS =
      Pattern.compile(
          "\\.*" + Pattern.quote(ReconcilerGrpc.SERVICE_NAME) + "[./].*", Pattern.CASE_INSENSITIVE);

  private final Channel upstream;
  private final UpstreamMethods methods;
  private final AtomicBoolean warnedOfOtherService = new AtomicBoolean();
  private final ReconcilerMessages messages = new ReconcilerMessages();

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
  public Optional<Finding> ask(
      String operationId, String method, Instant claimTime, Map<String, String> labels) {
    ReconcileResponse answer;
    try {
      answer =
          ReconcilerGrpc.newBlockingStub(upstream)
              .withDeadlineAfter(ReconcilerMessages.DEADLINE.toSeconds(), TimeUnit.SECONDS)
              .reconcile(ReconcilerMessages.question(operationId, method, claimTime, labels));
    } catch (StatusRuntimeException e) {
      // The description is the upstream's text, which may hold anything.
      Status.Code code = e.getStatus().getCode();
      messages.warn(
          method,
          code == Status.Code.UNIMPLEMENTED
              ? "it does not serve " + ReconcilerGrpc.SERVICE_NAME
              : "the question ended with " + code);
      throw e;
    }
    return messages.findingIn(answer, method, methods.policy().of(method).storesResponse());
  }
}
