package dev.opledger.it.citus;

import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.Command;
import dev.opledger.Effect;
import dev.opledger.Result;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestCitus;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.internal.model.Identity;
import dev.opledger.jdbc.PostgresLedger;
import java.sql.Connection;
import java.sql.SQLException;
import java.sql.Statement;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledIfSystemProperty;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Citus would commit a worker's write first, and the outcome on the coordinator afterwards. */
@EnabledIfSystemProperty(named = TestCitus.PROPERTY, matches = ".+")
@Tag(Slow.TAG)
class UndistributedLedgerTest {
  @AutoClose private static final TestCitus citus = TestCitus.create(1);

  private final TestDatabase database = citus.createDatabase();

  @AutoClose
  private final PostgresLedger ledger =
      PostgresLedger.builder(database.url()).transactions(database.pool(2)).start();

  @BeforeEach
  void distributeATableAfterTheStart() {
    database.execute("CREATE TABLE here (id int); CREATE TABLE there (id int)");
    database.distribute("there", "id");
  }

  @Test
  void transactionalAttemptThatWritesToACitusTableIsRefused() {
    assertThat(run("INSERT INTO there VALUES (1)")).isInstanceOf(Result.Retry.class);
    assertThat(database.queryLong("SELECT count(*) FROM there")).isZero();
    assertThat(database.queryString("SELECT cause FROM opledger.operation"))
        .contains("opledger schema --citus");

    assertThat(run("INSERT INTO here SELECT count(*) FROM there"))
        .isInstanceOf(Result.Applied.class);
  }

  @ParameterizedTest
  @CsvSource({"TRANSACTIONAL, OL003", "EXTERNAL, none"})
  void soIsAnUpstreamsCompletionUnlessItsAttemptIsExternal(Effect effect, String error) {
    Identity identity = Identity.of("k", "ann", "a.B/C");
    database.execute(
        """
        INSERT INTO opledger.operation (state, effect, claim_time, deadline, lease_millis, retention_millis,
          owner_instance, owner_call, owner_sending, key_hash, caller, method, request_digest)
        VALUES ('IN_PROGRESS', ?::opledger.effect, now(), 'tomorrow', 1, 3600000, 7, 8, 9, ?, ?, ?, sha256(''))
        """,
        effect.name(),
        identity.keyHash().bytes(),
        identity.caller().bytes(),
        identity.method());
    String header = "1:%s:%s:7:8:9:1024:a.B/C".formatted(identity.keyHash(), identity.caller());

    String state = "none";
    try (Connection connection = database.connect();
        Statement statement = connection.createStatement()) {
      statement.execute(
          "BEGIN; INSERT INTO there VALUES (1); SELECT opledger.complete('"
              + header
              + "', ''); COMMIT");
    } catch (SQLException e) {
      state = e.getSQLState();
    }

    assertThat(state).isEqualTo(error);
  }

  private Result run(String sql) {
    return ledger.runOnce(
        Command.of(Effect.TRANSACTIONAL, "ann", "a.B/C", "k", new byte[0]),
        attempt -> {
          try (Connection connection = ledger.transactionalDataSource().getConnection();
              Statement statement = connection.createStatement()) {
            statement.execute(sql);
          }
          return new byte[0];
        });
  }
}
