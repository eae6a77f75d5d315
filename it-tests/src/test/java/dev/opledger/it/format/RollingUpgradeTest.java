package dev.opledger.it.format;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.opledger.fixtures.Exchange;
import dev.opledger.fixtures.Release;
import dev.opledger.fixtures.ServerProcess;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestCitus;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Unchecked;
import dev.opledger.fixtures.Waiting;
import java.nio.file.Files;
import java.nio.file.Path;
import java.sql.SQLException;
import java.time.Instant;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.function.BiFunction;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.MethodOrderer;
import org.junit.jupiter.api.Order;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestMethodOrder;
import org.junit.jupiter.api.io.TempDir;

/**
 * Instances of the last release that keep running through the migration give no wrong answer. Two
 * of them serve first: one owns the tables, and one has only the rights that it was granted before.
 * The working tree then joins them, and migrates the database. On Citus the release has distributed
 * it.
 */
@TestMethodOrder(MethodOrderer.OrderAnnotation.class)
@Tag(Slow.TAG)
class RollingUpgradeTest {
  /** The driver prepares a statement on the server at its fifth use, and DDL can break those. */
  private static final int ROUNDS = 20;

  @TempDir private static Path sharedPayoutLog;
  @AutoClose private static TestCitus citus;
  @AutoClose private static TestDatabase database;
  @AutoClose private static Demo release;
  @AutoClose private static Demo restrictedRelease;
  @AutoClose private static ServerProcess workingTreeProcess;
  private static Demo workingTree;

  private interface Call
      extends BiFunction<Demo, String, CompletableFuture<? extends Exchange<?>>> {}

  @BeforeAll
  static void startTheRelease() {
    Path jar = Release.jar();
    if (TestCitus.isAvailable()) {
      citus = TestCitus.create(2);
      database = citus.createDatabase();
      Dump.FORMAT_1_R2.loadDistributed(database);
    } else {
      database = TestDatabase.create();
    }
    database.execute("CREATE ROLE release_app LOGIN PASSWORD 'app'");
    if (citus != null) {
      database.execute("INSERT INTO pg_dist_authinfo VALUES (0, 'release_app', 'password=app')");
    }
    release = Demo.of("the release", demo(database.url()).jar(jar).start());
    database.execute(
        """
        GRANT USAGE ON SCHEMA opledger, bank TO release_app;
        GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA opledger, bank TO release_app
        """);
    restrictedRelease = Demo.of("the release with no DDL rights", restricted().start());
  }

  @Test
  @Order(1)
  void noCallToTheReleaseFailsWhileTheWorkingTreeMigratesBehindALongReader() throws SQLException {
    Traffic toOwner = new Traffic(release);
    Traffic toRestricted = new Traffic(restrictedRelease);
    List<Traffic> traffic = List.of(toOwner, toRestricted);
    try (toOwner;
        toRestricted) {
      traffic.forEach(calls -> calls.awaitRounds(ROUNDS));
      try (LongReader reader = new LongReader(database)) {
        workingTreeProcess = demo(database.url()).launch();
        // A migration that never queues for a lock is never seen waiting, hence the last condition.
        Instant readerEnds = Instant.now().plusSeconds(45);
        Waiting.until(
            () ->
                reader.blocksAnotherSession()
                    || workingTreeProcess.isReady()
                    || !workingTreeProcess.isAlive()
                    || Instant.now().isAfter(readerEnds));
        // Calls queue behind DDL that waits, so these end only if the migration steps back.
        traffic.forEach(calls -> calls.awaitRounds(3));
      }
      workingTreeProcess.awaitReady();
      traffic.forEach(calls -> calls.awaitRounds(ROUNDS));
    }

    for (Traffic calls : traffic) {
      assertThat(transfers(calls.keyPrefix())).isEqualTo(calls.rounds());
      assertThat(payouts(calls.keyPrefix())).isEqualTo(calls.rounds());
      String beforeTheUpgrade = calls.keyPrefix() + 0;
      assertThat(workingTree().transfer(beforeTheUpgrade, 1).join().replayed()).isTrue();
      assertThat(workingTree().payout(beforeTheUpgrade, 1, 0).join().replayed()).isTrue();
    }
  }

  @Test
  void eachReplaysTheOthersTransactionalSuccess() {
    assertEachReplays("transfer", "OK", (demo, key) -> demo.transfer(key, 1));
    assertThat(transfers("transfer by ")).isEqualTo(instances().size());
  }

  @Test
  void eachReplaysTheOthersTransactionalRefusal() {
    assertEachReplays(
        "overdraft", "FAILED_PRECONDITION", (demo, key) -> demo.transfer(key, 5_000_000));
    assertThat(transfers("overdraft by ")).isZero();
  }

  @Test
  void eachReplaysTheOthersExternalSuccess() {
    assertEachReplays("payout", "OK", (demo, key) -> demo.payout(key, 1, 0));
    assertThat(payouts("payout by ")).isEqualTo(instances().size());
  }

  @Test
  void eachReplaysTheOthersExternalRefusal() {
    assertEachReplays("no amount", "INVALID_ARGUMENT", (demo, key) -> demo.payout(key, 0, 0));
    assertThat(payouts("no amount by ")).isZero();
  }

  @Test
  void duplicatesRacingAcrossVersionsGiveOneEffect() {
    List<Demo> instances = instances();
    for (int round = 0; round < 12; round++) {
      String key = "race " + round + ".";
      List<CompletableFuture<? extends Exchange<?>>> transfers = new ArrayList<>();
      List<CompletableFuture<? extends Exchange<?>>> payouts = new ArrayList<>();
      for (int i = 0; i < 2 * instances.size(); i++) {
        Demo next = instances.get((round + i) % instances.size());
        transfers.add(next.transfer(key, 1));
        payouts.add(next.payout(key, 1, 30));
      }
      assertOneRanAndTheRestReplayed(transfers);
      assertOneRanAndTheRestReplayed(payouts);
      assertThat(transfers(key)).isOne();
      assertThat(payouts(key)).isOne();
    }
  }

  @Test
  void releaseCannotStartOnTheNewTables() {
    workingTree();

    try (ServerProcess again = demo(database.url()).jar(Release.jar()).launch()) {
      assertThatThrownBy(again::awaitReady).hasMessageContaining("format version 2, newer than");
    }
  }

  private static void assertEachReplays(String name, String verdict, Call call) {
    for (Demo writer : instances()) {
      String key = name + " by " + writer;
      Exchange<?> first = call.apply(writer, key).join();
      assertThat(first.verdict()).as(key).isEqualTo(verdict);
      assertThat(first.replayed()).as(key).isFalse();
      for (Demo reader : instances()) {
        assertReplays(first, call.apply(reader, key).join());
        assertThat(reader.operation(first.operationId()).getOutcome().getCode()).isEqualTo(verdict);
      }
    }
  }

  private static void assertOneRanAndTheRestReplayed(
      List<CompletableFuture<? extends Exchange<?>>> calls) {
    List<Exchange<?>> answers = calls.stream().<Exchange<?>>map(CompletableFuture::join).toList();
    List<Exchange<?>> ran = answers.stream().filter(answer -> !answer.replayed()).toList();
    assertThat(ran).extracting(Exchange::verdict).containsExactly("OK");
    answers.stream().filter(Exchange::replayed).forEach(again -> assertReplays(ran.get(0), again));
  }

  private static void assertReplays(Exchange<?> first, Exchange<?> again) {
    assertThat(again.replayed()).as("%s is a replay", again).isTrue();
    assertThat(again.status().getCode()).isEqualTo(first.status().getCode());
    assertThat(again.status().getDescription()).isEqualTo(first.status().getDescription());
    assertThat(again.message()).isEqualTo(first.message());
    assertThat(again.operationId()).isNotNull().isEqualTo(first.operationId());
  }

  private static List<Demo> instances() {
    return List.of(release, restrictedRelease, workingTree());
  }

  /** The first test launches the working tree, unless another test is run alone. */
  private static Demo workingTree() {
    if (workingTreeProcess == null) {
      workingTreeProcess = demo(database.url()).launch();
    }
    if (workingTree == null) {
      workingTree = Demo.of("the working tree", workingTreeProcess.awaitReady());
    }
    return workingTree;
  }

  private static ServerProcess.Builder demo(String url) {
    return ServerProcess.builder("demo", "--db", url, "--wait", "30s")
        .dataDirectory(sharedPayoutLog);
  }

  private static ServerProcess.Builder restricted() {
    String url =
        "postgres://release_app:app@%s:%s/%s"
            .formatted(database.host(), database.port(), database.name());
    return demo(url).environment("OPLEDGER_SCHEMA_MODE", "check").jar(Release.jar());
  }

  private static long transfers(String keyPrefix) {
    return database.queryLong(
        "SELECT count(*) FROM bank.transfer WHERE starts_with(memo, ?)", keyPrefix);
  }

  private static long payouts(String keyPrefix) {
    return Unchecked.get(() -> Files.readAllLines(sharedPayoutLog.resolve("payouts.log"))).stream()
        .filter(line -> line.contains("\t" + keyPrefix))
        .count();
  }
}
