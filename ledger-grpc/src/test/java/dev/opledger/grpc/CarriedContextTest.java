package dev.opledger.grpc;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.opledger.Attempt;
import dev.opledger.fixtures.Exchange;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Unchecked;
import dev.opledger.fixtures.Waiting;
import io.grpc.Context;
import io.grpc.Status;
import java.sql.SQLException;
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
