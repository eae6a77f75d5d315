/**
 * The engine, which wires the packages below it into one running instance. Nothing under {@code
 * internal} is public API. Imports go from {@code call} and {@code recovery} to {@code decision},
 * {@code store}, {@code report} and {@code concurrent}, and from all of them to {@code model}.
 *
 * <p>The promises rest on these rules. The tests after each fail when it is broken.
 *
 * <ul>
 *   <li>An owner changes a row only if it still has that attempt's token. {@code
 *       LostOwnerTest.earlierAttemptCannotTouchARunningOne}
 *   <li>The sweep changes a row only if it still has the token of the attempt that was judged
 *       abandoned. {@code LostOwnerTest.sweepSparesAnAttemptThatBeganAfterItsJudgement}
 *   <li>Every change also requires the expected state, so an owner cannot settle a released row.
 *       The one exception is an external success that came after a wrong finding. {@code
 *       LostOwnerTest.releasedAttemptCannotSettle}
 *   <li>A claim begins with an insert. It never overwrites a row, and never trusts an earlier read.
 *       {@code AmbiguousClaimTest.ofTwoClaimsThatBothFoundNoRowOneRuns}
 *   <li>A released row is claimed only if it still holds the very attempt that was read. {@code
 *       RoundTripSweepTest}
 *   <li>An external claim is flushed to disk before its handler starts. {@code
 *       DatabaseCrashTest.claimOfARunningExternalHandlerSurvivesAndNoUnknownIsLeft}
 *   <li>A batch of claims is flushed if any of them is external. {@code
 *       BatchIsolationTest.concurrentClaimsShareAStatementWhichIsFlushedIfAnyIsExternal}
 *   <li>Every outcome is flushed, transactional or external. {@code
 *       DatabaseCrashTest.outcomeThatWasToldSurvives}
 *   <li>A claim that may or may not have committed is sent again under a new token. {@code
 *       AmbiguousClaimTest.lateClaimCannotReviveALaterAttemptOfItsOwnCall}
 *   <li>A claim is released only once it is certain whether it committed, even if its caller was
 *       turned away earlier. {@code
 *       AmbiguousClaimTest.claimThatArrivesAfterItsCallerWasTurnedAwayStrandsNothing}
 *   <li>A call that has sent a release never starts its handler. {@code
 *       AmbiguousClaimTest.claimThatWasSweptUnheardIsReleasedAndItsHandlerNeverStarts}
 *   <li>A call that is past its deadline never starts its handler. {@code
 *       AmbiguousClaimTest.claimThatWinsPastItsDeadlineNeverStartsItsHandler}
 *   <li>A finding names its attempt by etag, and is refused if there is a later attempt. {@code
 *       FindingsTest.aFindingAboutAnEarlierAttemptCannotSettleALaterOne}
 *   <li>A finding's write requires that attempt's token too. {@code
 *       LostOwnerTest.findingWrittenLateCannotSettleALaterAttempt}
 *   <li>A finding of "not applied" is refused until the attempt should be over. The ledger cannot
 *       prove that it is. {@code
 *       FindingsTest.notAppliedWaitsUntilTheAttemptShouldBeOverAndSaysWhen}
 *   <li>A transactional outcome must match the row's state and token, or an error stops its COMMIT.
 *       {@code LostOwnerTest.earlierAttemptCannotTouchARunningOne}, {@code
 *       LostOwnerTest.releasedAttemptCannotSettle}
 *   <li>An ambiguous commit is decided by a fence, never by a plain read. {@code
 *       RoundTripSweepTest}, {@code CommitAmbiguityContractTest}
 *   <li>If a fence finds an outcome, the caller gets that one, whatever its own handler did. {@code
 *       LostOwnerTest.fenceThatMeetsALaterOutcomeAnswersWithIt}
 *   <li>An owner that has lost its operation answers as a duplicate would, never from its own
 *       handler's ending. {@code LostOwnerTest.earlierAttemptAnswersWithTheStoredOutcome}
 *   <li>An outcome that was read, even a refusal, is told only once the standby has it. The proof
 *       is a write that commits with no warning about the standby. {@code
 *       AbsentStandbyTest.outcomeWhoseWaitWasCancelledIsNeitherToldNorReplayed}
 *   <li>That write is made in the same transaction as the read. {@code
 *       AbsentStandbyTest.readWaitsForTheStandbyInItsOwnTransaction}
 *   <li>A caller is never told of a refusal before it is stored. {@code UnstoredOutcomeTest}
 *   <li>A transaction commits only once its handler has answered and returned. {@code
 *       AfterTheAnswerTest}
 *   <li>A step is claimed only while its parent's attempt stands, and that claim holds the parent's
 *       row. {@code StepsTest.stepWhoseClaimArrivesAfterItsParentWasReleasedNeverRuns}, {@code
 *       StepsTest.stepsClaimWaitsForAReleaseThatHasNotCommittedYet}
 *   <li>A new attempt reads its steps after its claim, and does not start while one is running or
 *       unknown. {@code StepsTest.retryStartsNoHandlerWhileAnEarlierAttemptsStepIsRunning}
 *   <li>No outcome is stored, and no new step is run, by an attempt that skipped an applied step.
 *       {@code StepsTest.orderIsNotSavedOverARefundThatTheRetrySkips}, {@code
 *       StepsTest.stepThatWasRenamedDoesNotChargeAgainAndTheOldNameStillFinishes}
 *   <li>On Citus, an outcome and its handler's writes commit in two phases, even where only one
 *       worker is written. {@code
 *       TwoPhaseCommitTest.outcomeOnAWorkerCannotCommitWithoutItsEffectOnTheCoordinator}
 *   <li>On Citus, a commit that a worker has not confirmed is unconfirmed. {@code
 *       TwoPhaseCommitTest.fenceWaitsForAPreparedTransaction}
 *   <li>An attempt with an empty completion is never released as a transactional one. {@code
 *       CompleteTest.upstreamInAutocommitRunsOnceAndIsJudgedAsAnExternalOne}
 *   <li>{@code opledger.complete} requires the row's state and token, as every outcome does. {@code
 *       CompleteTest.errorBeforeTheCommitFencesTheUpstreamOut}
 * </ul>
 */
@NullMarked
package dev.opledger.internal;

import org.jspecify.annotations.NullMarked;
