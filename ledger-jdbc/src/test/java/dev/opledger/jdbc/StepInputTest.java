package dev.opledger.jdbc;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.catchThrowable;

import dev.opledger.Attempt;
import dev.opledger.Command;
import dev.opledger.Effect;
import dev.opledger.Ledger;
import dev.opledger.RejectedException;
import dev.opledger.Result;
import dev.opledger.StepException;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestDatabase;
import java.io.IOException;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.SQLException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.atomic.AtomicReference;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** A handler charges a price and saves an order, and the price moves between its attempts. */
class StepInputTest {
  private static final int MAX_STEPS = 1_000;

  @AutoClose private static final TestDatabase database = TestDatabase.forStore();
  @AutoClose private static PostgresLedger ledger;

  private final String key = UUID.randomUUID().toString();
  private final Command command =
      Command.of(Effect.TRANSACTIONAL, "alice", "shop.Shop/PlaceOrder", key, null);
  private final List<String> charges = new CopyOnWriteArrayList<>();

  @BeforeAll
  static void start() {
    database.execute("CREATE TABLE purchase (key text, price text)");
    ledger = PostgresLedger.builder(database.url()).transactions(database.pool(2)).start();
  }

  @Test
  void movedPriceSavesNoOrderAndTheOriginalPriceFinishesIt() {
    chargeAndFail("1000 EUR");

    Result moved = order("1200 EUR");

    assertThat(orders()).isEmpty();
    assertThat(moved).isInstanceOf(Result.Unknown.class);
    assertThat(order("1000 EUR")).isInstanceOf(Result.Applied.class);
    assertThat(orders()).containsExactly("1000 EUR");
    assertThat(charges).containsExactly("1000 EUR");
  }

  @Test
  void handlerThatCatchesTheMismatchStillSavesNoOrder() {
    chargeAndFail("1000 EUR");
    AtomicReference<Throwable> caught = new AtomicReference<>();

    Result moved =
        ledger.runOnce(
            command,
            attempt -> {
              caught.set(catchThrowable(() -> charge(attempt, "1200 EUR")));
              return save("1200 EUR");
            });

    assertThat(orders()).isEmpty();
    assertThat(moved).isInstanceOf(Result.Unknown.class);
    assertThat(caught.get())
        .isInstanceOfSatisfying(StepException.class, e -> assertThat(e.isApplied()).isFalse())
        .hasMessageNotContaining("EUR");
    assertThat(charges).containsExactly("1000 EUR");
  }

  @Test
  void handlerCannotRefuseOverAMismatchEvenIfItDeclaresItsStepsUndone() {
    chargeAndFail("1000 EUR");

    Result moved =
        ledger.runOnce(
            command,
            attempt -> {
              var unused = catchThrowable(() -> charge(attempt, "1200 EUR"));
              attempt.declareStepsUndone();
              throw new RejectedException("the price has moved");
            });

    assertThat(moved).isInstanceOf(Result.Unknown.class);
    assertThat(order("1000 EUR")).isInstanceOf(Result.Applied.class);
  }

  /** The values come from sha256sum. If one changes, stored steps stop matching their input. */
  @ParameterizedTest
  @CsvSource({
    "1000 EUR, 513b2f7463d2acd42a12eacf4be93c768eda07eea428d910625908c9a67a40f1",
    "1200 €, 221260629142a66fd11b6a4575c691e26c3b96d66a8b8fc4e77a272eee75bd84"
  })
  void stepsDigestIsTheSha256OfItsInputsUtf8(String input, String hex) {
    order(input);

    assertThat(
            database.queryString(
                """
                SELECT encode(request_digest, 'hex') FROM opledger.operation
                WHERE key_hash = sha256(convert_to(?, 'UTF8')) AND parent_method IS NOT NULL
                """,
                key))
        .isEqualTo(hex);
  }

  @Test
  void stepThatWasStoredWithTheDigestOfNothingMatchesAnyInput() {
    chargeAndFail("1000 EUR");
    // A settled row cannot be updated, so it is replaced.
    database.execute(
        """
        CREATE TEMP TABLE step AS SELECT * FROM opledger.operation
        WHERE key_hash = sha256('%1$s') AND parent_method IS NOT NULL;
        UPDATE step SET request_digest = sha256('');
        DELETE FROM opledger.operation WHERE key_hash = sha256('%1$s') AND parent_method IS NOT NULL;
        INSERT INTO opledger.operation TABLE step
        """
            .formatted(key));

    assertThat(order("1200 EUR")).isInstanceOf(Result.Applied.class);

    assertThat(charges).containsExactly("1000 EUR");
  }

  @Test
  void releasedStepTakesTheNewInputAndIsThenBoundToIt() {
    Ledger.Block unreachable =
        step -> {
          step.declareNotApplied();
          throw new IOException();
        };
    ledger.runOnce(command, attempt -> attempt.step("charge", "1000 EUR", unreachable));

    chargeAndFail("1200 EUR");

    assertThat(order("1000 EUR")).isInstanceOf(Result.Unknown.class);
    assertThat(order("1200 EUR")).isInstanceOf(Result.Applied.class);
    assertThat(charges).containsExactly("1200 EUR");
    assertThat(orders()).containsExactly("1200 EUR");
  }

  @Test
  void refusedStepReplaysItsRefusalForAnyInput() {
    Ledger.Block declined =
        step -> {
          throw new RejectedException("card stolen");
        };
    ledger.runOnce(
        command,
        attempt -> {
          var unused = catchThrowable(() -> attempt.step("charge", "1000 EUR", declined));
          throw new IOException();
        });

    Result moved = order("1200 EUR");

    assertThat(moved).isEqualTo(new Result.Rejected(moved.operationId(), "card stolen", false));
    assertThat(charges).isEmpty();
  }

  @Test
  void emptyInputIsRefusedBeforeTheBlockRuns() {
    Result result = order("");

    assertThat(charges).isEmpty();
    assertThat(result)
        .isInstanceOfSatisfying(
            Result.Retry.class,
            retry -> assertThat(retry.cause()).isInstanceOf(IllegalArgumentException.class));
  }

  @Test
  @Tag(Slow.TAG)
  void stepAfterTheThousandthIsRefusedInThatAttemptAndTheNext() {
    Command patient = command.withTimeout(Duration.ofMinutes(10));
    List<Throwable> refusals = new ArrayList<>();

    ledger.runOnce(
        patient,
        attempt -> {
          runSteps(attempt);
          refusals.add(catchThrowable(() -> charge(attempt, "1 EUR")));
          throw new IOException();
        });
    Result retry =
        ledger.runOnce(
            patient,
            attempt -> {
              refusals.add(catchThrowable(() -> charge(attempt, "1 EUR")));
              runSteps(attempt);
              return new byte[0];
            });

    assertThat(charges).isEmpty();
    assertThat(refusals).hasSize(2).hasOnlyElementsOfType(IllegalStateException.class);
    assertThat(retry).isInstanceOf(Result.Applied.class);
  }

  private static void runSteps(Attempt attempt) throws RejectedException {
    for (int i = 0; i < MAX_STEPS; i++) {
      attempt.step("item-" + i, "1 EUR", step -> new byte[0]);
    }
  }

  private void chargeAndFail(String price) {
    Result result =
        ledger.runOnce(
            command,
            attempt -> {
              charge(attempt, price);
              throw new IOException();
            });
    assertThat(result).isInstanceOf(Result.Retry.class);
    assertThat(charges).containsExactly(price);
  }

  private Result order(String price) {
    return ledger.runOnce(
        command,
        attempt -> {
          charge(attempt, price);
          return save(price);
        });
  }

  private void charge(Attempt attempt, String price) throws RejectedException {
    Ledger.Block provider =
        step -> {
          charges.add(price);
          return new byte[0];
        };
    attempt.step("charge", price, provider);
  }

  private byte[] save(String price) throws SQLException {
    try (Connection connection = ledger.dataSource().getConnection();
        PreparedStatement insert =
            connection.prepareStatement("INSERT INTO purchase VALUES (?, ?)")) {
      insert.setString(1, key);
      insert.setString(2, price);
      insert.execute();
    }
    return new byte[0];
  }

  private List<String> orders() {
    return database.queryStrings("SELECT price FROM purchase WHERE key = ?", key);
  }
}
