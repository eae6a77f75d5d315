package dev.opledger.grpc.internal.admin;

import static dev.opledger.grpc.internal.admin.Rig.assertFails;
import static dev.opledger.grpc.internal.admin.Rig.finding;
import static dev.opledger.grpc.internal.admin.Rig.get;
import static dev.opledger.grpc.internal.admin.Rig.succeed;
import static dev.opledger.grpc.internal.admin.Rig.unknown;
import static org.assertj.core.api.Assertions.assertThat;

import com.google.protobuf.ByteString;
import dev.opledger.Command;
import dev.opledger.Effect;
import dev.opledger.Finding;
import dev.opledger.Result;
import dev.opledger.fixtures.Waiting;
import dev.opledger.internal.Engine;
import dev.opledger.internal.model.OperationId;
import dev.opledger.internal.model.Outcome;
import dev.opledger.internal.store.Inspection;
import dev.opledger.jdbc.PostgresLedger;
import dev.opledger.v1.Operation;
import dev.opledger.v1.OperationsGrpc.OperationsBlockingStub;
import dev.opledger.v1.ResolveOperationRequest;
import io.grpc.Status.Code;
import java.util.List;
import java.util.Optional;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** The finding that refuses a key for good, and checking any finding without recording it. */
class RejectedFindingTest {
  private static final String RECONCILED = "pay.Payouts/Reconciled";

  @AutoClose private static final Rig rig = new Rig();
  private static PostgresLedger ledger;
  private static OperationsBlockingStub olga;

  @BeforeAll
  static void start() {
    Finding closed = Finding.rejected("the bank voided it").withMessage("the account is closed");
    ledger = rig.ledger(builder -> builder.reconciler(RECONCILED, id -> Optional.of(closed)));
    olga = rig.operator(ledger, "olga");
  }

  @Test
  void retriesGetTheMessageAndNothingRuns() {
    var request = rejection(unknown(ledger, "told")).setMessage("zoë's account is closed").build();

    Operation settled = olga.resolveOperation(request);

    assertThat(settled.getState()).isEqualTo(Operation.State.REJECTED);
    assertThat(settled.getOutcome().getCode()).isEqualTo("FAILED_PRECONDITION");
    assertThat(succeed(ledger, "told", "again"))
        .isEqualTo(new Result.Rejected(settled.getId(), "zoë's account is closed", true));
    assertThat(olga.resolveOperation(request)).isEqualTo(settled);
    assertFails(
        Code.FAILED_PRECONDITION, () -> olga.resolveOperation(finding(settled, false).build()));
  }

  @Test
  void withNoMessageTheEvidenceIsStillNotShownToCallers() {
    olga.resolveOperation(rejection(unknown(ledger, "untold")).build());

    assertThat(((Result.Rejected) succeed(ledger, "untold", "again")).message())
        .isEqualTo("The request was not carried out, and will not be.");
  }

  @Test
  void aReconcilerCanReject() {
    Command command = Command.of(Effect.EXTERNAL, "alice", RECONCILED, "k", new byte[0]);
    String id = unknown(ledger, command);

    Waiting.until(() -> get(olga, id).getState() == Operation.State.REJECTED);

    assertThat(ledger.runOnce(command, attempt -> new byte[0]))
        .isEqualTo(new Result.Rejected(id, "the account is closed", true));
  }

  @Test
  void itIsRefusedWhileTheAttemptMayStillAct() {
    String id = unknown(ledger, "acting");
    rig.database.execute(
        "UPDATE opledger.operation SET owner_ended = false, deadline = now() + interval '1 day'"
            + " WHERE key_hash = sha256('acting')");

    for (boolean validateOnly : List.of(true, false)) {
      var request = rejection(id).setValidateOnly(validateOnly).build();
      assertThat(assertFails(Code.FAILED_PRECONDITION, () -> olga.resolveOperation(request)))
          .contains("may still act; REJECTED is allowed from");
    }
    Inspection inspection = Engine.of(ledger).inspection();
    var operation = inspection.find(OperationId.parse(id)).orElseThrow().operation();
    assertThat(inspection.settle(operation, Outcome.refusal("no"), "", "evidence", "olga"))
        .isFalse();
  }

  @Test
  void aFieldThatDoesNotBelongIsNamed() {
    String id = unknown(ledger, "fields");
    Operation unknown = get(olga, id);

    assertInvalid("message", finding(unknown, true).setMessage("m"));
    assertInvalid("message", finding(unknown, false).setMessage("m"));
    assertInvalid("message", rejection(id).setMessage("m".repeat(9000)));
    assertInvalid("response_bytes", rejection(id).setResponseBytes(ByteString.EMPTY));
    assertInvalid("outcome_reference", rejection(id).setOutcomeReference("r"));
    assertInvalid("evidence", rejection(id).clearEvidence());
    assertThat(get(olga, id)).isEqualTo(unknown);
  }

  @ParameterizedTest
  @EnumSource(names = {"APPLIED", "NOT_APPLIED", "REJECTED"})
  void validateOnlyAnswersAsTheFindingWouldAndChangesNothing(ResolveOperationRequest.Finding kind) {
    Operation unknown = get(olga, unknown(ledger, "dry " + kind));
    var dry = finding(unknown, true).setFinding(kind).setValidateOnly(true);

    assertThat(olga.resolveOperation(dry.build())).isEqualTo(unknown);
    assertFails(Code.ABORTED, () -> olga.resolveOperation(dry.clone().setEtag("stale").build()));
    assertThat(get(olga, unknown.getId())).isEqualTo(unknown);

    Operation settled = olga.resolveOperation(dry.clone().setValidateOnly(false).build());
    assertThat(olga.resolveOperation(dry.build())).isEqualTo(settled).isNotEqualTo(unknown);
    assertFails(
        Code.FAILED_PRECONDITION, () -> olga.resolveOperation(dry.setEvidence("other").build()));
  }

  private static ResolveOperationRequest.Builder rejection(String id) {
    return finding(get(olga, id), false).setFinding(ResolveOperationRequest.Finding.REJECTED);
  }

  private static void assertInvalid(String field, ResolveOperationRequest.Builder request) {
    for (boolean validateOnly : List.of(true, false)) {
      request.setValidateOnly(validateOnly);
      assertThat(assertFails(Code.INVALID_ARGUMENT, () -> olga.resolveOperation(request.build())))
          .startsWith(field + ": ");
    }
  }
}
