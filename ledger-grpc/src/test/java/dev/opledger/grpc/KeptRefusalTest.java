package dev.opledger.grpc;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.opledger.Attempt;
import dev.opledger.fixtures.Exchange;
import dev.opledger.fixtures.TestDatabase;
import io.grpc.Status;
import java.io.IOException;
import java.sql.SQLException;
import java.util.List;
import java.util.UUID;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** A handler saves a wrong PIN, asks for its writes to be kept, and refuses. */
class KeptRefusalTest {
  @AutoClose private static final TestDatabase database = TestDatabase.forStore();

  private final String key = UUID.randomUUID().toString();
  @AutoClose private final StubBank bank = new StubBank(database);

  @ParameterizedTest
  @EnumSource(
      names = {
        "INVALID_ARGUMENT",
        "NOT_FOUND",
        "ALREADY_EXISTS",
        "FAILED_PRECONDITION",
        "OUT_OF_RANGE",
        "ABORTED",
        "UNAUTHENTICATED",
        "PERMISSION_DENIED",
        "UNIMPLEMENTED"
      })
  void refusalCommitsWithItsWritesAndIsReplayed(Status.Code code) {
    Status refusal = code.toStatus().withDescription("wrong PIN");

    Exchange<?> first = saveAndThen(responder -> responder.fail(refusal));
    assertThat(bank.entries(key)).as("rows").isOne();
    Exchange<?> retry = bank.transfer(key).join();

    for (Exchange<?> answer : List.of(first, retry)) {
      assertThat(answer.verdict()).isEqualTo(code.name());
      assertThat(answer.status().getDescription()).isEqualTo("wrong PIN");
    }
    assertThat(first.replayed()).isFalse();
    assertThat(retry.replayed()).isTrue();
    assertThat(bank.state(key)).isEqualTo("REJECTED");
    assertThat(bank.starts).hasValue(1);
  }

  @ParameterizedTest
  @EnumSource(names = {"UNAVAILABLE", "INTERNAL", "RESOURCE_EXHAUSTED", "DEADLINE_EXCEEDED"})
  void otherFailureStillRollsBack(Status.Code code) {
    assertRolledBack(saveAndThen(responder -> responder.fail(code.toStatus())), code.name());
  }

  @Test
  void exceptionRollsBack() {
    Exchange<?> answer =
        saveAndThen(
            responder -> {
              throw new IOException();
            });

    assertRolledBack(answer, "INTERNAL");
  }

  @Test
  void exceptionAfterTheRefusalRollsBack() {
    Exchange<?> answer =
        saveAndThen(
            responder -> {
              responder.fail(Status.FAILED_PRECONDITION);
              throw new IOException();
            });

    assertRolledBack(answer, "INTERNAL");
  }

  @Test
  void refusalThatIsDeclaredNotAppliedRollsBack() {
    Exchange<?> answer =
        saveAndThen(
            responder -> {
              Attempt.current().declareNotApplied();
              responder.fail(Status.FAILED_PRECONDITION);
            });

    assertRolledBack(answer, "FAILED_PRECONDITION");
  }

  @Test
  void refusalIsNotStoredIfItsWritesCannotCommit() {
    Exchange<?> answer =
        saveAndThen(
            responder -> {
              assertThatThrownBy(() -> bank.execute("SELECT 1 / 0"))
                  .isInstanceOf(SQLException.class);
              responder.fail(Status.FAILED_PRECONDITION);
            });

    assertRolledBack(answer, "NOT_APPLIED");
  }

  @Test
  void successCommitsAsEver() {
    assertThat(saveAndThen(StubBank.Responder::succeed).verdict()).isEqualTo("OK");

    assertThat(bank.entries(key)).isOne();
    assertThat(bank.state(key)).isEqualTo("COMMITTED");
  }

  private Exchange<?> saveAndThen(StubBank.Handler ending) {
    bank.handler =
        responder -> {
          bank.write(key);
          Attempt.current().keepWritesOnRefusal();
          ending.handle(responder);
        };
    return bank.transfer(key).join();
  }

  private void assertRolledBack(Exchange<?> answer, String verdict) {
    assertThat(answer.verdict()).isEqualTo(verdict);
    assertThat(bank.entries(key)).as("rows").isZero();
    assertThat(bank.state(key)).isEqualTo("RELEASED");
  }
}
