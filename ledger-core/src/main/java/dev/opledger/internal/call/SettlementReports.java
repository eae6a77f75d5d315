package dev.opledger.internal.call;

import dev.opledger.internal.concurrent.Timers;
import dev.opledger.internal.decision.Ending;
import dev.opledger.internal.decision.Facts;
import dev.opledger.internal.decision.Facts.Mode;
import dev.opledger.internal.decision.Plan;
import dev.opledger.internal.decision.Plan.Write;
import dev.opledger.internal.decision.WriteResult;
import dev.opledger.internal.decision.WriteResult.AlreadyCommitted;
import dev.opledger.internal.decision.WriteResult.Lost;
import dev.opledger.internal.decision.WriteResult.Written;
import dev.opledger.internal.model.Identity;
import dev.opledger.internal.model.Row;
import dev.opledger.internal.model.State;
import dev.opledger.internal.model.Token;
import dev.opledger.internal.model.TransactionUse;
import dev.opledger.internal.report.Metrics;
import dev.opledger.internal.report.TransitionLog;
import dev.opledger.internal.store.Store;
import dev.opledger.internal.store.TransactionResult.Committed;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.slf4j.event.Level;

/** Counts and logs what operators should know of a settled attempt. It changes no answer. */
public final class SettlementReports {
  private static final Logger log = LoggerFactory.getLogger(SettlementReports.class);
  private static final int MAX_CONTRADICTION_TRIES = 100;
  private static final int MAX_WARNED_METHODS = 1000;
  private static final String UPSTREAM_REMEDY =
      "It must run opledger.complete, or complete_http, in the transaction of its writes, in the ledger's database,"
          + " and commit before it answers. Until it does, set effect: external";

  private final Store store;
  private final Timers timers;
  private final Supplier<Metrics> metrics;
  private final Set<String> warnedMethods = ConcurrentHashMap.newKeySet();

  public SettlementReports(Store store, Timers timers, Supplier<Metrics> metrics) {
    this.store = store;
    this.timers = timers;
    this.metrics = metrics;
  }

  /** An external handler that is past its timeout is timed when it does end. */
  void handlerEnded(OwnedAttempt attempt, Facts facts) {
    String method = attempt.call.submission.identity().method();
    Ending ending = facts.report().ending();
    // A balancer, or an upstream's check of credentials, gives other endings for any name.
    if (!attempt.call.isUpstream()
        || ending.isSuccess()
        || ending.kind() == Ending.Kind.FINAL_REFUSAL) {
      metrics.get().exists(method);
    }
    if (facts.mode() != Mode.EXTERNAL || !ending.equals(Ending.TIMED_OUT)) {
      metrics.get().handlerTook(method, timers.nanoTime() - attempt.startNanos);
    }
  }

  void emptyCompletion(OwnedAttempt attempt) {
    metrics.get().emptyCompletion(attempt.call.submission.identity().method(), attempt.effect());
  }

  void settled(
      OwnedAttempt attempt,
      Facts facts,
      Plan plan,
      WriteResult result,
      boolean afterEmptyCompletion) {
    Submission submission = attempt.call.submission;
    boolean storedSuccess = plan.to() == State.COMMITTED && result instanceof Written;
    boolean brokenPromise =
        plan.write() == Write.BROKEN_PROMISE
            && (result instanceof Written || (result instanceof Lost lost && !lost.isSettled()));
    if (brokenPromise) {
      boolean upstream = submission.policy().upstream();
      String remedy = upstream ? UPSTREAM_REMEDY : "Leave commit and rollback to the ledger";
      logError(
          submission.identity(), submission.traceId(), plan.to(), plan.cause() + ". " + remedy);
    }
    if (submission.policy().upstream()
        && !afterEmptyCompletion
        && (storedSuccess || brokenPromise)) {
      metrics.get().uncompletedSuccess(submission.identity().method(), attempt.effect());
    }
    if (facts.mode() == Mode.TRANSACTIONAL && plan.write() == Write.FENCE) {
      metrics.get().ambiguousCommit(settledAs(result));
    }
    if (facts.mode() == Mode.TRANSACTIONAL
        && storedSuccess
        && facts.use() == TransactionUse.UNUSED) {
      unusedTransaction(submission.identity().method());
    }
    if (facts.mode() == Mode.EXTERNAL
        && result instanceof Lost lost
        && contradictsFinding(plan.to(), attempt.token, lost.row())) {
      contradiction(submission.identity(), submission.traceId(), attempt.token, plan.to());
    }
  }

  private static String settledAs(WriteResult fence) {
    if (fence instanceof AlreadyCommitted) {
      return "applied";
    }
    return fence instanceof Lost lost && lost.isSettled() ? "superseded" : "not_applied";
  }

  private void unusedTransaction(String method) {
    metrics.get().unusedTransaction(method);
    if (warnedMethods.size() < MAX_WARNED_METHODS && warnedMethods.add(method)) {
      log.warn(
          "The TRANSACTIONAL method {} succeeded without using the ledger's connection. If it wrote"
              + " through the pool, a retry can repeat that write: use ledger.dataSource()",
          method);
    }
  }

  private static boolean contradictsFinding(State late, Token token, @Nullable Row row) {
    boolean foundApplied =
        row != null && row.token().equals(token) && row.state() == State.COMMITTED;
    return switch (late) {
      case COMMITTED -> !foundApplied;
      case REJECTED, RELEASED -> foundApplied;
      case COMPLETION_UNKNOWN, IN_PROGRESS -> false;
    };
  }

  /** An external owner's late result has shown that a finding was wrong. */
  void contradiction(Identity identity, String traceId, Token token, State late) {
    String detail =
        "the late result of attempt %s was %s, which contradicts the finding"
            .formatted(token.etag(), late);
    logError(identity, traceId, late, detail);
    metrics.get().contradiction();
    addToHistory(identity, detail, 0);
  }

  private void addToHistory(Identity identity, String detail, int tries) {
    Timers.then(
        store.recordContradiction(identity, detail),
        result -> {
          if (!(result instanceof Committed<Boolean>) && tries < MAX_CONTRADICTION_TRIES) {
            timers.later(Timers.pauseNanos(tries), () -> addToHistory(identity, detail, tries + 1));
          }
        });
  }

  private static void logError(Identity identity, String traceId, State state, String detail) {
    TransitionLog.write(Level.ERROR, identity, traceId, state, detail);
  }
}
