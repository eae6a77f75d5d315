package dev.opledger.grpc;

import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.fixtures.Exchange;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Waiting;
import io.grpc.Status;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** 200 duplicates of one key wait on a server that has 16 threads. */
@Tag(Slow.TAG)
class WaitingDuplicatesTest {
  private static final int DUPLICATES = 200;

  /** Outlasts the test's patience, so no duplicate frees a thread by giving up. */
  private static final Duration WAIT = Duration.ofSeconds(100);

  @AutoClose private static final TestDatabase database = TestDatabase.create();

  private final String key = UUID.randomUUID().toString();
  private final CompletableFuture<Status> ownersEnding = new CompletableFuture<>();
  @AutoClose private final StubBank owners = start();
  @AutoClose private final StubBank another = start();

  @AfterEach
  void letTheOwnerGo() {
    ownersEnding.complete(Status.CANCELLED);
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void anotherKeyIsServedWhileTheyWaitAndAllGetTheOutcome(boolean onTheOwnersInstance) {
    StubBank bank = onTheOwnersInstance ? owners : another;
    var owner = startOwner();
    List<CompletableFuture<? extends Exchange<?>>> duplicates = sendDuplicates(bank);

    assertThat(bank.transfer("other " + key).join().verdict()).isEqualTo("OK");
    assertThat(duplicates).noneMatch(Future::isDone);

    ownersEnding.complete(Status.OK);
    Object outcome = owner.join().message();
    assertThat(outcome).isNotNull();
    assertThat(duplicates)
        .allSatisfy(
            duplicate -> {
              assertThat(duplicate.join().replayed()).isTrue();
              assertThat(duplicate.join().message()).isEqualTo(outcome);
            });
    assertThat(bank.entries(key)).isOne();
    assertThat(owners.starts.get() + another.starts.get()).isEqualTo(2);
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void theyAreToldToSendAgainIfTheOwnerIsReleased(boolean onTheOwnersInstance) {
    StubBank bank = onTheOwnersInstance ? owners : another;
    var owner = startOwner();
    List<CompletableFuture<? extends Exchange<?>>> duplicates = sendDuplicates(bank);

    ownersEnding.complete(Status.UNAVAILABLE);

    assertThat(owner.join().verdict()).isEqualTo("UNAVAILABLE");
    assertThat(duplicates.stream().map(duplicate -> duplicate.join().verdict()).distinct())
        .containsExactly("IN_PROGRESS");
    assertThat(owners.starts.get() + another.starts.get()).isOne();
    assertThat(bank.transfer(key).join().verdict()).isEqualTo("OK");
  }

  private static StubBank start() {
    return new StubBank(database, ledger -> ledger.duplicateWait(WAIT).timeout(WAIT));
  }

  private CompletableFuture<? extends Exchange<?>> startOwner() {
    CompletableFuture<Void> ownerRuns = new CompletableFuture<>();
    owners.handler =
        responder -> {
          owners.handler = StubBank.Responder::succeed;
          owners.write(key);
          ownerRuns.complete(null);
          Status ending = ownersEnding.join();
          if (ending.isOk()) {
            responder.succeed();
          } else {
            responder.fail(ending);
          }
        };
    var owner = owners.transfer(key);
    Waiting.until(ownerRuns::isDone);
    return owner;
  }

  /** Returns once each of them has given its thread back. */
  private List<CompletableFuture<? extends Exchange<?>>> sendDuplicates(StubBank bank) {
    List<CompletableFuture<? extends Exchange<?>>> duplicates = new ArrayList<>();
    for (int i = 0; i < DUPLICATES; i++) {
      duplicates.add(bank.transfer(key));
    }
    Waiting.until(() -> bank.returns.get() >= DUPLICATES);
    return duplicates;
  }
}
