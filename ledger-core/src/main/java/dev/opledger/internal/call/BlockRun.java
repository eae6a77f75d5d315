package dev.opledger.internal.call;

import static java.nio.charset.StandardCharsets.UTF_8;

import dev.opledger.Command;
import dev.opledger.Effect;
import dev.opledger.Ledger;
import dev.opledger.Reason;
import dev.opledger.RejectedException;
import dev.opledger.Result;
import dev.opledger.internal.call.Submission.HandlerThread;
import dev.opledger.internal.concurrent.CurrentAttempt;
import dev.opledger.internal.decision.Answer;
import dev.opledger.internal.decision.Ending;
import dev.opledger.internal.model.Claim;
import dev.opledger.internal.model.Hash;
import dev.opledger.internal.model.Identity;
import dev.opledger.internal.model.Labels;
import dev.opledger.internal.model.MethodPolicy;
import dev.opledger.internal.model.Outcome;
import dev.opledger.internal.model.Overrides;
import dev.opledger.internal.model.RequestDigest;
import dev.opledger.internal.model.Settings;
import dev.opledger.internal.model.Token;
import java.time.Duration;
import java.util.Objects;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import org.jspecify.annotations.Nullable;

/** The transport of one {@link Ledger#runOnce} or step: submits its block, and words its answer. */
public final class BlockRun implements Submission.Handler {
  private final Ledger.Block block;
  private @Nullable Throwable thrown;

  public BlockRun(Ledger.Block block) {
    this.block = block;
  }

  public Result runCommand(Admission admission, Command command) {
    if (CurrentAttempt.get() instanceof OwnedAttempt outer
        && outer.transaction() != null
        && !outer.hasEnded()) {
      throw new IllegalStateException(
          "runOnce for %s was called in a TRANSACTIONAL attempt. It would commit apart from that attempt, or wait for its locks. Write directly in the attempt, or use Attempt.step or Attempt.afterCommit"
              .formatted(command.method()));
    }
    byte[] request = command.request();
    Overrides overrides =
        new Overrides(command.timeout().orElse(null), command.retention().orElse(null), true);
    return run(
        admission,
        new Submission(
            Identity.of(command.key(), command.caller(), command.method()),
            RequestDigest.of(Hash.sha256(request)).within(command.scope()),
            Labels.of(command.labels()),
            MethodPolicy.forBlock(command.effect(), overrides),
            "",
            request.length,
            Long.MAX_VALUE,
            HandlerThread.CALLERS,
            this,
            null));
  }

  /** A step is kept as long as its parent, so its own retention never ends. */
  Result runStep(Call parent, Token token, String method, String input, Duration timeout) {
    Identity identity = parent.submission.identity();
    Overrides overrides = new Overrides(timeout, Settings.MAX_RETENTION, true);
    return run(
        parent.admission,
        new Submission(
            new Identity(identity.keyHash(), identity.caller(), method),
            RequestDigest.of(Hash.sha256(input.getBytes(UTF_8))),
            Labels.NONE.with("input", input),
            MethodPolicy.forBlock(Effect.EXTERNAL, overrides),
            parent.submission.traceId(),
            0,
            timeout.toNanos(),
            HandlerThread.CALLERS,
            this,
            new Claim.Parent(identity.method(), token)));
  }

  private Result run(Admission admission, Submission submission) {
    Call call = admission.submit(submission, CompletableFuture.completedFuture(true));
    call.awaitTurn().run();
    Result result = toResult(submission.identity().id().text(), call.answer().join());
    if (thrown instanceof Error error) {
      throw error;
    }
    if (thrown instanceof InterruptedException) {
      Thread.currentThread().interrupt();
    }
    return result;
  }

  @Override
  public void start(OwnedAttempt attempt) throws Exception {
    byte[] response = Objects.requireNonNull(block.run(attempt), "null response");
    attempt.end(Ending.success(Outcome.success(response.clone())));
  }

  @Override
  public Ending endingOf(Throwable failure) {
    thrown = failure;
    return failure instanceof RejectedException
        ? Ending.finalRefusal(Outcome.refusal(String.valueOf(failure.getMessage())))
        : Ending.exception(failure);
  }

  private Result toResult(String id, Answer answer) {
    if (answer instanceof Answer.Declined declined) {
      return switch (declined.reason()) {
        case KEY_REUSED -> new Result.KeyReused(id);
        case COMPLETION_UNKNOWN -> new Result.Unknown(id, thrown);
        case APPLIED_WITHOUT_RESPONSE -> new Result.Applied(id, Optional.empty(), true);
        default -> new Result.Retry(id, declined.reason(), thrown);
      };
    }
    if (answer instanceof Answer.Executed executed) {
      return executed.isFinal()
          ? toResult(id, Objects.requireNonNull(executed.ending().outcome()), false)
          : new Result.Retry(id, Reason.NOT_APPLIED, thrown);
    }
    return toResult(id, ((Answer.Replayed) answer).outcome(), true);
  }

  private static Result toResult(String id, Outcome outcome, boolean replayed) {
    return outcome.isSuccess()
        ? new Result.Applied(id, Optional.ofNullable(outcome.body()).map(byte[]::clone), replayed)
        : new Result.Rejected(id, outcome.message(), replayed);
  }
}
