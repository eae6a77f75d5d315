package dev.opledger.it.citus;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.opledger.Attempt;
import dev.opledger.Codec;
import dev.opledger.demo.v1.TransferResponse;
import dev.opledger.fixtures.Exchange;
import dev.opledger.fixtures.Relay;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.Trip;
import dev.opledger.fixtures.Waiting;
import dev.opledger.grpc.TestBank;
import dev.opledger.internal.Engine;
import java.sql.SQLException;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** The promises while a transaction is prepared, or has committed on some servers only. */
@Tag(Slow.TAG)
class TwoPhaseCommitTest {
  private static final Duration SHORT = Duration.ofSeconds(2);

  @AutoClose private final Site site = new Site();

  /** By itself, Citus would commit on the only worker first, and on the coordinator afterwards. */
  @Test
  void outcomeOnAWorkerCannotCommitWithoutItsEffectOnTheCoordinator() throws SQLException {
    TestBank bank = site.bank();
    site.database.execute("CREATE TABLE receipt (memo text)");
    bank.onTransfer =
        (request, call) -> {
          bank.execute("INSERT INTO receipt VALUES ('paid')");
          TestBank.answer(call, TransferResponse.getDefaultInstance());
        };
    String key = site.keysOn(0, 1).get(0);

    CompletableFuture<Exchange<TransferResponse>> first;
    try (Site.Gate gate = site.gate(0, "NEW.state = 'COMMITTED'")) {
      first = bank.transfer(key);
      gate.awaitCommit();
      site.citus.coordinator().stopImmediately();
    }
    Waiting.until(() -> sessionsAtWork(0) == 0);
    site.citus.coordinator().start();
    site.recover();

    assertThat(first.join().verdict()).isEqualTo("NOT_APPLIED");
    assertThat(site.database.queryLong("SELECT count(*) FROM receipt")).isZero();
    Waiting.until(() -> bank.transfer(key).join().verdict().equals("OK"));
    assertThat(site.database.queryLong("SELECT count(*) FROM receipt")).isOne();
  }

  /** The outcome is invisible, though its commit is decided. A read would call that "failed". */
  @Test
  void fenceWaitsForAPreparedTransaction() {
    TestBank bank = site.bank(site.database.url(), ledger -> ledger.databaseTimeout(SHORT));
    String key = site.keysOn(0, 1).get(0);
    bank.onTransfer =
        (request, call) -> {
          TransferResponse receipt = bank.debit(request);
          site.holdDecisions();
          TestBank.answer(call, receipt);
        };
    var first = bank.transfer(key);
    site.awaitDecision();
    site.worker(0).stopImmediately();
    site.passDecisions();
    site.worker(0).start();

    assertThat(first.join().verdict()).isEqualTo("COMPLETION_UNKNOWN");
    assertThat(site.prepared(0)).isOne();
    assertThat(bank.states(key)).containsExactly("IN_PROGRESS");

    site.recover();
    Exchange<TransferResponse> retry = bank.transfer(key).join();
    assertThat(retry.replayed()).isTrue();
    assertThat(bank.debits()).containsExactly(retry.message().getTransferId());
    assertThat(bank.starts).hasValue(1);
  }

  @Test
  void batchThatOneWorkerFailsToCommitStartsNoHandlerOnAClaimThatIsOnlyPrepared() throws Exception {
    try (Relay relay = Relay.to(site.database.port())) {
      TestBank bank = site.bank(site.database.atPort(relay.port()).url(), ledger -> {});
      List<String> healthy = site.keysOn(0, 6);
      List<String> stricken = site.keysOn(1, 6);
      List<String> started = new CopyOnWriteArrayList<>();
      bank.onPayout =
          (request, call) -> {
            started.add(request.getMemo());
            TestBank.answer(call, TestBank.payoutReceipt());
          };
      Relay.Cut ahead = relay.cutNext(Trip.Kind.CLAIM, Relay.Fault.REQUEST_HELD);
      Relay.Cut batch = relay.cutNext(Trip.Kind.CLAIM, Relay.Fault.REQUEST_HELD);
      var leader = bank.payout("ahead");
      ahead.await();
      var served = healthy.stream().map(bank::payout).toList();
      var waiting = stricken.stream().map(bank::payout).toList();
      Waiting.until(() -> Engine.of(bank.ledger()).callsInFlight() == 13);
      ahead.release();
      leader.join();
      site.holdDecisions();
      batch.release();
      site.awaitDecision();
      assertThat(List.of(site.prepared(0), site.prepared(1))).as("one batch").containsOnly(1L);
      site.worker(1).stopImmediately();
      site.passDecisions();

      served.forEach(TwoPhaseCommitTest::assertOk);
      site.worker(1).start();
      assertThat(started).doesNotContainAnyElementsOf(stricken);
      site.recover();

      waiting.forEach(TwoPhaseCommitTest::assertOk);
      assertThat(started).hasSize(13).doesNotHaveDuplicates();
      assertThat(site.database.queryStrings("SELECT DISTINCT state FROM opledger.operation"))
          .containsExactly("COMMITTED");
    }
  }

  @Test
  void workerThatIsDownTurnsAwayItsOwnKeysAlone() {
    TestBank bank = site.bank(site.database.url(), ledger -> ledger.databaseTimeout(SHORT));
    String healthy = site.keysOn(0, 1).get(0);
    String stricken = site.keysOn(1, 1).get(0);
    site.worker(1).stopImmediately();

    assertThat(bank.payout(stricken).join().verdict()).isEqualTo("LEDGER_UNAVAILABLE");
    assertOk(bank.payout(healthy));
    assertThat(bank.starts).hasValue(1);

    site.worker(1).start();
    Waiting.until(() -> bank.payout(stricken).join().verdict().equals("OK"));
    assertThat(bank.starts).hasValue(2);
  }

  /** Otherwise the parent could be released, and claimed again, before its step is visible. */
  @Test
  void preparedClaimOfAStepStillHoldsItsParent() throws SQLException {
    TestBank bank = site.bank();
    String key = site.keysOn(0, 1).get(0);
    bank.onTransfer =
        (request, call) -> {
          Attempt.current().step("charge", "10 EUR", Codec.text(), step -> "charged");
          TestBank.answer(call, TransferResponse.getDefaultInstance());
        };

    CompletableFuture<Exchange<TransferResponse>> order;
    try (Site.Gate gate = site.gate(0, "NEW.parent_method IS NOT NULL")) {
      order = bank.transfer(key);
      gate.awaitCommit();
      site.citus.coordinator().stopImmediately();
    }
    Waiting.until(() -> site.prepared(0) == 1 && sessionsAtWork(0) == 0);

    String lock =
        "SELECT FROM opledger.operation WHERE key_hash = sha256(?::bytea) FOR UPDATE NOWAIT";
    assertThatThrownBy(
            () -> site.database.atPort(site.worker(0).port()).execute(lock, key.getBytes(UTF_8)))
        .hasMessageContaining("could not obtain lock");
    site.citus.coordinator().start();
    site.recover();
    assertThat(order.join().verdict()).isEqualTo("OK");
  }

  private static void assertOk(CompletableFuture<? extends Exchange<?>> call) {
    assertThat(call.thenApply(Exchange::verdict))
        .succeedsWithin(Duration.ofSeconds(30))
        .isEqualTo("OK");
  }

  private long sessionsAtWork(int worker) {
    return site.worker(worker)
        .admin()
        .queryLong(
            "SELECT count(*) FROM pg_stat_activity WHERE backend_xid IS NOT NULL AND backend_type = 'client backend'");
  }
}
