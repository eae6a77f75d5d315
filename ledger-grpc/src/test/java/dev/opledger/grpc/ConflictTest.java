package dev.opledger.grpc;

import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.Effect;
import dev.opledger.fixtures.Exchange;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Unchecked;
import dev.opledger.fixtures.Waiting;
import io.grpc.Status;
import java.sql.Connection;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.CountDownLatch;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** A handler loses to another transaction, and lets the driver's exception escape. */
class ConflictTest {
  @AutoClose private static final TestDatabase database = TestDatabase.create();

  private final String key = UUID.randomUUID().toString();
  private final List<String> sqlStates = new CopyOnWriteArrayList<>();
  @AutoClose private final StubBank bank = new StubBank(database);

  @BeforeAll
  static void openAccounts() {
    database.execute(
        """
        CREATE TABLE account (name text PRIMARY KEY, balance int);
        INSERT INTO account VALUES ('alice', 0), ('bob', 0)
        """);
  }

  @Test
  @Tag(Slow.TAG)
  void deadlockIsNotApplied() throws SQLException {
    CountDownLatch holdsAlice = new CountDownLatch(1);
    Exchange<?> answer;
    try (Connection connection = database.connect();
        Statement rival = connection.createStatement()) {
      // The session that looks for the deadlock is the one that fails, so the rival must not look.
      rival.execute("SET deadlock_timeout = '10min'");
      connection.setAutoCommit(false);
      rival.execute(credit("bob"));
      var call =
          send(
              Effect.TRANSACTIONAL,
              () -> {
                bank.execute(credit("alice"));
                holdsAlice.countDown();
                Waiting.until(() -> database.sessions("wait_event_type = 'Lock'") == 1);
                bank.execute(credit("bob"));
              });
      Waiting.until(() -> holdsAlice.getCount() == 0);
      rival.execute(credit("alice"));
      answer = call.join();
    }

    assertThat(sqlStates).containsExactly("40P01");
    assertNotAppliedAndRetryWins(answer);
  }

  @Test
  void serializationFailureIsNotApplied() {
    Exchange<?> answer =
        send(
                Effect.TRANSACTIONAL,
                () -> {
                  bank.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ");
                  bank.write(key);
                  database.execute(credit("alice"));
                  bank.execute(credit("alice"));
                })
            .join();

    assertThat(sqlStates).containsExactly("40001");
    assertNotAppliedAndRetryWins(answer);
  }

  @Test
  void errorThatARetryWouldMeetAgainIsStillInternal() {
    Unchecked.Action duplicate = () -> bank.execute("INSERT INTO account VALUES ('bob', 0)");

    assertThat(send(Effect.TRANSACTIONAL, duplicate).join().verdict()).isEqualTo("INTERNAL");
    assertThat(sqlStates).containsExactly("23505");
  }

  @Test
  void externalHandlersConflictIsUnknownSinceItMayHaveActedBefore() {
    Unchecked.Action conflict = () -> bank.execute("DO 'BEGIN RAISE serialization_failure; END'");

    assertThat(send(Effect.EXTERNAL, conflict).join().verdict()).isEqualTo("COMPLETION_UNKNOWN");
    assertThat(sqlStates).containsExactly("40001");
  }

  private CompletableFuture<? extends Exchange<?>> send(Effect effect, Unchecked.Action work) {
    bank.handler =
        responder -> {
          try {
            work.run();
          } catch (SQLException e) {
            sqlStates.add(e.getSQLState());
            throw e;
          }
          responder.succeed();
        };
    return bank.call(effect, key, null);
  }

  private void assertNotAppliedAndRetryWins(Exchange<?> answer) {
    assertThat(answer.verdict()).isEqualTo("NOT_APPLIED");
    assertThat(answer.status().getCode()).isEqualTo(Status.Code.UNAVAILABLE);
    assertThat(send(Effect.TRANSACTIONAL, () -> bank.write(key)).join().verdict()).isEqualTo("OK");
    assertThat(bank.entries(key)).isOne();
  }

  private static String credit(String name) {
    return "UPDATE account SET balance = balance + 1 WHERE name = '" + name + "'";
  }
}
