package dev.opledger.it.citus;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.opledger.Command;
import dev.opledger.Effect;
import dev.opledger.LedgerException;
import dev.opledger.Result;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestCitus;
import dev.opledger.fixtures.TestCluster;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.grpc.TestBank;
import dev.opledger.jdbc.PostgresLedger;
import java.io.IOException;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** What one server does for the ledger, each worker does too. */
@Tag(Slow.TAG)
class WorkerRulesTest {
  @AutoClose private final Site site = new Site();

  @Test
  void workerSamplesNothingThatARedactionErases() {
    site.bank().transfer(site.keysOn(0, 1).get(0)).join();
    TestDatabase worker = site.database.atPort(site.worker(0).port());

    site.database.execute("ANALYZE opledger.operation");

    assertThat(
            worker.queryStrings(
                """
            SELECT attname FROM pg_statistic JOIN pg_attribute ON (attrelid, attnum) = (starelid, staattnum)
            WHERE attrelid::regclass::text ~ 'operation_[0-9]+$'
            """))
        .contains("state")
        .doesNotContain("outcome", "outcome_reference", "cause", "labels");
  }

  @Test
  void workerItselfRefusesToChangeASettledRow() {
    site.bank().transfer(site.keysOn(0, 1).get(0)).join();
    TestDatabase worker = site.database.atPort(site.worker(0).port());
    String reset =
        " SET state = 'IN_PROGRESS', outcome = NULL, complete_time = NULL, expire_time = NULL;";
    String onShards =
        "SET citus.enable_manual_changes_to_shards = on; UPDATE "
            + String.join(reset + "UPDATE ", site.shardsOn(0));

    for (String update : List.of("UPDATE opledger.operation", onShards)) {
      assertThatThrownBy(() -> worker.execute(update + reset))
          .hasMessageContaining("a COMMITTED operation cannot be changed");
    }
  }

  @Test
  void externalClaimsAndAllOutcomesAreFlushedOnAWorkerThatWouldNot() {
    TestCluster worker = site.worker(0);
    worker.set("synchronous_commit", "off");
    worker.set("wal_writer_delay", "10s");
    worker.set("wal_writer_flush_after", "1GB");
    worker.set("bgwriter_lru_maxpages", "0");
    TestBank bank = site.bank();
    List<String> keys = site.keysOn(0, 2);
    List<String> afterCrash = new CopyOnWriteArrayList<>();
    bank.onPayout =
        (request, call) -> {
          crash(worker);
          afterCrash.addAll(bank.states(keys.get(0)));
          TestBank.answer(call, TestBank.payoutReceipt());
        };

    assertThat(bank.payout(keys.get(0)).join().verdict()).isEqualTo("OK");
    assertThat(afterCrash).containsExactly("IN_PROGRESS");
    crash(worker);
    assertThat(bank.states(keys.get(0))).containsExactly("COMMITTED");

    assertThat(bank.transfer(keys.get(1)).join().verdict()).isEqualTo("OK");
    crash(worker);
    assertThat(bank.states(keys.get(1))).containsExactly("COMMITTED");
    assertThat(bank.debits()).hasSize(1);
  }

  private static void crash(TestCluster server) {
    server.stopImmediately();
    server.start();
  }

  /** The handler's session on the coordinator is stopped, and closes nothing. */
  @Test
  void handlersLocksOnAWorkerEndThoughItsCoordinatorHasVanished() throws Exception {
    TestBank bank = site.bank(site.database.url(), ledger -> ledger.timeout(Duration.ofSeconds(3)));
    site.database.execute("INSERT INTO debit VALUES (0, 'held')");
    CompletableFuture<String> session = new CompletableFuture<>();
    bank.onTransfer =
        (request, call) -> {
          bank.execute("UPDATE debit SET memo = 'changed' WHERE id = 0");
          try (Statement statement = bank.connection().createStatement();
              ResultSet row = statement.executeQuery("SELECT pg_backend_pid()")) {
            row.next();
            signal("STOP", row.getString(1));
            session.complete(row.getString(1));
          }
        };
    var unused = bank.transfer("k");

    try {
      session.join();
      site.database.execute(
          "SET statement_timeout = '1min'; SELECT FROM debit WHERE id = 0 FOR UPDATE");
    } finally {
      signal("CONT", session.join());
    }
    assertThat(site.database.queryStrings("SELECT memo FROM debit")).containsExactly("held");
  }

  private static void signal(String name, String pid) throws Exception {
    assertThat(new ProcessBuilder("sh", "-c", "kill -s " + name + " " + pid).start().waitFor())
        .isZero();
  }

  @Test
  void replayWaitsForTheCoordinatorsStandby() {
    TestBank bank = site.bank();
    bank.transfer("k").join();
    site.holdDecisions();

    var replay = bank.transfer("k");
    site.awaitDecision();
    assertThat(replay).isNotDone();

    site.passDecisions();
    assertThat(replay.join().replayed()).isTrue();
  }

  @Test
  void startRefusesWhatWouldBreakAPromiseAndSaysWhy() {
    site.worker(1).set("synchronous_standby_names", "standby1");
    assertRefused(
        site.database,
        "synchronous_standby_names is set on the worker 127.0.0.1:" + site.worker(1).port());
    site.worker(1).set("synchronous_standby_names", "");

    assertRefused(site.database.atPort(site.worker(0).port()), "must connect to the coordinator");

    for (String off : List.of("-1", "0")) {
      site.citus.coordinator().set("citus.recover_2pc_interval", off);
      assertRefused(site.database, "citus.recover_2pc_interval is off");
    }
    site.citus.coordinator().set("citus.recover_2pc_interval", "1h");

    site.database.execute(PostgresLedger.ddl("by_hand"));
    site.database.execute(
        "SET citus.enable_unsafe_triggers = on; SELECT create_distributed_table('by_hand.operation', 'key_hash')");
    assertThatThrownBy(() -> PostgresLedger.builder(site.database.url()).schema("by_hand").start())
        .hasMessageContaining("were not distributed by `opledger schema --citus`");

    site.worker(1).stop();
    PostgresLedger.builder(site.database.url()).start().close();
  }

  /**
   * The grants are the manual's for one server. Each role also needs its password for the workers.
   */
  @Test
  void ownerApplicationAndUpstreamNeedNoFurtherRights() throws SQLException {
    for (String role : List.of("owner", "app", "shop")) {
      site.database.execute("CREATE ROLE %1$s LOGIN PASSWORD '%1$s'".formatted(role));
      site.database.execute(
          "INSERT INTO pg_dist_authinfo VALUES (0, ?, ?)", role, "password=" + role);
    }
    site.database.execute("GRANT CREATE ON DATABASE " + site.database.name() + " TO owner");
    site.database.execute(
        "CREATE TABLE public.sale (id integer); GRANT INSERT ON sale TO app, shop");
    site.database.distribute("sale", "id");
    TestDatabase owner = site.database.as("owner");
    // A ledger that holds operations is moved in another way than an empty one.
    Command earlier = Command.of(Effect.EXTERNAL, "alice", "a.B/E", "k", new byte[0]);
    try (PostgresLedger plain =
        PostgresLedger.builder(owner.url()).schema("own").lease(Duration.ofSeconds(1)).start()) {
      assertThat(plain.runOnce(earlier, attempt -> new byte[0])).isInstanceOf(Result.Applied.class);
    }
    TestCitus.psql(owner, PostgresLedger.citusDdl("own"));
    assertThat(owner.queryLong("SELECT count(*) FROM own.operation")).isOne();
    TestCitus.psql(
        owner,
        """
        GRANT USAGE ON SCHEMA own TO app, shop;
        GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA own TO app;
        GRANT EXECUTE ON FUNCTION own.complete(text, bytea) TO shop;
        """);

    try (TestDatabase app = site.database.as("app");
        PostgresLedger ledger =
            PostgresLedger.builder(app.url())
                .schema("own")
                .migrate(false)
                .transactions(app.pool(2))
                .start()) {
      Command sale = Command.of(Effect.TRANSACTIONAL, "alice", "a.B/C", "k", new byte[0]);
      Result sold =
          ledger.runOnce(
              sale,
              attempt -> {
                ledger
                    .dataSource()
                    .getConnection()
                    .createStatement()
                    .execute("INSERT INTO public.sale VALUES (1)");
                return new byte[0];
              });
      assertThat(sold).isInstanceOf(Result.Applied.class);

      Result completed =
          ledger.runOnce(
              Command.of(Effect.EXTERNAL, "alice", "a.B/D", "k", new byte[0]),
              attempt -> {
                String header =
                    owner.queryString(
                        """
                        SELECT concat_ws(':', 1, encode(key_hash, 'hex'), encode(caller, 'hex'),
                          owner_instance, owner_call, owner_sending, 100, method)
                        FROM own.operation WHERE state = 'IN_PROGRESS'
                        """);
                TestDatabase shop = site.database.as("shop");
                shop.execute(
                    "BEGIN; INSERT INTO public.sale VALUES (2); SELECT own.complete(?, 'x'); COMMIT",
                    header);
                assertThatThrownBy(() -> shop.execute("DELETE FROM own.operation"))
                    .hasMessageContaining("permission denied");
                throw new IOException("the answer was lost");
              });
      assertThat(completed).isInstanceOf(Result.Applied.class);
    }
    assertThat(site.database.queryLong("SELECT count(*) FROM sale")).isEqualTo(2);
  }

  private static void assertRefused(TestDatabase database, String why) {
    assertThatThrownBy(() -> PostgresLedger.builder(database.url()).start())
        .isInstanceOf(LedgerException.class)
        .hasMessageContaining(why);
  }
}
