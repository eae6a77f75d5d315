package dev.opledger.internal.decision;

import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.internal.decision.Ending.Kind;
import dev.opledger.internal.model.Outcome;
import java.sql.SQLException;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class EndingTest {
  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
          # By status       | declared | passed on | listed | counts as
          FINAL_REFUSAL     | false    | false     | false  | FINAL_REFUSAL
          FINAL_REFUSAL     | false    | false     | true   | NOT_APPLIED
          FINAL_REFUSAL     | false    | true      | false  | PASSED_ON
          TEMPORARY_REFUSAL | false    | true      | true   | PASSED_ON
          CUT_SHORT         | false    | true      | false  | CUT_SHORT
          FAILURE           | true     | true      | false  | NOT_APPLIED
          """)
  void signsComeBeforeTheStatus(
      Kind byStatus, boolean declared, boolean passedOn, boolean listed, Kind kind) {
    Ending.Signs signs = new Ending.Signs(declared, passedOn, listed);

    Ending ending = Ending.error(byStatus, "X", Outcome.refusal("no"), signs);

    assertThat(ending.kind()).isEqualTo(kind);
    assertThat(ending.outcome() != null).isEqualTo(kind == Kind.FINAL_REFUSAL);
  }

  @ParameterizedTest
  @CsvSource({
    "40001, CONFLICT",
    "40P01, CONFLICT",
    "40003, FAILURE",
    "23505, FAILURE",
    ", FAILURE"
  })
  void onlyALostRaceIsAConflict(String state, Kind kind) {
    Exception thrown = new IllegalStateException(new SQLException("card 4111", state));

    assertThat(Ending.exception(thrown).kind()).isEqualTo(kind);
    assertThat(Ending.exception(thrown).cause()).doesNotContain("4111");
  }

  @Test
  void conflictThatTheApplicationCallsARefusalIsOne() {
    Ending refusal = Case.ending(Kind.FINAL_REFUSAL);

    assertThat(refusal.causedBy(new SQLException("", "40001"))).isEqualTo(refusal);
  }
}
