package dev.opledger.jdbc.internal.connection;

import static dev.opledger.Effect.EXTERNAL;
import static dev.opledger.Effect.TRANSACTIONAL;
import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.Effect;
import dev.opledger.Result;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestCluster;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Waiting;
import dev.opledger.jdbc.PostgresLedger;
import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** A server that warns at every write, as one does that is near transaction id wraparound. */
@Tag(Slow.TAG)
class ServerWarningsTest {
  /** It has the code and the words of the one warning that counts, and comes during COMMIT too. */
  private static final String WARN_AT_EVERY_WRITE =
      """
      CREATE FUNCTION warn() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        RAISE WARNING 'canceling wait for synchronous replication due to user request';
        RETURN NULL;
      END $$;
      DO $$ DECLARE name text; BEGIN
        FOR name IN SELECT tablename FROM pg_tables WHERE schemaname = 'opledger' LOOP
          EXECUTE format('CREATE TRIGGER warn AFTER INSERT OR UPDATE OR DELETE ON opledger.%I
            EXECUTE FUNCTION warn()', name);
        END LOOP;
      END $$;
      CREATE CONSTRAINT TRIGGER warn_at_commit AFTER INSERT OR UPDATE ON opledger.operation
        INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION warn()
      """;

  @AutoClose private static TestCluster cluster;
  private static TestDatabase database;

  @BeforeAll
  static void makeTheServerWarn() {
    cluster = TestCluster.create();
    database = cluster.createDatabase();
    PostgresLedger.builder(database.url()).start().close();
    database.execute(WARN_AT_EVERY_WRITE);
  }

  @ParameterizedTest
  @EnumSource
  void otherWarningsStopNeitherTheStartNorACall(Effect effect) {
    try (var pool = database.pool(1);
        PostgresLedger ledger = PostgresLedger.builder(database.url()).transactions(pool).start()) {
      var first = (Result.Applied) Commands.run(ledger, effect, effect.name());
      var second = (Result.Applied) Commands.run(ledger, effect, effect.name());

      assertThat(first.replayed()).isFalse();
      assertThat(second.replayed()).isTrue();
      assertThat(cluster.log()).contains("WARNING:  canceling wait");
    }
  }

  @Test
  void cancelledWaitForAStandbyIsHeardAmongThem() {
    try (var pool = database.pool(1);
        PostgresLedger ledger =
            PostgresLedger.builder(database.url())
                .transactions(pool)
                .databaseTimeout(Duration.ofSeconds(1))
                .start()) {
      cluster.set("synchronous_standby_names", "absent");
      try {
        awaitCommitsWaiting();
        var handlersCommit = cancellingWaits(ledger, TRANSACTIONAL);
        var ownClaim = cancellingWaits(ledger, EXTERNAL);

        assertThat(handlersCommit).isInstanceOf(Result.Unknown.class);
        assertThat(ownClaim).isInstanceOf(Result.Retry.class);
      } finally {
        cluster.set("synchronous_standby_names", "");
      }
    }
  }

  /** The setting takes effect only once the checkpointer has read it. */
  private static void awaitCommitsWaiting() {
    Waiting.until(
        () -> {
          var write =
              CompletableFuture.runAsync(() -> database.execute("COMMENT ON FUNCTION warn IS 'x'"));
          Waiting.until(() -> write.isDone() || cancelWaits());
          return cluster.log().contains("DETAIL:  The transaction has already committed locally");
        });
  }

  private static Result cancellingWaits(PostgresLedger ledger, Effect effect) {
    var call = CompletableFuture.supplyAsync(() -> Commands.runNew(ledger, effect));
    Waiting.until(
        () -> {
          cancelWaits();
          return call.isDone();
        });
    return call.join();
  }

  /** Whether any commit was waiting. */
  private static boolean cancelWaits() {
    return database.queryLong(
            "SELECT count(pg_cancel_backend(pid)) FROM pg_stat_activity WHERE wait_event = ?",
            "SyncRep")
        > 0;
  }
}
