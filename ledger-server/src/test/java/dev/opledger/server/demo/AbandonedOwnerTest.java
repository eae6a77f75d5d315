package dev.opledger.server.demo;

import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.demo.v1.BankGrpc;
import dev.opledger.demo.v1.PayoutRequest;
import dev.opledger.demo.v1.PayoutResponse;
import dev.opledger.demo.v1.TransferRequest;
import dev.opledger.demo.v1.TransferResponse;
import dev.opledger.fixtures.Exchange;
import dev.opledger.fixtures.ServerProcess;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Waiting;
import java.nio.file.Files;
import java.nio.file.Path;
import java.sql.Connection;
import java.sql.Statement;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** An instance is killed or frozen in the middle of a transfer and a payout. */
@Tag(Slow.TAG)
class AbandonedOwnerTest {
  private static final int LEASE_SECONDS = 3;
  private static final TransferRequest TRANSFER =
      TransferRequest.newBuilder().setFrom("alice").setTo("bob").setAmount(5).build();
  private static final PayoutRequest PAYOUT =
      PayoutRequest.newBuilder().setAmount(5).setProviderDelayMillis(30_000).build();

  @AutoClose private final TestDatabase database = TestDatabase.forStore();
  @TempDir Path shared;

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void transferRunsAgainWithinTwoLeasesAndPayoutBecomesUnknown(boolean frozen) throws Exception {
    ServerProcess.Builder demo =
        ServerProcess.builder("demo", "--db", database.url(), "--lease", LEASE_SECONDS + "s")
            .dataDirectory(shared);
    Path payouts = shared.resolve("payouts.log");
    try (ServerProcess survivor = demo.start();
        ServerProcess owner = demo.start();
        Connection blocker = database.connect();
        Statement statement = blocker.createStatement()) {
      blocker.setAutoCommit(false);
      statement.execute("SELECT FROM bank.account FOR UPDATE");
      var firstTransfer = transfer(owner);
      var unused = payout(owner);
      Waiting.until(() -> blockedHandlers() == 1 && Files.readAllLines(payouts).size() == 1);

      if (frozen) {
        owner.freeze();
      } else {
        owner.kill();
      }
      String lostAt = database.queryString("SELECT now()");
      Waiting.until(() -> column("Transfer", "state").equals("RELEASED"));

      assertThat(
              database.queryLong(
                  "SELECT ceil(extract(epoch FROM max(event_time) - ?::timestamptz)) FROM opledger.event",
                  lostAt))
          .isLessThanOrEqualTo(2 * LEASE_SECONDS);
      Waiting.until(() -> column("Payout", "state").equals("COMPLETION_UNKNOWN"));
      assertThat(payout(survivor).join().verdict()).isEqualTo("COMPLETION_UNKNOWN");
      assertThat(Files.readAllLines(payouts)).hasSize(1);

      // The old owner is first in line for the accounts, so it is first to try its commit.
      var retry = transfer(survivor);
      Waiting.until(() -> blockedHandlers() == 2);
      if (frozen) {
        owner.thaw();
      }
      blocker.rollback();

      Exchange<TransferResponse> second = retry.join();
      assertThat(second.verdict()).isEqualTo("OK");
      assertThat(second.replayed()).isFalse();
      Exchange<TransferResponse> first = firstTransfer.join();
      if (first.status().isOk()) {
        assertThat(first.message()).isEqualTo(second.message());
      } else {
        assertThat(first.verdict()).isEqualTo(frozen ? "IN_PROGRESS" : "UNAVAILABLE");
      }
      assertThat(database.queryLong("SELECT id FROM bank.transfer"))
          .isEqualTo(second.message().getTransferId());
      assertThat(column("Transfer", "attempt")).isEqualTo("2");
    }
  }

  private static CompletableFuture<Exchange<TransferResponse>> transfer(ServerProcess at) {
    return Exchange.send(at.channel(), BankGrpc.getTransferMethod(), Exchange.keyed("k"), TRANSFER);
  }

  private static CompletableFuture<Exchange<PayoutResponse>> payout(ServerProcess at) {
    return Exchange.send(at.channel(), BankGrpc.getPayoutMethod(), Exchange.keyed("k"), PAYOUT);
  }

  private long blockedHandlers() {
    return database.queryLong(
        """
        SELECT count(*) FROM pg_stat_activity
        WHERE datname = current_database() AND wait_event_type = 'Lock' AND query LIKE 'UPDATE bank%'
        """);
  }

  private String column(String method, String name) {
    return database
        .queryRows("SELECT * FROM opledger.operation WHERE method LIKE '%/' || ?", method)
        .get(0)
        .get(name);
  }
}
