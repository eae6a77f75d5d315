package dev.opledger.it.faults;

import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.Effect;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestCluster;
import dev.opledger.it.faults.Teller.Ends;
import dev.opledger.it.faults.Teller.Pause;
import dev.opledger.it.faults.Teller.Told;
import java.util.UUID;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/**
 * What has been told or acted on survives a crash of the database, even where sessions prefer not
 * to flush. The WAL writer is slowed, so that it does not cover for a missing flush.
 */
@Tag(Slow.TAG)
class DatabaseCrashTest {
  private static TestCluster cluster;
  private static Stage stage;
  private static Teller teller;

  private final String key = UUID.randomUUID().toString();

  @BeforeAll
  static void start() {
    cluster = TestCluster.create();
    stage = new Stage(cluster.createDatabase());
    teller = stage.direct();
    cluster.set("synchronous_commit", "off");
    cluster.set("autovacuum", "off");
    cluster.set("bgwriter_lru_maxpages", "0");
    cluster.set("wal_writer_delay", "10s");
  }

  @AfterAll
  static void stop() {
    if (cluster != null) {
      stage.close();
      cluster.close();
    }
  }

  @ParameterizedTest
  @CsvSource({"TRANSACTIONAL, APPLIED", "EXTERNAL, REFUSED"})
  void outcomeThatWasToldSurvives(Effect effect, Ends ends) {
    teller.ends = ends;
    Told told = teller.retry(effect, key);

    crash();

    assertThat(teller.bank.states(key)).singleElement().isIn("COMMITTED", "REJECTED");
    assertThat(teller.retry(effect, key)).isEqualTo(told.asReplay());
  }

  @Test
  void claimOfARunningExternalHandlerSurvivesAndNoUnknownIsLeft() {
    teller.ends = Ends.APPLIED;
    Pause pause = teller.pause(key);
    var pending = teller.send(Effect.EXTERNAL, key);
    pause.awaitReached();

    crash();

    assertThat(teller.bank.states(key)).containsExactly("IN_PROGRESS");
    pause.resume();
    assertThat(teller.payouts(key)).containsExactly(pending.join().receipt());
    assertThat(teller.retry(Effect.EXTERNAL, key)).isEqualTo(pending.join().asReplay());
  }

  private static void crash() {
    cluster.stopImmediately();
    cluster.start();
  }
}
