package dev.opledger.internal.call;

import dev.opledger.Reason;
import dev.opledger.internal.call.Submission.HandlerThread;
import dev.opledger.internal.concurrent.Timers;
import dev.opledger.internal.decision.Answer;
import dev.opledger.internal.model.Claim;
import dev.opledger.internal.model.Settings;
import dev.opledger.internal.model.Token;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicReference;
import org.jspecify.annotations.Nullable;

/** A call that has been submitted: the thread that waits for it, and its answer. Thread-safe. */
public final class Call {
  private enum Phase {
    WAITING,
    ATTEMPT_STARTED,
    TOLD
  }

  final Submission submission;
  final Admission admission;
  final Settings settings;
  final Timers timers;

  /** When it stops waiting for another call's outcome. */
  final long waitUntilNanos;

  /** The identical calls that wait for this one. */
  final Followers followers;

  /** Done once a call that leads has been told, whether or not its client is still there. */
  final CompletableFuture<Boolean> told = new CompletableFuture<>();

  private final CompletableFuture<Answer> answer = new CompletableFuture<>();
  private final CompletableFuture<Runnable> turn = new CompletableFuture<>();
  private final CompletableFuture<?> delivered;
  private final AtomicReference<Phase> phase = new AtomicReference<>(Phase.WAITING);

  /** How many pieces of work keep its place. The first is the wait for its answer. */
  private final AtomicInteger unfinishedWork = new AtomicInteger(1);

  Call(
      Submission submission,
      CompletableFuture<?> delivered,
      Admission admission,
      Settings settings,
      Timers timers) {
    this.submission = submission;
    this.delivered = delivered;
    this.admission = admission;
    this.settings = settings.with(submission.policy().overrides());
    this.timers = timers;
    this.followers = new Followers(settings.maxCalls(), timers);
    // A tenth of the client's deadline is left for IN_PROGRESS to reach it.
    long clientWait = submission.clientWaitNanos() - submission.clientWaitNanos() / 10;
    this.waitUntilNanos =
        timers.nanoTime() + Math.min(settings.duplicateWait().toNanos(), clientWait);
    Timers.whenDone(answer, () -> turn.complete(Call::nothing));
  }

  /**
   * It never fails, and completes on a thread that must not be blocked. Cancel it when the client
   * has gone: a handler that has not started then never will, and one that has goes on.
   */
  public CompletableFuture<Answer> answer() {
    return answer;
  }

  /**
   * Waits for the claim, on the thread that submitted the call, and returns what that thread must
   * run: the attempt if the claim has won, and otherwise nothing.
   */
  public Runnable awaitTurn() {
    return submission.thread() == HandlerThread.LEDGERS ? Call::nothing : turn.join();
  }

  private static void nothing() {}

  public boolean isUpstream() {
    return submission.policy().upstream();
  }

  /** Has the handler's thread run the attempt. False if the call has no thread any more. */
  boolean giveTurn(Runnable attempt) {
    if (submission.thread() == HandlerThread.LEDGERS) {
      admission.workers().execute(attempt);
      return true;
    }
    return turn.complete(attempt);
  }

  /** The call begins to wait for another's outcome, which can take seconds. */
  void waitAsDuplicate() {
    if (submission.thread() == HandlerThread.CALLERS_UNLESS_DUPLICATE) {
      turn.complete(Call::nothing);
    }
  }

  /** Whether a thread would run its handler. */
  boolean hasThread() {
    return !turn.isDone();
  }

  /** False if nobody waits for the answer any more. */
  boolean tryStartAttempt() {
    return !answer.isDone() && phase.compareAndSet(Phase.WAITING, Phase.ATTEMPT_STARTED);
  }

  Claim claim(Token token, @Nullable Token replaces) {
    return new Claim(
        submission.identity(),
        token,
        submission.policy().effect(),
        submission.digest(),
        submission.labels(),
        submission.traceId(),
        settings.timeout(),
        settings.retention(),
        replaces,
        submission.parent());
  }

  /**
   * Answers a call that leads, unless it has been told already.
   *
   * @param forFollowers what holds for any duplicate, or null to have them start over
   */
  void tell(Answer own, @Nullable Answer forFollowers) {
    tell(phase.getAndSet(Phase.TOLD), own, forFollowers);
  }

  /** Answers a call for which the ledger, having stopped, will do no more. */
  void abandon() {
    Phase before = phase.getAndSet(Phase.TOLD);
    Answer stopped =
        before == Phase.ATTEMPT_STARTED
            ? Answer.unknown("the ledger was closed before the attempt had ended")
            : Answer.shuttingDown();
    tell(before, stopped, stopped);
  }

  private void tell(Phase before, Answer own, @Nullable Answer forFollowers) {
    if (before == Phase.TOLD) {
      return;
    }
    admission.stopLeading(this);
    List<Call> waiting = followers.close();
    told.complete(true);
    for (Call follower : waiting) {
      if (forFollowers == null) {
        admission.leadOrFollow(follower);
      } else {
        follower.answerUnrun(forFollowers);
      }
    }
    // Last, since sending it may run the application's code on this thread.
    if (before == Phase.ATTEMPT_STARTED) {
      // OVERLOADED would say that nothing ran.
      answerOr(own, Reason.IN_PROGRESS);
    } else {
      answerUnrun(own);
    }
  }

  /** Answers a call that ran nothing, and so can still be refused if its replay finds no room. */
  void answerUnrun(Answer given) {
    answerOr(given, Reason.OVERLOADED);
  }

  private void answerOr(Answer given, Reason withoutRoom) {
    answer.complete(
        admission.tryMakeRoomFor(given, submission.identity().caller(), delivered)
            ? given
            : new Answer.Declined(withoutRoom, "the server is at its limit of unread replays"));
  }

  /**
   * Keeps the call's place for work that may outlast its answer. If it has given its place up
   * already, as before a late result, it takes one again.
   */
  void keepPlaceUntil(CompletableFuture<?> work) {
    if (unfinishedWork.getAndIncrement() == 0) {
      admission.enter(submission);
    }
    leaveAfter(work);
  }

  /** Gives up the call's place once this work, which is counted already, and all other is done. */
  void leaveAfter(CompletableFuture<?> work) {
    Timers.whenDone(
        work,
        () -> {
          if (unfinishedWork.decrementAndGet() == 0) {
            admission.leave(submission);
            submission.handler().onLeft();
          }
        });
  }
}
