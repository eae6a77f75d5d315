package dev.opledger.it.faults;

import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.demo.v1.BankGrpc;
import dev.opledger.demo.v1.TransferRequest;
import dev.opledger.demo.v1.TransferResponse;
import dev.opledger.fixtures.BankClient;
import dev.opledger.fixtures.Exchange;
import dev.opledger.fixtures.Relay.Cut;
import dev.opledger.fixtures.Relay.Fault;
import dev.opledger.fixtures.ServerProcess;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.Trip.Kind;
import dev.opledger.fixtures.Waiting;
import io.grpc.Channel;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Stream;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/**
 * An instance gets SIGSTOP while its handler holds the lock on an account, and keeps its socket.
 */
@Tag(Slow.TAG)
class FrozenOwnerTest {
  private static final int TIMEOUT_SECONDS = 5;
  private static final int SLACK_SECONDS = 5;
  private static final TransferRequest TRANSFER =
      TransferRequest.newBuilder().setFrom("alice").setTo("bob").setAmount(5).build();

  @AutoClose private final Stage stage = new Stage();

  @Test
  void itsLocksBlockNeitherItsKeyNorOthersPastItsTimeout() {
    String relayed = stage.database.atPort(stage.relay.port()).url();
    // The owner's lease outlasts the test, so it is the attempt's timeout that frees the key.
    ServerProcess owner =
        launch("--db", relayed, "--timeout", TIMEOUT_SECONDS + "s", "--lease", "1h");
    ServerProcess survivor = launch("--db", stage.database.url(), "--lease", "2s");
    BankClient bank = new BankClient(survivor.awaitReady().channel());
    bank.transfer("warm-up", TRANSFER);
    Channel frozen = owner.awaitReady().channel();
    Waiting.until(() -> transfer(frozen, "warm-up too").join().status().isOk());
    long balance = bank.balance("alice");
    Cut commit = stage.relay.cutNext(Kind.HANDLER_COMMIT, Fault.REQUEST_HELD);
    var first = transfer(frozen, "k");
    commit.await();
    owner.freeze();
    assertThat(stage.query("SELECT name FROM bank.account FOR UPDATE SKIP LOCKED"))
        .doesNotContain("alice");
    String deadline =
        stage.query("SELECT deadline FROM opledger.operation" + Stage.BY_KEY, "k").get(0);

    bank.transfer("other", TRANSFER);
    Channel living = bank.channel();
    Waiting.until(() -> transfer(living, "k").join().status().isOk());

    assertThat(
            stage.database.queryLong(
                "SELECT ceil(extract(epoch FROM max(complete_time) - ?::timestamptz))"
                    + " FROM opledger.operation",
                deadline))
        .isLessThanOrEqualTo(SLACK_SECONDS);
    owner.thaw();
    commit.release();
    // On waking, its time limits may fire before it has heard from the database.
    assertThat(first.join().verdict()).isIn("OK", "COMPLETION_UNKNOWN");
    assertThat(transfer(frozen, "k").join().message())
        .isEqualTo(bank.transfer("k", TRANSFER).response());
    assertThat(bank.balance("alice")).isEqualTo(balance - 2 * TRANSFER.getAmount());
  }

  private ServerProcess launch(String... flags) {
    String[] arguments = Stream.concat(Stream.of("demo"), Stream.of(flags)).toArray(String[]::new);
    return stage.closeAtEnd(ServerProcess.builder(arguments).launch());
  }

  private static CompletableFuture<Exchange<TransferResponse>> transfer(Channel to, String key) {
    return Exchange.send(to, BankGrpc.getTransferMethod(), Exchange.keyed(key), TRANSFER);
  }
}
