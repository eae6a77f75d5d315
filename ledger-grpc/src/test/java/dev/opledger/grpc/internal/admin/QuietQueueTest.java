package dev.opledger.grpc.internal.admin;

import static dev.opledger.grpc.internal.admin.Rig.assertNotApplied;
import static org.assertj.core.api.Assertions.assertThat;

import com.zaxxer.hikari.HikariDataSource;
import dev.opledger.Command;
import dev.opledger.Effect;
import dev.opledger.Result;
import dev.opledger.fixtures.Slow;
import dev.opledger.jdbc.PostgresLedger;
import java.sql.Connection;
import java.sql.SQLException;
import java.time.Duration;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** The application's pool running dry is no reason to call an operator. */
@Tag(Slow.TAG)
class QuietQueueTest {
  @AutoClose private final Rig rig = new Rig();

  @Test
  void exhaustedPoolAddsNothingToTheQueue() throws SQLException {
    HikariDataSource pool =
        rig.database.pool(
            config -> {
              config.setMaximumPoolSize(1);
              config.setConnectionTimeout(250);
            });
    PostgresLedger ledger = rig.ledger(builder -> builder.transactions(pool));

    try (Connection unused = pool.getConnection()) {
      assertNotApplied(
          ledger.runOnce(
              transactional("borrows"),
              attempt -> {
                ledger.transactionalDataSource().getConnection().close();
                return new byte[0];
              }));
      assertNotApplied(ledger.runOnce(transactional("only commits"), attempt -> new byte[0]));
      assertThat(Rig.succeed(ledger, "external", "p")).isInstanceOf(Result.Applied.class);
    }

    assertThat(rig.database.queryStrings("SELECT state FROM opledger.operation"))
        .containsExactlyInAnyOrder("RELEASED", "RELEASED", "COMMITTED");
  }

  @Test
  void commitThatGetsItsConnectionAfterTheTimeoutIsNotSent() throws Exception {
    HikariDataSource pool = rig.database.pool(1);
    PostgresLedger ledger =
        rig.ledger(
            builder ->
                builder
                    .transactions(pool)
                    .timeout(Duration.ofSeconds(2))
                    .lease(Duration.ofHours(1)));
    Connection held = pool.getConnection();
    var first =
        rig.threads.submit(() -> ledger.runOnce(transactional("k"), attempt -> new byte[0]));
    String overdue = "SELECT count(*) FROM opledger.operation WHERE deadline + '1 s' < now()";
    Rig.eventually().until(() -> rig.database.queryLong(overdue) == 1);

    held.close();

    assertNotApplied(first.get());
    // The caller was answered at the timeout, so nothing has waited for the release.
    Rig.eventually()
        .untilAsserted(
            () ->
                assertThat(rig.database.queryStrings("SELECT state FROM opledger.operation"))
                    .containsExactly("RELEASED"));
  }

  private static Command transactional(String key) {
    return Command.of(Effect.TRANSACTIONAL, "alice", "a.B/C", key, new byte[0]);
  }
}
