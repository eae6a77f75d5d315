package dev.opledger.it.format;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.Command;
import dev.opledger.Ledger;
import dev.opledger.Result;
import dev.opledger.demo.v1.TransferResponse;
import dev.opledger.fixtures.Exchange;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Waiting;
import dev.opledger.grpc.TestBank;
import dev.opledger.internal.Engine;
import dev.opledger.jdbc.PostgresLedger;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.regex.MatchResult;
import java.util.regex.Pattern;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** What {@link FormatDump} once stored means the same to the current code. */
class StoredFormatTest {
  private static final String UPGRADE_FOLLOWS = "\n-- Brings opledger's tables to revision";
  private static final Pattern REVISION =
      Pattern.compile("(?s)IF stored < \\d+ THEN EXECUTE .*?\\$revision\\$; END IF;");

  /** Only released dumps are listed here. */
  @ParameterizedTest
  @ValueSource(strings = "1")
  void theMigrationsOfADumpAreNeverEdited(String version) throws IOException {
    String released = dump(version).split(FormatDump.ROWS_FOLLOW, 2)[0];
    String ddl = PostgresLedger.ddl("opledger");

    assertThat(ddl)
        .withFailMessage("V1.sql has been released. Undo the edit, and add a revision.")
        .startsWith(released.split(UPGRADE_FOLLOWS, 2)[0]);
    assertThat(REVISION.matcher(released).results().map(MatchResult::group))
        .as("the released revisions, which must not be edited")
        .allMatch(ddl::contains);
  }

  @Test
  void aStoredStepAndARedactionKeepTheirMeaning() throws IOException {
    try (TestDatabase database = TestDatabase.create()) {
      // The revision is not released and may still change, so only the dump's rows are used.
      database.execute(
          PostgresLedger.ddl("opledger") + dump("1-r2").split(FormatDump.ROWS_FOLLOW, 2)[1]);
      try (TestBank bank = TestBank.on(database).start()) {
        assertThat(replay(bank, FormatDump.erased()).response()).isEmpty();
        assertThat(Engine.of(bank.ledger()).inspection().stats().unfinished()).isOne();

        Ledger.Block handler = attempt -> attempt.step("charge", step -> "ch_2".getBytes(UTF_8));
        Result.Applied order = (Result.Applied) bank.ledger().runOnce(FormatDump.ORDER, handler);
        assertThat(order.response()).contains("ch_1".getBytes(UTF_8));
      }
    }
  }

  @ParameterizedTest
  @ValueSource(strings = "1")
  void aDumpOpensAndEveryStateKeepsItsMeaning(String version) throws IOException {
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

  private static String dump(String version) throws IOException {
    return Files.readString(Path.of("dumps", "format-" + version + ".sql"));
  }
}
