package dev.opledger.it.format;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.opledger.Command;
import dev.opledger.Ledger;
import dev.opledger.Result;
import dev.opledger.demo.v1.TransferResponse;
import dev.opledger.fixtures.Exchange;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestCitus;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Waiting;
import dev.opledger.grpc.TestBank;
import dev.opledger.internal.Engine;
import dev.opledger.jdbc.PostgresLedger;
import java.time.Duration;
import java.util.List;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** What {@link FormatDump} once stored means the same to the current code. */
@Tag(Slow.TAG)
class StoredFormatTest {
  @ParameterizedTest
  @EnumSource
  void aDumpMigratesAndEveryStateKeepsItsMeaning(Dump dump) {
    try (TestDatabase database = TestDatabase.create()) {
      dump.load(database);
      migrateAndReplay(dump, database);
    }
  }

  @Test
  void soDoesOneThatItsReleaseDistributed() {
    try (TestCitus citus = TestCitus.create(2);
        TestDatabase database = citus.createDatabase()) {
      Dump.FORMAT_1_R2.loadDistributed(database);
      migrateAndReplay(Dump.FORMAT_1_R2, database);
    }
  }

  @ParameterizedTest
  @EnumSource
  void soDoesOneThatIsDistributedNow(Dump dump) {
    try (TestCitus citus = TestCitus.create(2);
        TestDatabase database = citus.createDatabase()) {
      dump.load(database);
      TestCitus.psql(database, PostgresLedger.citusDdl("opledger"));
      migrateAndReplay(dump, database);
    }
  }

  private static void migrateAndReplay(Dump dump, TestDatabase database) {
    assertThat(database.queryStrings("SELECT DISTINCT state FROM opledger.operation"))
        .containsExactlyInAnyOrder(
            "IN_PROGRESS", "COMMITTED", "REJECTED", "RELEASED", "COMPLETION_UNKNOWN");
    List<String> rows = database.queryStrings(Dump.ROWS);

    // Within its first lease an instance sweeps nothing.
    PostgresLedger.builder(database.url()).lease(Duration.ofHours(1)).start().close();

    assertThat(database.queryStrings("SELECT version FROM opledger.schema_version"))
        .containsExactly("2");
    assertThat(database.queryStrings(Dump.ROWS)).isEqualTo(rows);
    try (TestBank bank =
        TestBank.on(database).ledger(ledger -> ledger.lease(Duration.ofSeconds(2))).start()) {
      checkCallsAreReplayed(bank);
      checkCommandsAreReplayed(bank);
      checkOpenOperationsAreRecovered(bank);
      if (dump != Dump.FORMAT_1) {
        checkStepAndRedaction(bank);
      }
    }
    assertThatThrownBy(
            () ->
                database.execute(
                    "UPDATE opledger.operation SET attempt = 9 WHERE state = 'COMMITTED'"))
        .hasMessageContaining("cannot be changed");
  }

  private static void checkOpenOperationsAreRecovered(TestBank bank) {
    assertThat(bank.payout("unknown").join().verdict()).isEqualTo("COMPLETION_UNKNOWN");
    Waiting.until(() -> bank.states("running-payout").equals(List.of("COMPLETION_UNKNOWN")));
    Waiting.until(() -> bank.states("running-transfer").equals(List.of("RELEASED")));
    assertThat(bank.payout("running-payout").join().verdict()).isEqualTo("COMPLETION_UNKNOWN");
    assertThat(bank.starts).hasValue(0);

    assertThat(bank.transfer("released").join().verdict()).isEqualTo("OK");
    assertThat(bank.transfer("running-transfer").join().verdict()).isEqualTo("OK");
    assertThat(bank.debits()).hasSize(2);
  }

  private static void checkStepAndRedaction(TestBank bank) {
    assertThat(replay(bank, FormatDump.erased()).response()).isEmpty();
    assertThat(Engine.of(bank.ledger()).inspection().stats().unfinished()).isOne();

    Ledger.Block handler =
        attempt -> attempt.step("charge", "10 EUR", step -> "ch_2".getBytes(UTF_8));
    Result.Applied order = (Result.Applied) bank.ledger().runOnce(FormatDump.ORDER, handler);
    assertThat(order.response()).contains("ch_1".getBytes(UTF_8));
  }

  private static void checkCallsAreReplayed(TestBank bank) {
    Exchange<TransferResponse> committed =
        bank.transfer(Exchange.keyed("committed"), FormatDump.RENT).join();
    assertThat(committed.replayed()).as("replayed, with %s", committed.status()).isTrue();
    assertThat(committed.message().getTransferId()).isEqualTo(42);
    assertThat(committed.headers().get(FormatDump.NOTE)).isEqualTo("header");
    assertThat(committed.trailers().get(FormatDump.NOTE)).isEqualTo("trailer");
    assertThat(bank.transfer("committed").join().verdict()).isEqualTo("KEY_REUSED");

    Exchange<TransferResponse> rejected = bank.transfer("rejected").join();
    assertThat(rejected.verdict()).isEqualTo("FAILED_PRECONDITION");
    assertThat(rejected.status().getDescription()).isEqualTo("zoë has too little money");
    assertThat(rejected.trailers().get(FormatDump.NOTE)).isEqualTo("refused");
  }

  private static void checkCommandsAreReplayed(TestBank bank) {
    assertThat(replay(bank, FormatDump.MESSAGE).response()).contains("receipt".getBytes(UTF_8));
    assertThat(replay(bank, FormatDump.MESSAGE.withScope("acme")).response())
        .contains("receipt".getBytes(UTF_8));
    assertThat(replay(bank, FormatDump.refund()).response()).isEmpty();
  }

  private static Result.Applied replay(TestBank bank, Command command) {
    return (Result.Applied) bank.ledger().runOnce(command, attempt -> "again".getBytes(UTF_8));
  }
}
