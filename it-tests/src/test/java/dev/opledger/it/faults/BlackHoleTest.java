package dev.opledger.it.faults;

import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.Effect;
import dev.opledger.fixtures.Relay.Cut;
import dev.opledger.fixtures.Relay.Fault;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.Trip;
import dev.opledger.fixtures.Waiting;
import dev.opledger.it.faults.Teller.Pause;
import dev.opledger.it.faults.Teller.Told;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.function.Predicate;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** The network to the database swallows everything, closes included, and later comes back. */
@Tag(Slow.TAG)
class BlackHoleTest {
  private static final Duration DATABASE_TIMEOUT = Duration.ofSeconds(2);
  private static final Duration TIMEOUT = Duration.ofSeconds(5);

  /** For a busy machine. What this test guards against is a wait with no limit. */
  private static final Duration SLACK = Duration.ofSeconds(5);

  @AutoClose private final Stage stage = new Stage();
  private final List<Cut> held = new ArrayList<>();

  /** Each call is stopped at another round trip, and none of them ever hears back. */
  @Test
  void callsFailInTimeNothingLeaksAndServiceResumes() {
    Set<Thread> before = ledgerThreads();
    Teller teller =
        stage.behindRelay(ledger -> ledger.databaseTimeout(DATABASE_TIMEOUT).timeout(TIMEOUT));
    teller.retry(Effect.TRANSACTIONAL, "warm-up");
    Pause committing = teller.pause("committing");
    Pause paid = teller.pause("paid");
    var inCommit = teller.send(Effect.TRANSACTIONAL, "committing");
    var inOutcome = teller.send(Effect.EXTERNAL, "paid");
    committing.awaitReached();
    paid.awaitReached();
    var inBegin = stopAt(teller, "beginning", trip -> trip.statements().contains("BEGIN"));
    teller.beforeAnswering = () -> teller.bank.execute("SELECT 'second statement'");
    var inStatement = stopAt(teller, "working", trip -> trip.mentions("second statement"));
    teller.beforeAnswering = () -> {};

    stage.relay.blackHole();
    long startNanos = System.nanoTime();
    committing.resume();
    paid.resume();
    var inClaim = teller.send(Effect.TRANSACTIONAL, "new");
    var inExternalClaim = teller.send(Effect.EXTERNAL, "new payout");

    assertTold(inClaim, "LEDGER_UNAVAILABLE", startNanos, DATABASE_TIMEOUT);
    assertTold(inExternalClaim, "LEDGER_UNAVAILABLE", startNanos, DATABASE_TIMEOUT);
    assertTold(inOutcome, "OK", startNanos, DATABASE_TIMEOUT);
    assertTold(inCommit, "COMPLETION_UNKNOWN", startNanos, DATABASE_TIMEOUT.multipliedBy(2));
    assertTold(inBegin, "NOT_APPLIED", startNanos, TIMEOUT.plus(DATABASE_TIMEOUT));
    assertTold(inStatement, "NOT_APPLIED", startNanos, TIMEOUT.plus(DATABASE_TIMEOUT));
    Waiting.until(() -> !teller.bank.ledger().isHealthy());
    // The application's pool has no socket timeout, so only the ledger can free these.
    Waiting.until(() -> teller.bank.borrowedConnections() == 0);
    Waiting.until(() -> ledgerThreads().stream().noneMatch(BlackHoleTest::isHandlerInDriver));

    stage.relay.heal();
    held.forEach(Cut::release);

    teller.awaitIdle();
    Waiting.until(teller.bank.ledger()::isHealthy);
    for (String key : List.of("committing", "beginning", "working", "new")) {
      assertAppliedOnce(teller, Effect.TRANSACTIONAL, key);
    }
    assertAppliedOnce(teller, Effect.EXTERNAL, "paid");
    assertAppliedOnce(teller, Effect.EXTERNAL, "new payout");
    teller.close();
    Waiting.until(() -> stage.relay.connections() == 0 && before.containsAll(ledgerThreads()));
  }

  /** PostgreSQL keeps a transaction's timer running when it is merely given another limit. */
  @Test
  void locksOfAVanishedHandlerEndWithItsTimeoutWhateverTheDatabaseAllows() {
    String timeouts =
        "SELECT name FROM pg_settings WHERE name ~ '^(statement|transaction|idle_in.*)_timeout'";
    for (String setting : stage.query(timeouts)) {
      stage.database.execute(
          "ALTER DATABASE %s SET %s = '1h'".formatted(stage.database.name(), setting));
    }
    Duration timeout = Duration.ofSeconds(3);
    Teller vanishing =
        stage.behindRelay(ledger -> ledger.timeout(timeout).databaseTimeout(DATABASE_TIMEOUT));
    Teller survivor = stage.direct();
    stage.database.execute("CREATE TABLE account AS SELECT 0 AS balance");
    survivor.beforeAnswering = () -> survivor.bank.execute("UPDATE account SET balance = 1");
    vanishing.beforeAnswering =
        () -> {
          vanishing.bank.execute("UPDATE account SET balance = 2");
          stage.relay.blackHole();
        };
    Pause holding = vanishing.pause("k");
    var unused = vanishing.send(Effect.TRANSACTIONAL, "k");
    holding.awaitReached();
    long startNanos = System.nanoTime();

    assertTold(survivor.send(Effect.TRANSACTIONAL, "other"), "OK", startNanos, timeout);

    assertThat(stage.effects("k")).isEmpty();
  }

  private CompletableFuture<Told> stopAt(Teller teller, String key, Predicate<Trip> trip) {
    Cut cut = stage.relay.cutNext(trip, Fault.REQUEST_HELD);
    held.add(cut);
    var pending = teller.send(Effect.TRANSACTIONAL, key);
    cut.await();
    return pending;
  }

  private static void assertTold(
      CompletableFuture<Told> call, String verdict, long startNanos, Duration limit) {
    Duration left = limit.plus(SLACK).minusNanos(System.nanoTime() - startNanos);
    assertThat(call).succeedsWithin(left).extracting(Told::verdict).isEqualTo(verdict);
  }

  private void assertAppliedOnce(Teller teller, Effect effect, String key) {
    Told told = teller.retry(effect, key);
    assertThat(stage.effects(key, teller)).as(key).containsExactly(told.receipt());
  }

  private static Set<Thread> ledgerThreads() {
    return Thread.getAllStackTraces().keySet().stream()
        .filter(thread -> thread.getName().startsWith("opledger"))
        .collect(Collectors.toSet());
  }

  private static boolean isHandlerInDriver(Thread thread) {
    return thread.getName().contains("handler")
        && Stream.of(thread.getStackTrace())
            .anyMatch(frame -> frame.getClassName().startsWith("org.postgresql"));
  }
}
