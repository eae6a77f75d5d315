package dev.opledger.jdbc;

import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.Attempt;
import dev.opledger.Command;
import dev.opledger.Effect;
import dev.opledger.Reason;
import dev.opledger.Result;
import dev.opledger.fixtures.Relay;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Trip;
import dev.opledger.fixtures.Waiting;
import java.io.IOException;
import java.time.Duration;
import java.time.Instant;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Function;
import java.util.stream.Stream;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** The library, too, starts nothing that it expects to end unknown. */
class PauseTest {
  @AutoClose private final TestDatabase database = TestDatabase.forStore();
  private final AtomicInteger charges = new AtomicInteger();

  @Test
  void stepThatKeepsEndingUnknownIsPausedAndItsParentsAreNotApplied() {
    try (PostgresLedger ledger =
        PostgresLedger.builder(database.url())
            .transactions(database.pool(2))
            .pauseAfter(2)
            .start()) {
      Function<String, Result> order =
          key ->
              ledger.runOnce(
                  Command.of(Effect.TRANSACTIONAL, "ann", "a.B/Order", key, null),
                  attempt -> attempt.step("charge", "5 EUR", this::hangUp));
      assertThat(Stream.of("a", "b").map(order)).allMatch(Result.Unknown.class::isInstance);

      // On a slow machine some of these are trials.
      List<Result> later = Stream.of("c", "d", "e", "f").map(order).toList();

      assertThat(later)
          .anyMatch(
              result ->
                  result instanceof Result.Retry retry && retry.reason() == Reason.NOT_APPLIED);
      assertThat(
              database.queryLong(
                  "SELECT count(*) FROM opledger.operation WHERE parent_method IS NOT NULL"))
          .isEqualTo(charges.get());
    }
  }

  @ParameterizedTest
  @CsvSource({"EXTERNAL, 0", "TRANSACTIONAL, 1"})
  void externalHandlerWhoseClaimTookATenthOfItsTimeoutIsNotStarted(Effect effect, int starts) {
    try (Relay relay = Relay.to(database.port());
        PostgresLedger ledger =
            PostgresLedger.builder(database.atPort(relay.port()).url())
                .transactions(database.pool(2))
                .start()) {
      Command command =
          Command.of(effect, "ann", "a.B/C", "k", null).withTimeout(Duration.ofSeconds(10));
      Relay.Cut claim = relay.cutNext(Trip.Kind.CLAIM, Relay.Fault.REQUEST_HELD);
      var result = CompletableFuture.supplyAsync(() -> ledger.runOnce(command, this::hangUp));
      claim.await();
      Instant tooLate = Instant.now().plusSeconds(1);
      Waiting.until(() -> Instant.now().isAfter(tooLate));

      claim.deliver();

      assertThat(((Result.Retry) result.join()).reason()).isEqualTo(Reason.NOT_APPLIED);
      assertThat(charges).hasValue(starts);
    }
  }

  private byte[] hangUp(Attempt attempt) throws IOException {
    charges.incrementAndGet();
    throw new IOException("the provider hung up");
  }
}
