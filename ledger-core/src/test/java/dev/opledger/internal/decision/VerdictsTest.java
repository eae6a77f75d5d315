package dev.opledger.internal.decision;

import static dev.opledger.internal.decision.Case.facts;
import static dev.opledger.internal.decision.Case.tidy;
import static dev.opledger.internal.decision.Case.words;
import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.AttemptWrapper.Completion;
import dev.opledger.internal.decision.Ending.Kind;
import dev.opledger.internal.decision.Facts.Mode;
import dev.opledger.internal.decision.WriteResult.AlreadyCommitted;
import dev.opledger.internal.decision.WriteResult.Lost;
import dev.opledger.internal.decision.WriteResult.TooSlow;
import dev.opledger.internal.decision.WriteResult.Written;
import dev.opledger.internal.model.Hash;
import dev.opledger.internal.model.RequestDigest;
import dev.opledger.internal.model.Row;
import dev.opledger.internal.model.State;
import dev.opledger.internal.model.Token;
import dev.opledger.internal.model.TransactionEnd;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Each cell is what the caller is told, and then what happened to the attempt. */
class VerdictsTest {
  /** The plans that the tables are about. */
  enum Situation {
    EXTERNAL_SUCCESS(Mode.EXTERNAL, Kind.SUCCESS, null, null),
    EXTERNAL_REFUSAL(Mode.EXTERNAL, Kind.FINAL_REFUSAL, null, null),
    EXTERNAL_FAILURE(Mode.EXTERNAL, Kind.FAILURE, null, null),
    EXTERNAL_NO_EFFECT(Mode.EXTERNAL, Kind.NOT_APPLIED, null, null),
    ROLLED_BACK_REFUSAL(Mode.TRANSACTIONAL, Kind.FINAL_REFUSAL, null, null),
    ROLLED_BACK_FAILURE(Mode.TRANSACTIONAL, Kind.FAILURE, null, null),
    FAILED_COMMIT(Mode.TRANSACTIONAL, Kind.SUCCESS, null, TransactionEnd.Kind.FAILED),
    AMBIGUOUS_COMMIT(Mode.TRANSACTIONAL, Kind.SUCCESS, null, TransactionEnd.Kind.IN_DOUBT),
    AMBIGUOUS_ELSEWHERE(
        Mode.TRANSACTIONAL, Kind.SUCCESS, "unused no-attempt", TransactionEnd.Kind.IN_DOUBT),
    FAILURE_ELSEWHERE(Mode.TRANSACTIONAL, Kind.FAILURE, "unused no-attempt", null),
    ENDED_BY_HANDLER(Mode.TRANSACTIONAL, Kind.SUCCESS, null, TransactionEnd.Kind.ENDED_BY_HANDLER),
    UPSTREAM_REFUSAL(Mode.UPSTREAM_TRANSACTIONAL, Kind.FINAL_REFUSAL, null, null),
    UPSTREAM_FAILURE(Mode.UPSTREAM_TRANSACTIONAL, Kind.FAILURE, null, null),
    UPSTREAM_SILENCE(Mode.UPSTREAM_TRANSACTIONAL, Kind.UNANSWERED, null, null),
    UPSTREAM_UNCOMPLETED(Mode.UPSTREAM_TRANSACTIONAL, Kind.SUCCESS, null, null);

    private final Mode mode;
    private final Kind kind;
    private final String words;
    private final TransactionEnd.Kind end;

    Situation(Mode mode, Kind kind, String words, TransactionEnd.Kind end) {
      this.mode = mode;
      this.kind = kind;
      this.words = words;
      this.end = end;
    }

    Verdict verdict(WriteResult result) {
      Facts facts = facts(mode, kind, words);
      Plan plan = this == UPSTREAM_UNCOMPLETED ? Plans.afterNoCompletion() : Plans.forEnding(facts);
      if (end != null) {
        plan = Plans.afterTransaction(facts, plan, new TransactionEnd(end, "x"));
      }
      return Verdicts.of(facts, plan, result);
    }
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
          EXTERNAL_SUCCESS     | own APPLIED             | own APPLIED
          EXTERNAL_REFUSAL     | own NOT_APPLIED         | UNKNOWN NOT_APPLIED
          EXTERNAL_FAILURE     | UNKNOWN UNKNOWN         | UNKNOWN UNKNOWN
          EXTERNAL_NO_EFFECT   | own NOT_APPLIED         | NOT_APPLIED NOT_APPLIED
          ROLLED_BACK_REFUSAL  | own NOT_APPLIED         | UNKNOWN NOT_APPLIED
          ROLLED_BACK_FAILURE  | own NOT_APPLIED         | NOT_APPLIED NOT_APPLIED
          FAILED_COMMIT        | NOT_APPLIED NOT_APPLIED | NOT_APPLIED NOT_APPLIED
          AMBIGUOUS_COMMIT     | NOT_APPLIED NOT_APPLIED | UNKNOWN UNKNOWN
          AMBIGUOUS_ELSEWHERE  | UNKNOWN UNKNOWN         | UNKNOWN UNKNOWN
          FAILURE_ELSEWHERE    | UNKNOWN UNKNOWN         | UNKNOWN UNKNOWN
          ENDED_BY_HANDLER     | UNKNOWN UNKNOWN         | UNKNOWN UNKNOWN
          UPSTREAM_REFUSAL     | own NOT_APPLIED         | UNKNOWN UNKNOWN
          UPSTREAM_FAILURE     | own NOT_APPLIED         | UNKNOWN UNKNOWN
          UPSTREAM_SILENCE     | NOT_APPLIED NOT_APPLIED | UNKNOWN UNKNOWN
          UPSTREAM_UNCOMPLETED | UNKNOWN UNKNOWN         | UNKNOWN UNKNOWN
          """)
  void writeThatIsMadeOrTooSlow(Situation situation, String written, String tooSlow) {
    assertVerdict(situation.verdict(new Written(null)), written);
    assertVerdict(situation.verdict(new TooSlow()), tooSlow);
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
          # Situation          | released or gone | running     | settled | completion
          EXTERNAL_SUCCESS     | UNKNOWN          | IN_PROGRESS | replay  | APPLIED
          EXTERNAL_REFUSAL     | UNKNOWN          | IN_PROGRESS | replay  | NOT_APPLIED
          EXTERNAL_FAILURE     | UNKNOWN          | IN_PROGRESS | replay  | UNKNOWN
          EXTERNAL_NO_EFFECT   | NOT_APPLIED      | IN_PROGRESS | replay  | NOT_APPLIED
          ROLLED_BACK_REFUSAL  | NOT_APPLIED      | IN_PROGRESS | replay  | NOT_APPLIED
          ROLLED_BACK_FAILURE  | NOT_APPLIED      | IN_PROGRESS | replay  | NOT_APPLIED
          FAILED_COMMIT        | NOT_APPLIED      | IN_PROGRESS | replay  | NOT_APPLIED
          AMBIGUOUS_COMMIT     | NOT_APPLIED      | IN_PROGRESS | replay  | NOT_APPLIED
          AMBIGUOUS_ELSEWHERE  | UNKNOWN          | IN_PROGRESS | replay  | UNKNOWN
          FAILURE_ELSEWHERE    | UNKNOWN          | IN_PROGRESS | replay  | UNKNOWN
          ENDED_BY_HANDLER     | UNKNOWN          | UNKNOWN     | UNKNOWN | UNKNOWN
          UPSTREAM_REFUSAL     | NOT_APPLIED      | IN_PROGRESS | replay  | NOT_APPLIED
          UPSTREAM_FAILURE     | NOT_APPLIED      | IN_PROGRESS | replay  | NOT_APPLIED
          UPSTREAM_SILENCE     | NOT_APPLIED      | IN_PROGRESS | replay  | NOT_APPLIED
          UPSTREAM_UNCOMPLETED | UNKNOWN          | UNKNOWN     | replay  | UNKNOWN
          """)
  void ownerThatHasLostNeverAnswersWithItsOwnResult(
      Situation situation, String released, String running, String settled, String completion) {
    assertVerdict(situation.verdict(lost(null)), released + " " + completion);
    assertVerdict(situation.verdict(lost(row(State.RELEASED))), released + " " + completion);
    assertVerdict(situation.verdict(lost(row(State.IN_PROGRESS))), running + " " + completion);
    assertVerdict(situation.verdict(lost(row(State.COMMITTED))), settled + " " + completion);
    assertVerdict(situation.verdict(lost(row(State.COMPLETION_UNKNOWN))), "UNKNOWN " + completion);
  }

  @ParameterizedTest
  @CsvSource({
    "AMBIGUOUS_COMMIT, own", "EXTERNAL_SUCCESS, own", "UPSTREAM_UNCOMPLETED, own",
    "EXTERNAL_FAILURE, replay", "UPSTREAM_REFUSAL, replay", "UPSTREAM_FAILURE, replay",
    "UPSTREAM_SILENCE, replay"
  })
  void commitThatHasLandedIsWhatCounts(Situation situation, String answer) {
    Verdict verdict = situation.verdict(new AlreadyCommitted(row(State.COMMITTED)));

    assertVerdict(verdict, answer + " APPLIED");
    assertThat(verdict.stored()).isSameAs(Case.RECEIPT);
  }

  @ParameterizedTest
  @CsvSource({"AMBIGUOUS_COMMIT", "UPSTREAM_SILENCE"})
  void fenceProvesNothingOnceTheOutcomeCouldHaveBeenPurged(Situation situation) {
    assertVerdict(situation.verdict(new Lost(null, false, true)), "UNKNOWN UNKNOWN");
    assertVerdict(
        situation.verdict(new Lost(row(State.IN_PROGRESS), true, true)), "UNKNOWN UNKNOWN");
  }

  @Test
  void droppedResponseIsASuccessAndGivesWayToOneThatWasCompleted() {
    Facts facts = facts(Mode.EXTERNAL, Kind.SUCCESS, "dropped");
    Plan plan = Plans.forEnding(facts);

    assertThat(plan.to()).isEqualTo(State.COMMITTED);
    assertVerdict(Verdicts.of(facts, plan, new TooSlow()), "APPLIED_WITHOUT_RESPONSE APPLIED");
    assertVerdict(
        Verdicts.of(facts, plan, new AlreadyCommitted(row(State.COMMITTED))), "replay APPLIED");
  }

  @Test
  void rowOfAnotherRequestIsNotReplayedToAnOwnerThatHasLost() {
    Lost lost = new Lost(row(State.COMMITTED), false, false);

    assertVerdict(Situation.ROLLED_BACK_FAILURE.verdict(lost), "KEY_REUSED NOT_APPLIED");
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
          SUCCESS       | step-applied        | own APPLIED
          FINAL_REFUSAL | keep                | own APPLIED
          FAILURE       | step-refused        | own NOT_APPLIED
          FAILURE       | step-applied        | IN_PROGRESS NOT_APPLIED
          CONFLICT      | step-applied        | IN_PROGRESS NOT_APPLIED
          SUCCESS       | step-running doomed | IN_PROGRESS NOT_APPLIED
          SUCCESS       | step-unknown doomed | UNKNOWN NOT_APPLIED
          SUCCESS       | skipped             | UNKNOWN NOT_APPLIED
          """)
  void stepsChangeWhatTheCallerIsToldButNotWhatHappenedToTheAttempt(
      Kind kind, String words, String verdict) {
    Facts facts = facts(Mode.TRANSACTIONAL, kind, words);

    assertVerdict(Verdicts.of(facts, Plans.forEnding(facts), new Written(null)), verdict);
  }

  private static Lost lost(Row row) {
    return new Lost(row, true, false);
  }

  private static Row row(State state) {
    return new Row(
        state,
        new Token(1, 2, 3),
        1,
        RequestDigest.of(Hash.sha256()),
        state == State.COMMITTED ? Case.RECEIPT : null,
        true,
        false,
        Map.of());
  }

  private static void assertVerdict(Verdict verdict, String cell) {
    String[] expected = cell.split(" +", -1);
    assertThat(words(verdict.answer())).isEqualTo(tidy(expected[0]));
    assertThat(verdict.completion()).isEqualTo(Completion.valueOf(expected[1]));
  }
}
