package dev.opledger.internal.decision;

import static dev.opledger.internal.decision.Case.facts;
import static dev.opledger.internal.decision.Case.tidy;
import static dev.opledger.internal.decision.Case.words;
import static dev.opledger.internal.decision.Facts.Mode.EXTERNAL;
import static dev.opledger.internal.decision.Facts.Mode.TRANSACTIONAL;
import static dev.opledger.internal.decision.Facts.Mode.UPSTREAM_TRANSACTIONAL;
import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.internal.decision.Ending.Kind;
import dev.opledger.internal.decision.Facts.Mode;
import dev.opledger.internal.model.State;
import dev.opledger.internal.model.TransactionEnd;
import java.util.EnumSet;
import java.util.Set;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Each cell is a write, the state that it writes, and the answer once it is written. */
class PlansTest {
  private static final String ENDINGS =
      """
      SUCCESS           | COMMIT COMMITTED own        | RECORD COMMITTED own        | CONFIRM COMMITTED own
      FINAL_REFUSAL     | RECORD REJECTED own         | RECORD REJECTED own         | FENCE REJECTED own
      TEMPORARY_REFUSAL | RECORD RELEASED own         | RECORD REJECTED own         | FENCE RELEASED own
      FAILURE           | RECORD RELEASED own         | RECORD UNKNOWN UNKNOWN      | FENCE RELEASED own
      CONFLICT          | RECORD RELEASED NOT_APPLIED | RECORD UNKNOWN UNKNOWN      | FENCE RELEASED own
      PASSED_ON         | RECORD RELEASED own         | RECORD UNKNOWN UNKNOWN      | FENCE RELEASED own
      CUT_SHORT         | RECORD RELEASED own         | RECORD UNKNOWN UNKNOWN      | FENCE RELEASED own
      NOT_APPLIED       | RECORD RELEASED own         | RECORD RELEASED own         | FENCE RELEASED own
      UNANSWERED        | RECORD RELEASED NOT_APPLIED | RECORD UNKNOWN UNKNOWN      | FENCE RELEASED NOT_APPLIED
      NEVER_STARTED     | RECORD RELEASED NOT_APPLIED | RECORD RELEASED NOT_APPLIED | RECORD RELEASED NOT_APPLIED
      """;

  @ParameterizedTest
  @CsvSource(delimiter = '|', textBlock = ENDINGS)
  void endingInTime(Kind kind, String transactional, String external, String upstream) {
    assertPlan(TRANSACTIONAL, kind, null, transactional);
    assertPlan(EXTERNAL, kind, null, external);
    assertPlan(UPSTREAM_TRANSACTIONAL, kind, null, upstream);
  }

  @Test
  void thatTableHasEveryEnding() {
    assertThat(ENDINGS.lines().map(line -> Kind.valueOf(line.split(" ", -1)[0])))
        .containsExactly(Kind.values());
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
          SUCCESS           | RECORD COMMITTED own        | CONFIRM COMMITTED own
          FINAL_REFUSAL     | RECORD REJECTED own         | FENCE REJECTED own
          TEMPORARY_REFUSAL | RECORD REJECTED own         | FENCE RELEASED own
          FAILURE           | RECORD UNKNOWN UNKNOWN      | FENCE RELEASED NOT_APPLIED
          CONFLICT          | RECORD UNKNOWN UNKNOWN      | FENCE RELEASED NOT_APPLIED
          PASSED_ON         | RECORD UNKNOWN UNKNOWN      | FENCE RELEASED NOT_APPLIED
          CUT_SHORT         | RECORD UNKNOWN UNKNOWN      | FENCE RELEASED NOT_APPLIED
          NOT_APPLIED       | RECORD RELEASED own         | FENCE RELEASED own
          UNANSWERED        | RECORD UNKNOWN UNKNOWN      | FENCE RELEASED NOT_APPLIED
          NEVER_STARTED     | RECORD RELEASED NOT_APPLIED | RECORD RELEASED NOT_APPLIED
          """)
  void endingPastTheTimeout(Kind kind, String external, String upstream) {
    assertPlan(TRANSACTIONAL, kind, "overdue keep", "RECORD RELEASED NOT_APPLIED");
    assertPlan(EXTERNAL, kind, "overdue", external);
    assertPlan(UPSTREAM_TRANSACTIONAL, kind, "overdue", upstream);
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
          TRANSACTIONAL | FINAL_REFUSAL     | keep           | COMMIT REJECTED own
          TRANSACTIONAL | TEMPORARY_REFUSAL | keep           | COMMIT REJECTED own
          TRANSACTIONAL | FINAL_REFUSAL     | keep too-large | COMMIT REJECTED own
          TRANSACTIONAL | FAILURE           | keep           | RECORD RELEASED own
          TRANSACTIONAL | CONFLICT          | keep           | RECORD RELEASED NOT_APPLIED
          TRANSACTIONAL | FINAL_REFUSAL     | keep declared  | RECORD RELEASED own
          TRANSACTIONAL | SUCCESS           | declared       | COMMIT COMMITTED own
          TRANSACTIONAL | SUCCESS           | too-large      | RECORD RELEASED NOT_APPLIED
          EXTERNAL      | TEMPORARY_REFUSAL | keep           | RECORD REJECTED own
          EXTERNAL      | FAILURE           | declared       | RECORD RELEASED own
          EXTERNAL      | FINAL_REFUSAL     | declared       | RECORD RELEASED own
          EXTERNAL      | SUCCESS           | declared       | RECORD COMMITTED own
          EXTERNAL      | SUCCESS           | too-large      | RECORD COMMITTED own
          """)
  void declarationsAndLimits(Mode mode, Kind kind, String words, String plan) {
    assertPlan(mode, kind, words, plan);
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
          FAILURE           | no-attempt unused             | RECORD UNKNOWN UNKNOWN
          FAILURE           | no-attempt read               | RECORD UNKNOWN UNKNOWN
          CONFLICT          | no-attempt unused             | RECORD UNKNOWN UNKNOWN
          TEMPORARY_REFUSAL | no-attempt unused             | RECORD REJECTED own
          NOT_APPLIED       | no-attempt unused             | RECORD RELEASED own
          NOT_APPLIED       | after-callback read overdue   | RECORD RELEASED own
          FAILURE           | no-attempt                    | RECORD RELEASED own
          FAILURE           | after-callback unused         | RECORD RELEASED own
          UNANSWERED        | after-callback unused overdue | RECORD UNKNOWN UNKNOWN
          UNANSWERED        | after-callback overdue        | RECORD RELEASED NOT_APPLIED
          UNANSWERED        | unused overdue                | RECORD RELEASED NOT_APPLIED
          SUCCESS           | no-attempt read               | COMMIT COMMITTED own
          SUCCESS           | no-attempt unused too-large   | RECORD UNKNOWN UNKNOWN
          SUCCESS           | no-attempt unused doomed      | RECORD UNKNOWN UNKNOWN
          SUCCESS           | no-attempt unused overdue     | RECORD COMMITTED own
          SUCCESS           | no-attempt read overdue       | RECORD UNKNOWN UNKNOWN
          SUCCESS           | after-callback unused overdue | RECORD UNKNOWN UNKNOWN
          """)
  void workThatMayHaveWrittenThroughThePool(Kind kind, String words, String plan) {
    assertPlan(TRANSACTIONAL, kind, words, plan);
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
          SUCCESS       | step-applied             | COMMIT COMMITTED own
          SUCCESS       | skipped                  | RECORD RELEASED UNKNOWN
          SUCCESS       | doomed                   | RECORD RELEASED NOT_APPLIED
          FINAL_REFUSAL | step-refused             | RECORD REJECTED own
          FINAL_REFUSAL | step-applied             | RECORD RELEASED UNKNOWN
          FINAL_REFUSAL | step-applied keep        | RECORD RELEASED UNKNOWN
          FINAL_REFUSAL | step-applied undone      | RECORD REJECTED own
          FINAL_REFUSAL | step-applied undone keep | COMMIT REJECTED own
          FINAL_REFUSAL | skipped undone           | RECORD RELEASED UNKNOWN
          FAILURE       | skipped                  | RECORD RELEASED own
          """)
  void stepsCanVetoAnOutcome(Kind kind, String words, String plan) {
    assertPlan(TRANSACTIONAL, kind, words, plan);
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
          SUCCESS       |                 | AS_ASKED          | COMMIT COMMITTED own
          SUCCESS       |                 | FAILED            | RECORD RELEASED NOT_APPLIED
          SUCCESS       |                 | IN_DOUBT          | FENCE RELEASED NOT_APPLIED
          SUCCESS       |                 | ENDED_BY_HANDLER  | BROKEN_PROMISE UNKNOWN UNKNOWN
          SUCCESS       | no-attempt read | FAILED            | RECORD UNKNOWN UNKNOWN
          SUCCESS       | no-attempt read | IN_DOUBT          | FENCE UNKNOWN UNKNOWN
          FINAL_REFUSAL |                 | AS_ASKED          | RECORD REJECTED own
          FINAL_REFUSAL |                 | FAILED            | RECORD RELEASED NOT_APPLIED
          FINAL_REFUSAL | keep            | IN_DOUBT          | FENCE RELEASED NOT_APPLIED
          FAILURE       |                 | ENDED_BY_HANDLER  | BROKEN_PROMISE UNKNOWN UNKNOWN
          """)
  void howTheTransactionEndedHasTheLastWord(
      Kind kind, String words, TransactionEnd.Kind end, String plan) {
    Facts facts = facts(TRANSACTIONAL, kind, words);

    Plan after =
        Plans.afterTransaction(facts, Plans.forEnding(facts), new TransactionEnd(end, "x"));

    assertThat(words(after)).isEqualTo(tidy(plan));
  }

  @Test
  void upstreamThatHasNotCompletedIsUnknownAndMayStillAct() {
    Plan plan = Plans.afterNoCompletion();

    assertThat(words(plan)).isEqualTo(tidy("BROKEN_PROMISE UNKNOWN UNKNOWN"));
    assertThat(plan.ownerEnded()).isFalse();
  }

  @Test
  void onlyAHandlerThatIsKnownToBeOverLetsAFindingSayNotApplied() {
    Set<Kind> mayStillAct = EnumSet.allOf(Kind.class);
    mayStillAct.removeIf(kind -> Plans.forEnding(facts(EXTERNAL, kind, null)).ownerEnded());

    assertThat(mayStillAct).containsExactly(Kind.CUT_SHORT, Kind.UNANSWERED);
    assertThat(Plans.forEnding(facts(EXTERNAL, Kind.FAILURE, "overdue")).ownerEnded()).isFalse();
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
          RELEASED           | true  |
          REJECTED           | false |
          COMMITTED          | true  |
          COMMITTED          | false | COMPLETION_UNKNOWN
          IN_PROGRESS        | true  | NOT_APPLIED
          COMPLETION_UNKNOWN | true  | NOT_APPLIED
          """)
  void stepOfAnEarlierAttemptCanVetoTheStart(State step, boolean canRunSteps, String reason) {
    Answer.Declined veto = new StepFacts(Set.of(step), false, null).vetoStart(canRunSteps);

    assertThat(veto == null ? null : words(veto)).isEqualTo(reason);
  }

  private static void assertPlan(Mode mode, Kind kind, String words, String plan) {
    assertThat(words(Plans.forEnding(facts(mode, kind, words))))
        .as("%s", mode)
        .isEqualTo(tidy(plan));
  }
}
