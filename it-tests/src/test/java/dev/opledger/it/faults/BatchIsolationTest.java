package dev.opledger.it.faults;

import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.Effect;
import dev.opledger.fixtures.Relay.Cut;
import dev.opledger.fixtures.Relay.Fault;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.Trip.Kind;
import dev.opledger.fixtures.Unchecked;
import dev.opledger.fixtures.Waiting;
import dev.opledger.it.faults.Teller.Ends;
import dev.opledger.it.faults.Teller.Told;
import java.sql.Connection;
import java.sql.SQLException;
import java.sql.Statement;
import java.time.Duration;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.function.IntFunction;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;

/** Concurrent calls share statements, but not each other's troubles. */
@Tag(Slow.TAG)
class BatchIsolationTest {
  private static final int MATES = 24;
  private static final String TROUBLED = "troubled";

  @AutoClose private final Stage stage = new Stage();
  private final Teller teller = stage.behindRelay();

  @Test
  void concurrentClaimsShareAStatementWhichIsFlushedIfAnyIsExternal() {
    stage.database.assumeOneServer();
    stage.database.execute(
        """
        CREATE TABLE claim AS SELECT '' AS effect, '' AS flush, now() AS began WITH NO DATA;
        CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
          INSERT INTO claim VALUES (NEW.effect, current_setting('synchronous_commit'), now());
          RETURN NULL;
        END $$;
        CREATE TRIGGER note AFTER INSERT ON opledger.operation FOR EACH ROW EXECUTE FUNCTION note()
        """);

    var calls = gather(Kind.CLAIM, i -> i % 2 == 0 ? Effect.EXTERNAL : Effect.TRANSACTIONAL);

    assertAllApplied(calls);
    assertThat(stage.query("SELECT began FROM claim")).hasSize(calls.size());
    assertThat(stage.query("SELECT DISTINCT began FROM claim")).hasSizeLessThan(MATES / 4);
    assertThat(stage.query("SELECT DISTINCT flush FROM claim WHERE effect = 'EXTERNAL'"))
        .containsExactly("on");
  }

  @ParameterizedTest
  @EnumSource(names = {"CLAIM", "TRANSITION"})
  void lockedRowHoldsUpOnlyItsOwnCall(Kind batch) throws SQLException {
    try (Connection locker = stage.database.connect();
        Statement statement = locker.createStatement()) {
      locker.setAutoCommit(false);
      Unchecked.Action lock =
          () ->
              statement.execute(
                  "UPDATE opledger.operation SET trace_id = NULL WHERE key_hash = sha256('troubled')");
      if (batch == Kind.CLAIM) {
        teller.ends = Ends.WITHOUT_EFFECT;
        teller.call(Effect.EXTERNAL, TROUBLED);
        teller.ends = Ends.APPLIED;
        Unchecked.run(lock);
      }

      var calls = gather(batch, i -> Effect.EXTERNAL, lock);

      assertOnlyTroubledWaits(calls, locker::rollback);
    }
  }

  @ParameterizedTest
  @CsvSource({"CLAIM, INSERT", "TRANSITION, UPDATE"})
  void itemThatTheDatabaseRefusesSpoilsOneBatchAndFailsNoOtherCall(Kind batch, String event) {
    stage.database.assumeOneServer();
    stage.database.execute(
        """
        CREATE SEQUENCE spoiled_batches;
        CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
          IF EXISTS (SELECT FROM batch WHERE key_hash = sha256('troubled')) THEN
            PERFORM nextval('spoiled_batches') WHERE (SELECT count(*) FROM batch) > 1;
            RAISE 'bad item';
          END IF;
          RETURN NULL;
        END $$;
        CREATE TRIGGER refuse AFTER %s ON opledger.operation REFERENCING NEW TABLE AS batch
          FOR EACH STATEMENT EXECUTE FUNCTION refuse()
        """
            .formatted(event));

    var calls = gather(batch, i -> Effect.EXTERNAL);

    assertOnlyTroubledWaits(
        calls, () -> stage.database.execute("DROP TRIGGER refuse ON opledger.operation"));
    // The others' own retries would get them through in the end, even if it kept joining them.
    assertThat(stage.query("SELECT last_value FROM spoiled_batches")).containsExactly("1");
  }

  private Map<String, CompletableFuture<Told>> gather(Kind batch, IntFunction<Effect> effects) {
    return gather(batch, effects, () -> {});
  }

  /** Holds one statement back until the other calls have gathered behind it, and lets it go. */
  private Map<String, CompletableFuture<Told>> gather(
      Kind batch, IntFunction<Effect> effects, Unchecked.Action whenGathered) {
    Map<String, CompletableFuture<Told>> calls = new LinkedHashMap<>();
    Cut ahead = stage.relay.cutNext(batch, Fault.REQUEST_HELD);
    teller.bank.starts.set(0);
    calls.put("ahead", teller.send(Effect.EXTERNAL, "ahead"));
    ahead.await();
    for (int i = 0; i <= MATES; i++) {
      String key = i == MATES / 2 ? TROUBLED : "mate-" + i;
      calls.put(key, teller.send(effects.apply(i), key));
    }
    Waiting.until(
        () ->
            (batch == Kind.CLAIM ? teller.callsInFlight() : teller.bank.starts.get())
                == calls.size());
    Unchecked.run(whenGathered);
    ahead.release();
    return calls;
  }

  private void assertOnlyTroubledWaits(
      Map<String, CompletableFuture<Told>> calls, Unchecked.Action endTrouble) {
    var troubled = calls.remove(TROUBLED);
    assertAllApplied(calls);
    assertAllApplied(Map.of("later", teller.send(Effect.EXTERNAL, "later")));
    assertThat(troubled).isNotDone();
    Unchecked.run(endTrouble);
    assertAllApplied(Map.of(TROUBLED, troubled));
  }

  private void assertAllApplied(Map<String, CompletableFuture<Told>> calls) {
    calls.forEach(
        (key, call) -> {
          assertThat(call).as(key).succeedsWithin(Duration.ofSeconds(30));
          assertThat(stage.effects(key, teller)).as(key).containsExactly(call.join().receipt());
          assertThat(stage.state(key)).as(key).isEqualTo("COMMITTED");
        });
  }
}
