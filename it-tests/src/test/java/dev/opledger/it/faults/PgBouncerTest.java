package dev.opledger.it.faults;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.opledger.Command;
import dev.opledger.Effect;
import dev.opledger.Result;
import dev.opledger.fixtures.Relay.Cut;
import dev.opledger.fixtures.Relay.Fault;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestCluster;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.TestPgBouncer;
import dev.opledger.fixtures.Trip.Kind;
import dev.opledger.it.faults.Teller.Told;
import dev.opledger.jdbc.PostgresLedger;
import java.io.IOException;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledIfSystemProperty;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Both pools behind PgBouncer in transaction mode, which changes server between transactions. */
@EnabledIfSystemProperty(named = TestPgBouncer.PROPERTY, matches = ".+")
@Tag(Slow.TAG)
class PgBouncerTest {
  private static final int SERVER_CONNECTIONS = 4;

  /** Those that are left out are set by the driver or the pooler. */
  private static final String SETTINGS =
      """
      SELECT name FROM pg_settings WHERE source = 'session' AND setting <> reset_val AND name !~*
        'application_name|datestyle|timezone|encoding|standard_conforming|extra_float'
      """;

  @AutoClose private final Stage stage = new Stage();
  private TestDatabase pooled;

  @BeforeEach
  void startPooler() throws IOException {
    pooled = stage.closeAtEnd(new TestPgBouncer(stage.database, SERVER_CONNECTIONS)).database();
  }

  @Test
  void racingCallsApplyOnceAndLeaveNoSettingOnAnyServerConnection() throws SQLException {
    String url = unprepared(pooled);
    List<Teller> tellers = List.of(stage.at(url, ledger -> {}), stage.at(url, ledger -> {}));

    for (int round = 0; round < 12; round++) {
      String key = "key-" + round;
      Effect effect = round % 2 == 0 ? Effect.EXTERNAL : Effect.TRANSACTIONAL;
      var calls =
          IntStream.range(0, 8).mapToObj(i -> tellers.get(i % 2).send(effect, key)).toList();
      List<Told> answers = calls.stream().map(CompletableFuture::join).toList();

      List<String> effects = stage.effects(key, tellers.get(0), tellers.get(1));
      assertThat(effects).hasSize(1);
      assertThat(answers).extracting(Told::receipt).containsOnly(effects.get(0));
    }

    // An open transaction pins its server connection, so together these see every one.
    for (int i = 0; i < SERVER_CONNECTIONS; i++) {
      Connection pinned = stage.closeAtEnd(DriverManager.getConnection(url));
      pinned.setAutoCommit(false);
      try (Statement statement = pinned.createStatement();
          ResultSet leftOver = statement.executeQuery(SETTINGS)) {
        assertThat(leftOver.next() ? leftOver.getString(1) : null).isNull();
      }
    }
  }

  /** The relay stands between the instance and the pooler, whose server connection lives on. */
  @ParameterizedTest
  @CsvSource({"REQUEST_LOST, NOT_APPLIED", "REPLY_LOST, OK", "REQUEST_LATE, NOT_APPLIED"})
  void ambiguousCommitIsSettledByEvidence(Fault fault, String verdict) {
    stage.relay.retarget(pooled.port());
    Teller teller = stage.at(unprepared(stage.database.atPort(stage.relay.port())), ledger -> {});
    Cut commit = stage.relay.cutNext(Kind.HANDLER_COMMIT, fault);

    Told told = teller.call(Effect.TRANSACTIONAL, "k");
    commit.deliver();

    assertThat(told.verdict()).isEqualTo(verdict);
    assertThat(stage.effects("k")).isEqualTo(Stream.ofNullable(told.receipt()).toList());
    Told retry = teller.retry(Effect.TRANSACTIONAL, "k");
    assertThat(stage.effects("k")).containsExactly(retry.receipt());
  }

  /** The pooler keeps what the server told it at its first login, when that was a standby. */
  @Test
  void promotionIsFollowedThoughThePoolerStillTellsOfAStandby() throws IOException {
    try (TestCluster primary = TestCluster.create();
        TestCluster standby = primary.standby();
        TestPgBouncer pooler = new TestPgBouncer(standby.admin(), SERVER_CONNECTIONS)) {
      PostgresLedger.Builder ledger = PostgresLedger.builder(unprepared(pooler.database()));
      assertThatThrownBy(ledger::start).hasMessageContaining("primary");

      standby.promote();

      try (PostgresLedger started = ledger.start()) {
        Command command = Command.of(Effect.EXTERNAL, "ann", "a.B/C", "k", null);
        assertThat(started.runOnce(command, attempt -> new byte[0]))
            .isInstanceOf(Result.Applied.class);
      }
    }
  }

  /** PgBouncer before 1.21 cannot carry named prepared statements. */
  private static String unprepared(TestDatabase database) {
    return database.url() + "&prepareThreshold=0";
  }
}
