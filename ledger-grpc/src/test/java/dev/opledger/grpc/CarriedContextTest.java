package dev.opledger.grpc;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.opledger.Attempt;
import dev.opledger.Command;
import dev.opledger.Effect;
import dev.opledger.fixtures.Exchange;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Unchecked;
import dev.opledger.fixtures.Waiting;
import io.grpc.Context;
import io.grpc.Status;
import java.io.IOException;
import java.sql.Connection;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.UUID;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.ValueSource;
import org.postgresql.PGConnection;

/** Work on another thread that carries gRPC's {@code Context}, as a coroutine does. */
class CarriedContextTest {
  @AutoClose private static final TestDatabase database = TestDatabase.create();

  private final String key = UUID.randomUUID().toString();
  private final CompletableFuture<Context> handlersContext = new CompletableFuture<>();
  @AutoClose private final StubBank bank = new StubBank(database);

  @AutoClose("shutdownNow")
  private final ExecutorService elsewhere = Executors.newSingleThreadExecutor();

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void workThatWritesAndFailsOnceLeavesOneRow(boolean handlerWaitsForIt) {
    bank.handler =
        responder -> {
          int run = bank.starts.get();
          Callable<Void> work =
              () -> {
                if (!handlerWaitsForIt) {
                  Waiting.until(() -> bank.returns.get() == run);
                }
                bank.write(key);
                if (run == 1) {
                  responder.fail(Status.UNAVAILABLE);
                } else {
                  responder.succeed();
                }
                return null;
              };
          Future<Void> done = elsewhere.submit(Context.current().wrap(work));
          if (handlerWaitsForIt) {
            done.get();
          }
        };

    assertThat(bank.transfer(key).join().verdict()).isEqualTo("UNAVAILABLE");
    assertThat(bank.transfer(key).join().verdict()).isEqualTo("OK");

    assertThat(bank.entries(key)).isOne();
  }

  @Test
  void workSeesItsAttempt() {
    CompletableFuture<String> id = new CompletableFuture<>();
    bank.handler =
        responder -> {
          Callable<String> work = () -> Attempt.isActive() ? Attempt.current().operationId() : "";
          id.complete(elsewhere.submit(Context.current().wrap(work)).get());
          responder.succeed();
        };

    Exchange<?> answer = bank.transfer(key).join();

    assertThat(id).isCompletedWithValue(answer.operationId());
  }

  @Test
  void afterTheCommitSuchWorkGetsThePool() {
    writeAndThen(StubBank.Responder::succeed);
    assertThat(bank.transfer(key).join().verdict()).isEqualTo("OK");

    writeInTheHandlersContext();

    assertThat(bank.entries(key)).isEqualTo(2);
  }

  @ParameterizedTest
  @EnumSource(names = {"UNAVAILABLE", "FAILED_PRECONDITION"})
  void afterARollbackSuchWorkGetsAnError(Status.Code code) {
    writeAndThen(responder -> responder.fail(code.toStatus()));
    assertThat(bank.transfer(key).join().verdict()).isEqualTo(code.name());

    assertThatThrownBy(this::writeInTheHandlersContext).hasCauseInstanceOf(SQLException.class);

    assertThat(bank.entries(key)).isZero();
  }

  @Test
  void commitWaitsUntilSuchWorkHasClosedItsConnection() {
    bank.handler =
        responder -> {
          Callable<Void> work =
              () -> {
                Waiting.until(() -> bank.returns.get() == 1);
                try (Connection connection = bank.ledger.dataSource().getConnection();
                    Statement batch = connection.createStatement()) {
                  batch.addBatch("INSERT INTO entry VALUES ('" + key + "')");
                  responder.succeed();
                  // A ledger that does not wait has committed by the time that this query returns.
                  database.queryString("SELECT pg_sleep(0.2)");
                  batch.executeBatch();
                  bank.write(key);
                }
                return null;
              };
          Future<Void> unused = elsewhere.submit(Context.current().wrap(work));
        };

    assertThat(bank.transfer(key).join().verdict()).isEqualTo("OK");

    assertThat(bank.entries(key)).isEqualTo(2);
  }

  @Test
  void backgroundQueryThatOutlastsTheHandlerDoesNotFailTheAttempt() {
    String sleep = "SELECT pg_sleep(0.5)";
    bank.handler =
        responder -> {
          bank.write(key);
          elsewhere.execute(
              Context.current().fork().wrap(() -> Unchecked.run(() -> bank.execute(sleep))));
          String started = "SELECT count(*) FROM pg_stat_activity WHERE query = ?";
          Waiting.until(() -> database.queryLong(started, sleep) > 0);
          responder.succeed();
        };

    assertThat(bank.transfer(key).join().verdict()).isEqualTo("OK");

    assertThat(bank.entries(key)).isOne();
  }

  @Test
  void connectionThatAnotherThreadCouldNotResetIsNotLentAgain() {
    CompletableFuture<String> backend = new CompletableFuture<>();
    bank.handler =
        responder -> {
          Callable<String> work =
              () -> {
                Connection neverClosed = bank.ledger.dataSource().getConnection();
                neverClosed.setSchema("a_tenant");
                return String.valueOf(neverClosed.unwrap(PGConnection.class).getBackendPID());
              };
          backend.complete(elsewhere.submit(Attempt.current().wrap(work)).get());
          responder.succeed();
        };

    assertThat(bank.transfer(key).join().verdict()).isEqualTo("OK");

    String alive = "SELECT count(*) FROM pg_stat_activity WHERE pid::text = ?";
    Waiting.until(() -> database.queryLong(alive, backend.join()) == 0);
  }

  @Test
  void contextThatWasMadeEarlierDoesNotHideABlockOrItsStep() {
    CompletableFuture<Boolean> stepSawItself = new CompletableFuture<>();
    bank.handler =
        responder -> {
          Context earlier = Context.current().fork();
          bank.ledger.runOnce(
              Command.of(Effect.TRANSACTIONAL, "tester", "test.Jobs/Save", key, null),
              block -> {
                Context beforeStep = Context.current();
                block.step(
                    "charge",
                    "1 EUR",
                    step -> {
                      stepSawItself.complete(step.equals(beforeStep.call(Attempt::current)));
                      return new byte[0];
                    });
                earlier.run(() -> Unchecked.run(() -> bank.write(key)));
                throw new IOException();
              });
          responder.succeed();
        };

    assertThat(bank.call(Effect.EXTERNAL, key, null).join().verdict()).isEqualTo("OK");

    assertThat(stepSawItself).isCompletedWithValue(true);
    assertThat(bank.entries(key)).isZero();
  }

  @Test
  void anotherCallsWorkThatIsResumedOnThisThreadKeepsItsOwnAttempt() {
    CompletableFuture<Runnable> firstsWork = new CompletableFuture<>();
    bank.handler =
        responder -> {
          if (bank.starts.get() == 1) {
            Runnable work =
                () -> {
                  Unchecked.run(() -> bank.write(key));
                  responder.succeed();
                };
            firstsWork.complete(Context.current().wrap(work));
          } else {
            firstsWork.join().run();
            responder.fail(Status.INTERNAL);
          }
        };
    var first = bank.transfer(key);
    Waiting.until(firstsWork::isDone);

    assertThat(bank.transfer(key + "-2").join().verdict()).isEqualTo("INTERNAL");

    assertThat(first.join().verdict()).isEqualTo("OK");
    assertThat(bank.entries(key)).isOne();
  }

  @Test
  void callWhoseContextAnOuterInterceptorCancelsIsAnsweredAndNeverRuns() {
    bank.outerContext =
        context -> {
          Context.CancellableContext spent = context.withCancellation();
          spent.cancel(null);
          return spent;
        };

    var call = bank.transfer(key);

    Waiting.until(call::isDone);
    assertThat(call.join().verdict()).isEqualTo("LEDGER_UNAVAILABLE");
    Waiting.until(() -> "RELEASED".equals(bank.state(key)));
    assertThat(bank.starts).hasValue(0);
  }

  private void writeAndThen(StubBank.Handler answer) {
    bank.handler =
        responder -> {
          handlersContext.complete(Context.current());
          bank.write(key);
          answer.handle(responder);
        };
  }

  private void writeInTheHandlersContext() {
    handlersContext.join().run(() -> Unchecked.run(() -> bank.write(key)));
  }
}
