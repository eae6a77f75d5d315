package dev.opledger.it.format;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.Command;
import dev.opledger.Result;
import dev.opledger.demo.v1.TransferResponse;
import dev.opledger.it.support.Exchange;
import dev.opledger.it.support.TestBank;
import dev.opledger.it.support.TestDatabase;
import dev.opledger.it.support.Waiting;
import dev.opledger.jdbc.PostgresLedger;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** What {@link FormatDump} once stored means the same to the current code. */
class StoredFormatTest {
  @ParameterizedTest
  @ValueSource(ints = 1)
  void theMigrationsOfADumpAreNeverEdited(int version) throws IOException {
    String dump = dump(version);

    assertThat(PostgresLedger.ddl("opledger"))
        .withFailMessage(
            """
            The migrations up to V%d.sql differ from their dump. If that format is released, undo \
            the edit and add a migration. If not, write the dump again:
            it-tests/run-main dev.opledger.it.format.FormatDump it-tests/dumps/format-%d.sql""",
            version, version)
        .startsWith(dump.substring(0, dump.indexOf(FormatDump.ROWS_FOLLOW)));
  }

  @ParameterizedTest
  @ValueSource(ints = 1)
  void aDumpOpensAndEveryStateKeepsItsMeaning(int version) throws IOException {
    try (TestDatabase database = TestDatabase.create()) {
      database.execute(dump(version));
      // The dump's instance is long dead, whatever this machine's clock says.
      database.execute("UPDATE opledger.lease SET expire_time = 'epoch'");
      assertThat(database.queryStrings("SELECT DISTINCT state FROM opledger.operation"))
          .containsExactlyInAnyOrder(
              "IN_PROGRESS", "COMMITTED", "REJECTED", "RELEASED", "COMPLETION_UNKNOWN");

      try (TestBank bank =
          TestBank.on(database).ledger(ledger -> ledger.lease(Duration.ofSeconds(2))).start()) {
        checkCallsAreReplayed(bank);
        checkCommandsAreReplayed(bank);
        assertThat(bank.payout("unknown").join().verdict()).isEqualTo("COMPLETION_UNKNOWN");
        Waiting.until(() -> bank.states("running-payout").equals(List.of("COMPLETION_UNKNOWN")));
        Waiting.until(() -> bank.states("running-transfer").equals(List.of("RELEASED")));
        assertThat(bank.payout("running-payout").join().verdict()).isEqualTo("COMPLETION_UNKNOWN");
        assertThat(bank.starts).hasValue(0);

        assertThat(bank.transfer("released").join().verdict()).isEqualTo("OK");
        assertThat(bank.transfer("running-transfer").join().verdict()).isEqualTo("OK");
        assertThat(bank.debits()).hasSize(2);
      }
    }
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
    assertThat(replay(bank, FormatDump.refund()).response()).isEmpty();
  }

  private static Result.Applied replay(TestBank bank, Command command) {
    return (Result.Applied) bank.ledger().runOnce(command, attempt -> "again".getBytes(UTF_8));
  }

  private static String dump(int version) throws IOException {
    return Files.readString(Path.of("dumps", "format-" + version + ".sql"));
  }
}
