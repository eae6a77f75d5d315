package dev.opledger.harness.shop;

import static org.assertj.core.api.Assertions.assertThat;

import com.google.protobuf.ByteString;
import dev.opledger.harness.shop.Provider.Does;
import dev.opledger.harness.shop.Provider.Entry;
import dev.opledger.v1.ListOperationsRequest;
import dev.opledger.v1.Operation;
import dev.opledger.v1.OperationsGrpc.OperationsBlockingStub;
import dev.opledger.v1.ResolveOperationRequest;
import dev.opledger.v1.ResolveOperationRequest.Finding;
import java.time.Duration;
import java.util.List;
import java.util.Optional;

/** Works through the shop's {@code Operations} service, and asks the provider for the truth. */
final class Operator {
  private static final Duration PATIENCE = Duration.ofMinutes(5);

  private final OperationsBlockingStub operations;
  private final Provider provider;

  Operator(OperationsBlockingStub operations, Provider provider) {
    this.operations = operations;
    this.provider = provider;
  }

  boolean seesUnfinished(String key) {
    return !list(key, ListOperationsRequest.newBuilder().setUnfinished(true)).isEmpty();
  }

  /** Settles a key's unknown step, if it has one, as the provider's log says. */
  void settle(String key) {
    for (Operation step : unknowns(key)) {
      List<Entry> log = provider.lookUp(step.getId());
      Optional<Entry> charge = log.stream().filter(Entry::charged).findFirst();
      if (charge.isPresent()) {
        resolve(
            step,
            finding(Finding.APPLIED).setResponseBytes(ByteString.copyFromUtf8(charge.get().id())));
      } else if (log.stream().anyMatch(entry -> entry.did() == Does.DECLINE)) {
        resolve(step, finding(Finding.REJECTED).setMessage("declined"));
      } else {
        resolve(step, finding(Finding.NOT_APPLIED));
      }
    }
  }

  /** Says without looking that a key's unknown step had no effect. */
  void guessNotApplied(String key) {
    unknowns(key).forEach(step -> resolve(step, finding(Finding.NOT_APPLIED)));
  }

  private List<Operation> unknowns(String key) {
    return list(
        key, ListOperationsRequest.newBuilder().setState(Operation.State.COMPLETION_UNKNOWN));
  }

  private List<Operation> list(String key, ListOperationsRequest.Builder filter) {
    return operations
        .withDeadlineAfter(PATIENCE)
        .listOperations(filter.setIdempotencyKey(key).build())
        .getOperationsList();
  }

  private static ResolveOperationRequest.Builder finding(Finding finding) {
    return ResolveOperationRequest.newBuilder()
        .setFinding(finding)
        .setEvidence("the provider's log");
  }

  private void resolve(Operation step, ResolveOperationRequest.Builder finding) {
    assertThat(step.getParentId()).as("only a step can be unknown").isNotEmpty();
    var unused =
        operations
            .withDeadlineAfter(PATIENCE)
            .resolveOperation(finding.setId(step.getId()).setEtag(step.getEtag()).build());
  }
}
