package dev.opledger.server.proxy;

import com.google.protobuf.Timestamp;
import dev.opledger.Finding;
import dev.opledger.v1.ReconcileRequest;
import dev.opledger.v1.ReconcileResponse;
import java.time.Duration;
import java.time.Instant;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.TimeUnit;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * What an upstream is asked about an unknown, and what its answer means, over gRPC or HTTP.
 * Thread-safe.
 */
public final class ReconcilerMessages {
  public static final Duration DEADLINE = Duration.ofSeconds(10);

  private static final Logger log = LoggerFactory.getLogger(ReconcilerMessages.class);
  private static final long LOG_PERIOD_NANOS = TimeUnit.MINUTES.toNanos(1);

  private long nextLogNanos = System.nanoTime();

  public static ReconcileRequest question(
      String operationId, String method, Instant claimTime, Map<String, String> labels) {
    return ReconcileRequest.newBuilder()
        .setOperationId(operationId)
        .setMethod(method)
        .setClaimTime(
            Timestamp.newBuilder()
                .setSeconds(claimTime.getEpochSecond())
                .setNanos(claimTime.getNano()))
        .putAllLabels(labels)
        .build();
  }

  /** Throws {@link IllegalArgumentException}, and logs why, for an answer that cannot be taken. */
  public Optional<Finding> findingIn(
      ReconcileResponse answer, String method, boolean storeResponse) {
    try {
      int status = answer.getHttpStatus();
      return findingIn(answer, storeResponse)
          .map(found -> status == 0 ? found : found.withHttpStatus(status));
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

  public synchronized void warn(String method, String why) {
    if (System.nanoTime() - nextLogNanos >= 0) {
      nextLogNanos = System.nanoTime() + LOG_PERIOD_NANOS;
      log.warn("The upstream cannot settle an unknown of {}: {}", method, why);
    }
  }
}
