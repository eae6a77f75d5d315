package dev.opledger.it.faults;

import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.Effect;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.Trip.Kind;
import dev.opledger.it.faults.Teller.Ends;
import dev.opledger.it.faults.Teller.Told;
import java.time.Duration;
import java.util.UUID;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** What a caller is told when the handler has ended and the database does not take its outcome. */
@Tag(Slow.TAG)
class UnstoredOutcomeTest {
  @AutoClose private static final Stage stage = new Stage();
  private static final Teller teller =
      stage.behindRelay(ledger -> ledger.databaseTimeout(Duration.ofSeconds(2)));

  @ParameterizedTest
  @CsvSource({
    "EXTERNAL, APPLIED, OK",
    "EXTERNAL, REFUSED, COMPLETION_UNKNOWN",
    "TRANSACTIONAL, REFUSED, COMPLETION_UNKNOWN"
  })
  void onlyAnExternalSuccessIsToldBeforeItIsStored(Effect effect, Ends ends, String verdict) {
    String key = UUID.randomUUID().toString();
    teller.ends = ends;
    Runnable endOutage = stage.loseEvery(Kind.TRANSITION);

    Told told = teller.call(effect, key);
    String stateMeanwhile = stage.state(key);
    endOutage.run();

    assertThat(told.verdict()).isEqualTo(verdict);
    assertThat(stateMeanwhile).isEqualTo("IN_PROGRESS");
    teller.awaitIdle();
    assertThat(teller.retry(effect, key)).isEqualTo(new Told(ends.verdict(), told.receipt(), true));
  }
}
