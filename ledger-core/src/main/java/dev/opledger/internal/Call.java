package dev.opledger.internal;

import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLong;

/** An admitted call. It keeps its place until it is answered and nothing more is done for it. */
final class Call {
  final Submission submission;

  /** Cancelled by the transport when the client has gone. */
  final CompletableFuture<Answer> answer = new CompletableFuture<>();

  /** When it stops waiting for another call's outcome. */
  final long waitUntilNanos;

  private final Admission admission;
  private final AtomicInteger holds = new AtomicInteger(1);
  private final AtomicLong chargedBytes = new AtomicLong();

  Call(Submission submission, Admission admission, Settings settings) {
    this.submission = submission;
    this.admission = admission;
    // A tenth of the client's deadline is left for IN_PROGRESS to reach it.
    long patience = submission.patienceNanos() - submission.patienceNanos() / 10;
    this.waitUntilNanos =
        System.nanoTime() + Math.min(settings.duplicateWait().toNanos(), patience);
  }

  /** Keeps the call's place for work that may outlast its answer. False if it has left. */
  boolean tryHold() {
    return holds.getAndUpdate(count -> count == 0 ? 0 : count + 1) > 0;
  }

  /** Counts a response that waits to be stored against the limit on bytes. Needs a hold. */
  void charge(int responseBytes) {
    chargedBytes.addAndGet(responseBytes);
    admission.charge(responseBytes);
  }

  void release() {
    if (holds.decrementAndGet() == 0) {
      admission.leave(submission.requestBytes() + chargedBytes.get());
    }
  }
}
