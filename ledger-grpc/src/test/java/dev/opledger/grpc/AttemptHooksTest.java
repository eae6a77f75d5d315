package dev.opledger.grpc;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.opledger.AttemptWrapper;
import dev.opledger.AttemptWrapper.Completion;
import dev.opledger.Codec;
import dev.opledger.Command;
import dev.opledger.Effect;
import dev.opledger.Ledger;
import dev.opledger.demo.v1.BankGrpc;
import dev.opledger.demo.v1.TransferResponse;
import dev.opledger.fixtures.Exchange;
import dev.opledger.fixtures.Unchecked;
import dev.opledger.fixtures.Waiting;
import io.grpc.Status;
import java.io.IOException;
import java.sql.Connection;
import java.sql.Statement;
import java.time.Duration;
import java.util.List;
import java.util.NoSuchElementException;
import java.util.Optional;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.stream.Stream;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/** The application's code around an attempt: wrappers, callbacks, the listener and the mapper. */
class AttemptHooksTest extends SharedBank {
  private static final ThreadLocal<String> TENANT = new ThreadLocal<>();
  private static final AttemptWrapper PLAIN = method -> (attempt, stages) -> stages.runHandler();

  private final List<Object> seen = new CopyOnWriteArrayList<>();
  private final List<Throwable> reported = new CopyOnWriteArrayList<>();
  private volatile AttemptWrapper wrapper;

  @Override
  TestBank.Builder configure(TestBank.Builder builder) {
    return builder
        .ledger(
            ledger ->
                ledger
                    .wrapAttempts(method -> wrapper.prepare(method))
                    .exceptionListener((attempt, thrown) -> reported.add(thrown)))
        .interceptor(
            interceptor ->
                interceptor
                    .timeout(BankGrpc.getPayoutMethod(), Duration.ofHours(2))
                    .retention(BankGrpc.getPayoutMethod(), Duration.ofDays(30))
                    .exceptionMapper(
                        thrown ->
                            thrown instanceof NoSuchElementException
                                ? Status.NOT_FOUND.withDescription("no account").asException()
                                : thrown instanceof ArithmeticException
                                    ? Status.OK.asException()
                                    : null));
  }

  @BeforeEach
  void forget() {
    wrapper = PLAIN;
    seen.clear();
    reported.clear();
  }

  @Test
  void wrapperCarriesContextAndSeesTheCommitButNoReplay() {
    wrapper =
        method -> {
          String tenant = method + " on " + Thread.currentThread().getName().replaceAll("-.*", "");
          return (attempt, stages) -> {
            TENANT.set(tenant);
            seen.add(stages.runHandler());
            seen.add(bank.debits().size());
            seen.add(stages.finish());
            seen.add(bank.debits().size());
            TENANT.remove();
          };
        };
    bank.onTransfer =
        (request, call) -> {
          seen.add(TENANT.get());
          TransferResponse receipt = bank.debit(request);
          new Thread(() -> TestBank.answer(call, receipt)).start();
        };

    bank.transfer(key).join();
    assertThat(bank.transfer(key).join().replayed()).isTrue();

    Waiting.until(() -> seen.size() == 5);
    assertThat(seen)
        .containsExactly("opledger.demo.v1.Bank/Transfer on grpc", true, 0, Completion.APPLIED, 1);
  }

  @Test
  void wrapperThatThrowsBeforeTheCommitRollsTheAnswerBack() {
    IOException flush = new IOException("row 17 is wrong");
    wrapper =
        method ->
            (attempt, stages) -> {
              stages.runHandler();
              throw flush;
            };

    assertThat(bank.transfer(key).join().verdict()).isEqualTo("INTERNAL");

    assertThat(reported).containsExactly(flush);
    wrapper = PLAIN;
    assertReleasedAndRetryDebitsOnce();
  }

  @Test
  void wrapperThatThrowsAfterTheCommitChangesNothing() {
    wrapper =
        method ->
            (attempt, stages) -> {
              stages.runHandler();
              stages.finish();
              throw new IOException();
            };

    assertThat(bank.transfer(key).join().verdict()).isEqualTo("OK");
    assertThat(bank.debits()).hasSize(1);
  }

  @Test
  void wrapperThatNeverRunsTheHandlerLeavesNoUnknown() {
    wrapper = method -> (attempt, stages) -> {};
    assertThat(bank.payout(key).join().verdict()).isEqualTo("INTERNAL");
    wrapper =
        method -> {
          throw new IllegalStateException();
        };
    assertThat(bank.payout(key).join().verdict()).isEqualTo("INTERNAL");

    assertThat(bank.states(key)).containsExactly("RELEASED");
    assertThat(bank.starts).hasValue(0);
  }

  @Test
  void wrapperLearnsThatTheCommitFailed() {
    wrapper =
        method ->
            (attempt, stages) -> {
              seen.add(stages.runHandler());
              bank.execute("SET LOCAL application_name = 'doomed'");
              database.execute(
                  "SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE application_name = 'doomed'");
              seen.add(stages.finish());
            };

    assertThat(bank.transfer(key).join().verdict()).isEqualTo("NOT_APPLIED");

    Waiting.until(() -> seen.size() == 2);
    assertThat(seen).containsExactly(true, Completion.NOT_APPLIED);
  }

  @Test
  void mappedExceptionIsAStoredRefusalEvenAfterAnAnswer() {
    bank.onTransfer =
        (request, call) -> {
          TestBank.answer(call, bank.debit(request));
          throw new NoSuchElementException();
        };

    Exchange<TransferResponse> first = bank.transfer(key).join();
    Exchange<TransferResponse> second = bank.transfer(key).join();

    assertThat(List.of(first, second))
        .allSatisfy(
            answer -> {
              assertThat(answer.status().getDescription()).isEqualTo("no account");
              assertThat(answer.verdict()).isEqualTo("NOT_FOUND");
              assertThat(answer.message()).isNull();
            });
    assertThat(second.replayed()).isTrue();
    assertThat(bank.debits()).isEmpty();
    assertThat(reported).isEmpty();
  }

  @Test
  void exceptionIsNeverMappedToSuccessAndReachesTheListenerWhole() {
    ArithmeticException thrown = new ArithmeticException("card 4111");
    bank.onPayout =
        (request, call) -> {
          throw thrown;
        };

    assertThat(bank.payout(key).join().verdict()).isEqualTo("COMPLETION_UNKNOWN");
    assertThat(reported).containsExactly(thrown);
  }

  @Test
  void afterCommitRunsOnceWithThePoolAndOnlyAfterACommit() {
    Ledger.TypedBlock<String> block =
        attempt -> {
          seen.add(attempt.effect() + " " + attempt.number());
          insertDebit();
          attempt.afterCommit(
              () -> {
                throw new IllegalStateException();
              });
          attempt.afterCommit(() -> seen.add(bank.debits().size()));
          attempt.afterCommit(this::insertDebit);
          if (attempt.number() == 1) {
            throw new IOException();
          }
          return "receipt";
        };
    Command command =
        Command.of(
            Effect.TRANSACTIONAL, "tester", "test.Consumer/Debit", key, Codec.text(), "5 euros");

    List<Optional<String>> values =
        Stream.generate(() -> bank.ledger().runOnce(command, Codec.text(), block).value())
            .limit(3)
            .toList();

    assertThat(values)
        .containsExactly(Optional.empty(), Optional.of("receipt"), Optional.of("receipt"));
    assertThat(seen).containsExactly("TRANSACTIONAL 1", "TRANSACTIONAL 2", 1);
    assertThat(bank.debits()).hasSize(2);
    assertThat(reported).hasExactlyElementsOfTypes(IOException.class, IllegalStateException.class);
  }

  @Test
  void methodsAndCommandsHaveTheirOwnTimeoutAndRetention() {
    bank.payout(key).join();
    bank.transfer(key).join();
    Command command =
        Command.of(Effect.EXTERNAL, "tester", "test.Consumer/Debit", key, null)
            .withTimeout(Duration.ofMinutes(10))
            .withRetention(Duration.ofDays(3));
    bank.ledger().runOnce(command, attempt -> new byte[0]);

    assertThat(
            database.queryStrings(
                """
                SELECT round(extract(epoch FROM deadline - claim_time) / 60) || ' ' || (expire_time - complete_time)
                FROM opledger.operation WHERE key_hash = sha256(convert_to(?, 'UTF8')) ORDER BY method
                """,
                key))
        .containsExactly("120 30 days", "1 1 day", "10 3 days");
    assertThatThrownBy(() -> command.withTimeout(Duration.ZERO))
        .hasMessage("the timeout must be from 100ms to 7d, not 0ms");
  }

  private void insertDebit() {
    Unchecked.run(
        () -> {
          try (Connection connection = bank.ledger().dataSource().getConnection();
              Statement statement = connection.createStatement()) {
            statement.execute("INSERT INTO debit DEFAULT VALUES");
          }
        });
  }
}
