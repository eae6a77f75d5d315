package dev.opledger.it.release;

import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.fixtures.Exchange;
import dev.opledger.fixtures.Release;
import dev.opledger.fixtures.ServerProcess;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Unchecked;
import dev.opledger.fixtures.Waiting;
import dev.opledger.grpc.internal.admin.StoredOrder;
import dev.opledger.internal.model.State;
import dev.opledger.v1.Operation;
import dev.opledger.v1.RedactOperationsRequest;
import dev.opledger.v1.ResolveOperationRequest;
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
 * An upgrade, one instance at a time. Two instances of the release serve first: one owns the
 * tables, and one has only the rights that it was granted before the upgrade. The working tree then
 * joins them, and migrates the database if it has anything to migrate.
 */
@TestMethodOrder(MethodOrderer.OrderAnnotation.class)
@Tag(Slow.TAG)
class RollingUpgradeTest {
  /** The driver prepares a statement on the server at its fifth use, and DDL can break those. */
  private static final int ROUNDS = 20;

  @TempDir private static Path sharedPayoutLog;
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
    database = TestDatabase.create();
    release = Demo.of("the release", demo(database.url()).jar(jar).start());
    database.execute(
        """
        CREATE ROLE release_app LOGIN PASSWORD 'app';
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
  void everyVersionTakesARedactedOperationAsDone() {
    Exchange<?> paid = release.payout("erased", 1, 0).join();
    Exchange<?> refused = release.payout("erased refusal", 0, 0).join();
    for (Exchange<?> stored : List.of(paid, refused)) {
      var erasure =
          RedactOperationsRequest.newBuilder().setId(stored.operationId()).setReason("asked");
      assertThat(workingTree().operations().redactOperations(erasure.build()).getRedacted())
          .isOne();
    }

    for (Demo demo : instances()) {
      assertThat(demo.payout("erased", 1, 0).join().verdict())
          .isEqualTo("APPLIED_WITHOUT_RESPONSE");
      Exchange<?> retry = demo.payout("erased refusal", 0, 0).join();
      assertThat(retry.verdict()).isEqualTo("INVALID_ARGUMENT");
      assertThat(retry.status().getDescription()).isNull();
      assertThat(demo.operation(paid.operationId()).getCause()).isEqualTo("redacted: asked");
    }
    assertThat(payouts("erased")).isOne();
  }

  @Test
  @Order(Integer.MAX_VALUE)
  void releaseStartsAgainAfterTheUpgradeAndRecoversWhatItLeftRunning() {
    Exchange<?> stored = workingTree().transfer("before the rollback", 1).join();
    var unused = restrictedRelease.payout("cut short", 1, 30_000);
    Waiting.until(() -> payouts("cut short") == 1);
    instances().forEach(Demo::close);

    try (ServerProcess owner = demo(database.url()).jar(Release.jar()).launch();
        ServerProcess restricted = restricted().launch()) {
      Demo checking = Demo.of("the restarted release with no DDL rights", restricted.awaitReady());
      Demo migrating = Demo.of("the restarted release", owner.awaitReady());
      for (Demo restarted : List.of(checking, migrating)) {
        assertReplays(stored, restarted.transfer("before the rollback", 1).join());
        assertThat(restarted.transfer("new on " + restarted, 1).join().verdict()).isEqualTo("OK");
      }
      migrating.close();

      // A sweep and a finding fire triggers that a plain call does not, here with the old grants.
      Waiting.until(() -> !retryOfCutShort(checking).verdict().equals("IN_PROGRESS"));
      Exchange<?> unknown = retryOfCutShort(checking);
      assertThat(unknown.verdict()).isEqualTo("COMPLETION_UNKNOWN");
      Operation operation = checking.operation(unknown.operationId());
      checking
          .operations()
          .resolveOperation(
              ResolveOperationRequest.newBuilder()
                  .setId(operation.getId())
                  .setEtag(operation.getEtag())
                  .setFinding(ResolveOperationRequest.Finding.APPLIED)
                  .setEvidence("it is in the payout log")
                  .build());
      assertThat(retryOfCutShort(checking).verdict()).isEqualTo("APPLIED_WITHOUT_RESPONSE");
      assertThat(payouts("cut short")).isOne();

      assertKeepsAnUnfinishedOperationThatItSweeps(checking);
    }
  }

  /** Two attempts run out of time. The one with no step shows when the purge has come by. */
  private static void assertKeepsAnUnfinishedOperationThatItSweeps(Demo onlyInstance) {
    StoredOrder charged = StoredOrder.claim(database, "zoe").step("charge", State.COMMITTED);
    StoredOrder.claim(database, "zoe");
    database.execute(
        "UPDATE opledger.operation SET deadline = now(), retention_millis = 1"
            + " WHERE method = ?",
        StoredOrder.METHOD);

    String parents = "SELECT count(*) FROM opledger.operation WHERE method = ?";
    Waiting.until(() -> database.queryLong(parents, StoredOrder.METHOD) < 2);

    assertThat(onlyInstance.operation(charged.id()).getState()).isEqualTo(Operation.State.RELEASED);
  }

  private static Exchange<?> retryOfCutShort(Demo demo) {
    return demo.payout("cut short", 1, 30_000).join();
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
