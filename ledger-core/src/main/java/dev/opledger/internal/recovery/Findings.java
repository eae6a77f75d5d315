package dev.opledger.internal.recovery;

import dev.opledger.Finding;
import dev.opledger.LedgerException;
import dev.opledger.internal.model.Identity;
import dev.opledger.internal.model.Operation;
import dev.opledger.internal.model.OperationId;
import dev.opledger.internal.model.Outcome;
import dev.opledger.internal.model.Settings;
import dev.opledger.internal.model.State;
import dev.opledger.internal.model.Text;
import dev.opledger.internal.report.TransitionLog;
import dev.opledger.internal.store.Inspection;
import dev.opledger.internal.store.Inspection.Detail;
import dev.opledger.internal.store.Store;
import dev.opledger.internal.store.TransactionResult.Committed;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Settles unknown and unfinished operations on the word of an operator or a reconciler, or says why
 * it will not.
 */
public final class Findings {
  private static final Logger audit = LoggerFactory.getLogger("dev.opledger.audit");
  private static final int MAX_ROUNDS = 3;
  private static final String REJECTED = "The request was not carried out, and will not be.";

  private final Inspection inspection;
  private final Store store;
  private final Settings settings;

  /** A finding was not recorded. The message says why, and what to do next. */
  public static final class Refusal extends Exception {
    private static final long serialVersionUID = 1L;

    /** The ground for a refusal. */
    public enum Kind {
      NOT_FOUND,
      STALE_ETAG,
      NOT_UNKNOWN,
      MAY_STILL_ACT,
      STEP_OPEN,
      NOT_HTTP,
      RESPONSE_TOO_LARGE
    }

    private final Kind kind;

    Refusal(Kind kind, String message) {
      super(message);
      this.kind = kind;
    }

    public Kind kind() {
      return kind;
    }
  }

  public Findings(Inspection inspection, Store store, Settings settings) {
    this.inspection = inspection;
    this.store = store;
    this.settings = settings;
  }

  /**
   * Records a finding about the attempt that {@code etag} names. Repeating it is harmless. Blocks.
   *
   * @return the operation as it now stands
   * @throws LedgerException if the database cannot be used; the finding may have been recorded
   */
  public Detail resolve(OperationId id, String etag, Finding finding, String actor) throws Refusal {
    Outcome outcome = outcomeOf(finding);
    String evidence = Text.oneLine(finding.evidence());
    String reference = Text.clean(finding.outcomeReference());
    // A write that matches no row has lost a race, and the next round reads who won.
    for (int round = 0; round < MAX_ROUNDS; round++) {
      Detail detail = check(id, etag, finding);
      Operation operation = detail.operation();
      if (isRepeat(detail, outcome, evidence)) {
        confirmReplicated(operation);
        return detail;
      }
      State state =
          finding.isApplied()
              ? State.COMMITTED
              : finding.isRejected() ? State.REJECTED : State.RELEASED;
      String by = Text.clean(actor);
      boolean settled;
      try {
        settled = inspection.settle(operation, outcome, reference, evidence, by);
      } catch (LedgerException mayHaveCommitted) {
        audit("Finding, perhaps not recorded", operation, state, by, evidence);
        throw mayHaveCommitted;
      }
      if (settled) {
        audit("Finding", operation, state, by, evidence);
        TransitionLog.abnormal(operation.identity(), operation.traceId(), state, "a finding");
        return find(id);
      }
    }
    throw new LedgerException("the operation keeps changing; send the finding again", null);
  }

  /**
   * Refuses what {@link #resolve} would refuse at this moment, and changes nothing. Blocks.
   *
   * @return the operation as it stands
   */
  public Detail check(OperationId id, String etag, Finding finding) throws Refusal {
    Outcome outcome = outcomeOf(finding);
    Detail detail = find(id);
    Operation operation = detail.operation();
    if (!operation.token().etag().equals(etag.strip())) {
      throw new Refusal(
          Refusal.Kind.STALE_ETAG,
          "the etag is not that of attempt %s, which is %s; get the operation and look again"
              .formatted(operation.attempt(), operation.state()));
    }
    if (finding.httpStatus().isPresent() && !operation.identity().isHttp()) {
      throw new Refusal(Refusal.Kind.NOT_HTTP, "only an HTTP operation has a status");
    }
    if (!isRepeat(detail, outcome, Text.oneLine(finding.evidence()))) {
      requireOpen(operation, finding);
      if (outcome != null) {
        requireNoOpenStep(detail.openStep());
      }
    }
    return detail;
  }

  /** The history has the same facts, but is purged with the key. No text may end its own field. */
  private static void audit(
      String what, Operation operation, State state, String actor, String evidence) {
    audit.info(
        "{}: operation={} method={} state={} by=\"{}\" evidence=\"{}\"",
        what,
        operation.identity().id(),
        operation.identity().method(),
        state,
        actor.replace('"', '\''),
        evidence.replace('"', '\''));
  }

  private @Nullable Outcome outcomeOf(Finding finding) throws Refusal {
    Outcome outcome = withoutStatus(finding);
    return outcome == null || finding.httpStatus().isEmpty()
        ? outcome
        : outcome.withHttpStatus(finding.httpStatus().getAsInt());
  }

  private @Nullable Outcome withoutStatus(Finding finding) throws Refusal {
    if (finding.isApplied()) {
      // 204 is a whole response by itself.
      byte[] none = finding.httpStatus().orElse(0) == 204 ? new byte[0] : null;
      Outcome success = Outcome.success(finding.response().orElse(none));
      return storable(success, "response", settings.maxStoredResponseBytes());
    }
    if (!finding.isRejected()) {
      return null;
    }
    return finding.message().isBlank()
        ? Outcome.refusal(REJECTED)
        : storable(
            Outcome.refusal(finding.message()), "message", settings.maxStoredMetadataBytes());
  }

  private Outcome storable(Outcome outcome, String part, int limitBytes) throws Refusal {
    if (!settings.canStore(outcome)) {
      throw new Refusal(
          Refusal.Kind.RESPONSE_TOO_LARGE,
          "the %s is over the stored limit of %s bytes".formatted(part, limitBytes));
    }
    return outcome;
  }

  private Detail find(OperationId id) throws Refusal {
    return inspection
        .find(id)
        .orElseThrow(() -> new Refusal(Refusal.Kind.NOT_FOUND, "there is no operation " + id));
  }

  private static boolean isRepeat(Detail detail, @Nullable Outcome outcome, String evidence) {
    Operation operation = detail.operation();
    return !operation.actor().isEmpty()
        && operation.cause().equals(evidence)
        && (outcome == null
            ? operation.state() == State.RELEASED
            : outcome.sameAs(detail.outcome()));
  }

  /** The first sending may have become visible without reaching the standby. */
  private void confirmReplicated(Operation operation) {
    if (!(store.read(operation.identity()).join() instanceof Committed<?>)) {
      throw new LedgerException("the database could not confirm the finding; send it again", null);
    }
  }

  private static void requireOpen(Operation operation, Finding finding) throws Refusal {
    if (operation.unfinished() && !finding.isApplied() && !finding.isRejected()) {
      throw new Refusal(
          Refusal.Kind.NOT_UNKNOWN,
          "the operation is unfinished: a step may have acted, so it cannot be NOT_APPLIED; settle"
              + " its unknown steps, then let a retry finish it, or record APPLIED or REJECTED");
    }
    if (operation.state() != State.COMPLETION_UNKNOWN && !operation.unfinished()) {
      String by = operation.actor().isEmpty() ? "its owner" : operation.actor();
      throw new Refusal(
          Refusal.Kind.NOT_UNKNOWN,
          "the operation is %s, %s by %s; only COMPLETION_UNKNOWN or unfinished can be resolved"
              .formatted(operation.state(), operation.redacted() ? "redacted" : "set", by));
    }
    if (!finding.isApplied() && operation.mayActUntil() != null) {
      throw new Refusal(
          Refusal.Kind.MAY_STILL_ACT,
          "the attempt may still act; %s is allowed from %s, so check again after that"
              .formatted(
                  finding.isRejected() ? "REJECTED" : "NOT_APPLIED", operation.mayActUntil()));
    }
  }

  /** Whoever refunds or finishes the work by hand must know what each step did. */
  private static void requireNoOpenStep(@Nullable Identity step) throws Refusal {
    if (step != null) {
      throw new Refusal(
          Refusal.Kind.STEP_OPEN,
          "its step %s (%s) is running or unknown; settle that first"
              .formatted(step.id(), step.method()));
    }
  }
}
