package dev.opledger.grpc;

import static org.assertj.core.api.Assertions.assertThat;

import com.google.protobuf.util.Durations;
import com.google.rpc.RetryInfo;
import dev.opledger.demo.v1.TransferRequest;
import dev.opledger.demo.v1.TransferResponse;
import dev.opledger.fixtures.Exchange;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Waiting;
import dev.opledger.grpc.internal.wire.Headers;
import dev.opledger.internal.Engine;
import io.grpc.Metadata;
import io.grpc.Status;
import io.grpc.protobuf.StatusProto;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Duplicates that arrive together, at one instance or two. */
@Tag(Slow.TAG)
class RaceTest {
  @AutoClose private final TestDatabase database = TestDatabase.forStore();

  @ParameterizedTest
  @ValueSource(strings = {"read committed", "repeatable read", "serializable"})
  void racingCallsGiveOneEffectAndEqualAnswers(String isolation) {
    database.execute(
        "ALTER DATABASE "
            + database.name()
            + " SET default_transaction_isolation = '"
            + isolation
            + "'");
    try (TestBank one = patient().start();
        TestBank two = patient().start()) {
      for (int round = 1; round <= 5; round++) {
        String key = "key-" + round;
        var transfers =
            IntStream.range(0, 64).mapToObj(i -> (i % 2 == 0 ? one : two).transfer(key)).toList();
        var payouts =
            IntStream.range(0, 64).mapToObj(i -> (i % 2 == 0 ? one : two).payout(key)).toList();

        assertOneRunAndEqualAnswers(transfers);
        assertOneRunAndEqualAnswers(payouts);
        assertThat(one.debits())
            .hasSize(round)
            .endsWith(transfers.get(0).join().message().getTransferId());
        assertThat(one.starts.get() + two.starts.get()).isEqualTo(2 * round);
      }
    }
  }

  @Test
  void anotherCallerOrMethodWithTheSameKeyIsIndependent() {
    try (TestBank bank = TestBank.on(database).start()) {
      var answers =
          List.of(
              as("ann", bank), as("ben", bank), bank.transfer("k").join(), bank.payout("k").join());

      assertThat(answers).allMatch(answer -> answer.status().isOk() && !answer.replayed());
      assertThat(answers).extracting(Exchange::operationId).doesNotHaveDuplicates();
      assertThat(as("ann", bank).message()).isEqualTo(answers.get(0).message());
      assertThat(as("ben", bank).message()).isEqualTo(answers.get(1).message());
      assertThat(bank.debits()).hasSize(3);
    }
  }

  @Test
  void handlerPoolOfTwoServesFiftyCalls() {
    try (TestBank bank = patient().pool(pool -> pool.setMaximumPoolSize(2)).start()) {
      var calls = IntStream.range(0, 50).mapToObj(i -> bank.transfer("key-" + i)).toList();

      assertThat(calls).allMatch(call -> call.join().status().isOk());
      assertThat(bank.debits()).hasSize(50);
    }
  }

  @Test
  void duplicateThatWaitsInVainIsToldWhenToComeBack() throws Exception {
    CountDownLatch finish = new CountDownLatch(1);
    try (TestBank one = impatient();
        TestBank two = impatient()) {
      one.onPayout =
          (request, call) -> {
            finish.await();
            TestBank.answer(call, TestBank.payoutReceipt());
          };
      var first = one.payout("k");
      Waiting.until(() -> one.starts.get() == 1);
      var duplicates = List.of(one.payout("k").join(), two.payout("k").join());
      finish.countDown();

      for (var duplicate : duplicates) {
        assertThat(duplicate.verdict()).isEqualTo("IN_PROGRESS");
        assertThat(duplicate.status().getCode()).isEqualTo(Status.Code.ABORTED);
        assertThat(duplicate.headers()).isNull();
        RetryInfo retry =
            StatusProto.fromStatusAndTrailers(duplicate.status(), duplicate.trailers())
                .getDetails(1)
                .unpack(RetryInfo.class);
        assertThat(duplicate.trailers().get(Headers.ascii("grpc-retry-pushback-ms")))
            .isEqualTo(Long.toString(Durations.toMillis(retry.getRetryDelay())));
      }
      assertThat(first.join().verdict()).isEqualTo("OK");
    }
  }

  @Test
  void waitingDuplicatesAreToldToSendAgainWhenTheOwnerFails() {
    CountDownLatch fail = new CountDownLatch(1);
    try (TestBank bank = patient().start()) {
      bank.onTransfer =
          (request, call) -> {
            TransferResponse receipt = bank.debit(request);
            if (bank.starts.get() == 1) {
              fail.await();
              call.close(Status.ABORTED, new Metadata());
            } else {
              TestBank.answer(call, receipt);
            }
          };
      var first = bank.transfer("k");
      Waiting.until(() -> bank.starts.get() == 1);
      var duplicates = IntStream.range(0, 8).mapToObj(i -> bank.transfer("k")).toList();
      Waiting.until(() -> Engine.of(bank.ledger()).callsInFlight() == 9);
      fail.countDown();

      assertThat(first.join().verdict()).isEqualTo("ABORTED");
      assertThat(duplicates).extracting(call -> call.join().verdict()).containsOnly("IN_PROGRESS");
      assertOneRunAndEqualAnswers(IntStream.range(0, 8).mapToObj(i -> bank.transfer("k")).toList());
      assertThat(bank.debits()).hasSize(1);
    }
  }

  private static <T> void assertOneRunAndEqualAnswers(List<CompletableFuture<Exchange<T>>> calls) {
    List<Exchange<T>> answers = calls.stream().map(CompletableFuture::join).toList();
    assertThat(answers).extracting(Exchange::verdict).containsOnly("OK");
    assertThat(answers).extracting(Exchange::message).containsOnly(answers.get(0).message());
    assertThat(answers).filteredOn(answer -> !answer.replayed()).hasSize(1);
  }

  private static Exchange<TransferResponse> as(String caller, TestBank bank) {
    Metadata headers = Exchange.keyed("k");
    headers.put(TestBank.CALLER, caller);
    return bank.transfer(headers, TransferRequest.getDefaultInstance()).join();
  }

  private TestBank.Builder patient() {
    Duration patience = Duration.ofSeconds(50);
    return TestBank.on(database)
        .ledger(ledger -> ledger.duplicateWait(patience).databaseTimeout(patience));
  }

  private TestBank impatient() {
    return TestBank.on(database)
        .ledger(ledger -> ledger.duplicateWait(Duration.ofMillis(100)))
        .start();
  }
}
