package dev.opledger.grpc;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.Attempt;
import dev.opledger.Command;
import dev.opledger.Effect;
import dev.opledger.RejectedException;
import dev.opledger.Result;
import dev.opledger.demo.v1.BankGrpc;
import dev.opledger.demo.v1.PayoutRequest;
import dev.opledger.demo.v1.TransferResponse;
import dev.opledger.fixtures.Exchange;
import dev.opledger.fixtures.Waiting;
import dev.opledger.grpc.internal.wire.Headers;
import dev.opledger.jdbc.LedgerMetrics;
import io.grpc.Metadata;
import io.grpc.Status;
import io.micrometer.core.instrument.MeterRegistry;
import io.micrometer.core.instrument.simple.SimpleMeterRegistry;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.PrintStream;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.FutureTask;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.ValueSource;

/** What a handler does between its answer and its return, and what the ledger says of misuse. */
class AfterTheAnswerTest extends SharedBank {
  private static final TransferResponse RECEIPT = TransferResponse.getDefaultInstance();

  @Test
  void writeAfterTheAnswerIsInsideTheTransaction() {
    bank.onTransfer =
        (request, call) -> {
          TestBank.answer(call, RECEIPT);
          bank.debit(request);
        };

    assertThat(bank.transfer(key).join().verdict()).isEqualTo("OK");
    assertThat(bank.debits()).hasSize(1);
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void exceptionAfterTheAnswerStoresNeitherSuccessNorRefusal(boolean success) {
    bank.onTransfer =
        (request, call) -> {
          TransferResponse receipt = bank.debit(request);
          if (success) {
            TestBank.answer(call, receipt);
          } else {
            call.close(Status.FAILED_PRECONDITION, new Metadata());
          }
          throw new IOException("the flush failed");
        };

    Exchange<TransferResponse> answer = bank.transfer(key).join();

    assertThat(answer.verdict()).isEqualTo("INTERNAL");
    assertThat(answer.message()).isNull();
    assertReleasedAndRetryDebitsOnce();
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void wrappedTaskThatAnswersIsAwaitedToo(boolean fails) {
    bank.onTransfer =
        (request, call) -> {
          Callable<Object> work =
              () -> {
                TestBank.answer(call, RECEIPT);
                // A ledger that does not wait has committed by the time that this query returns.
                bank.states(key);
                bank.debit(request);
                if (fails) {
                  throw new IOException("the flush failed");
                }
                return null;
              };
          new Thread(new FutureTask<>(Attempt.current().wrap(work))).start();
        };

    assertThat(bank.transfer(key).join().verdict()).isEqualTo(fails ? "INTERNAL" : "OK");
    assertThat(bank.debits()).hasSize(fails ? 0 : 1);
  }

  @Test
  void firstCallbackIsAwaitedWhenAnotherThreadAnswers() {
    bank.onTransfer =
        (request, call) -> {
          CompletableFuture.runAsync(() -> TestBank.answer(call, RECEIPT)).join();
          bank.states(key);
          bank.debit(request);
        };

    assertThat(bank.transfer(key).join().verdict()).isEqualTo("OK");
    assertThat(bank.debits()).hasSize(1);
  }

  @Test
  void successThatNeverUsedTheConnectionIsCountedAndWarnedOfOnce() {
    MeterRegistry registry = new SimpleMeterRegistry();
    new LedgerMetrics(bank.ledger()).bindTo(registry);
    ByteArrayOutputStream log = new ByteArrayOutputStream();
    PrintStream standard = System.err;
    System.setErr(new PrintStream(log, true, UTF_8));
    try {
      bank.transfer(key).join();
      for (String other : List.of("a", "b")) {
        bank.ledger()
            .runOnce(
                command(Effect.TRANSACTIONAL, key + other, new byte[0]), attempt -> new byte[0]);
      }
    } finally {
      System.setErr(standard);
    }

    assertThat(registry.find("opledger.unused.transactions").counters())
        .extracting(counter -> counter.getId().getTag("method") + " " + counter.count())
        .containsExactlyInAnyOrder(" 0.0", "test.Consumer/Debit 2.0");
    assertThat(log.toString(UTF_8)).containsOnlyOnce("without using the ledger's connection");
  }

  @ParameterizedTest
  @EnumSource
  void refusalAfterDeclaringNoEffectIsNotCalledFinal(Effect effect) {
    Result result =
        bank.ledger()
            .runOnce(
                command(effect, key, new byte[0]),
                attempt -> {
                  attempt.declareNotApplied();
                  throw new RejectedException("no");
                });

    assertThat(result).isInstanceOf(Result.Retry.class);
    assertThat(bank.states(key)).containsExactly("RELEASED");
  }

  @Test
  void reusedKeyAdvisesANewOneOnlyOnceTheFirstRequestIsSettled() {
    CompletableFuture<Status> ending = new CompletableFuture<>();
    bank.onPayout = (request, call) -> call.close(ending.join(), new Metadata());
    var first = bank.payout(key);
    Waiting.until(() -> bank.starts.get() == 1);

    String running = adviceForAnotherRequest(key);
    ending.complete(Status.INTERNAL);
    first.join();
    String unknown = adviceForAnotherRequest(key);
    usePlainHandlers();
    bank.payout(key + "-2").join();

    assertThat(List.of(running, unknown))
        .allSatisfy(
            advice -> assertThat(advice).doesNotContain("new key").contains("Send the original"));
    assertThat(adviceForAnotherRequest(key + "-2")).contains("Use a new key for a new request");
  }

  @Test
  void storedAbortedStopsTheClientsRetries() {
    bank.onPayout = (request, call) -> call.close(Status.ABORTED, new Metadata());
    bank.onTransfer = (request, call) -> call.close(Status.ABORTED, new Metadata());
    Metadata.Key<String> pushback = Headers.ascii("grpc-retry-pushback-ms");

    assertThat(bank.payout(key).join().trailers().get(pushback)).isEqualTo("-1");
    assertThat(bank.payout(key).join().trailers().get(pushback)).isEqualTo("-1");
    assertThat(bank.transfer(key).join().trailers().get(pushback)).as("not stored").isNull();
  }

  @Test
  void nullRequestCountsAsEmpty() {
    bank.ledger().runOnce(command(Effect.EXTERNAL, key, null), attempt -> new byte[0]);

    assertThat(bank.ledger().runOnce(command(Effect.EXTERNAL, key, new byte[0]), attempt -> null))
        .isInstanceOfSatisfying(
            Result.Applied.class, again -> assertThat(again.replayed()).isTrue());
  }

  private String adviceForAnotherRequest(String used) {
    PayoutRequest other = PayoutRequest.getDefaultInstance();
    Exchange<?> answer =
        Exchange.send(bank.channel(), BankGrpc.getPayoutMethod(), Exchange.keyed(used), other)
            .join();
    assertThat(answer.verdict()).isEqualTo("KEY_REUSED");
    return answer.status().getDescription();
  }

  private static Command command(Effect effect, String key, byte[] request) {
    return Command.of(effect, "tester", "test.Consumer/Debit", key, request);
  }
}
