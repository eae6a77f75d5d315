package dev.opledger.grpc.internal.admin;

import static dev.opledger.grpc.internal.admin.Rig.eventually;
import static dev.opledger.grpc.internal.admin.Rig.succeed;
import static dev.opledger.grpc.internal.admin.Rig.unknown;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.tuple;

import dev.opledger.Command;
import dev.opledger.Effect;
import dev.opledger.fixtures.Slow;
import dev.opledger.jdbc.LedgerMetrics;
import dev.opledger.jdbc.PostgresLedger;
import io.micrometer.core.instrument.Counter;
import io.micrometer.core.instrument.MeterRegistry;
import io.micrometer.core.instrument.simple.SimpleMeterRegistry;
import java.time.Duration;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

@Tag(Slow.TAG)
class MetricsTest {
  @AutoClose private final Rig rig = new Rig();
  private final MeterRegistry registry = new SimpleMeterRegistry();

  @Test
  void callsAreCountedByMethodAndResultAndTheQueueIsGauged() {
    PostgresLedger ledger = measured(rig.ledger());
    succeed(ledger, "k", "p");
    succeed(ledger, "k", "p");
    succeed(ledger, "k", "p");
    ledger.runOnce(
        Command.of(Effect.EXTERNAL, "alice", Rig.PAYOUT, "k", new byte[1]), attempt -> new byte[0]);
    unknown(ledger, "lost");
    rig.database.execute(
        "UPDATE opledger.operation SET claim_time = now() - interval '1 hour' WHERE outcome IS NULL");

    eventually()
        .untilAsserted(
            () -> {
              assertThat(registry.get("opledger.calls").tag("method", Rig.PAYOUT).counters())
                  .extracting(counter -> counter.getId().getTag("result"), Counter::count)
                  .containsExactlyInAnyOrder(
                      tuple("executed", 1.0),
                      tuple("replayed", 2.0),
                      tuple("key_reused", 1.0),
                      tuple("completion_unknown", 1.0));
              assertThat(gauge("opledger.unknown")).isEqualTo(1);
              assertThat(gauge("opledger.unknown.age")).isBetween(3590.0, 3700.0);
              assertThat(gauge("opledger.in.progress")).isZero();
              assertThat(gauge("opledger.calls.active")).isZero();
              assertThat(gauge("opledger.healthy")).isEqualTo(1);
              assertThat(gauge("opledger.pool.idle")).isPositive();
            });
    assertThat(registry.get("opledger.database").tag("kind", "claim").timer().count()).isPositive();
  }

  @Test
  void purgesAndSweepsAreCounted() {
    PostgresLedger ledger =
        measured(
            rig.ledger(
                builder -> builder.lease(Duration.ofSeconds(1)).retention(Duration.ofMillis(100))));
    // An alert on an increase misses a counter that first appears at 1.
    assertThat(registry.get("opledger.swept").counters()).hasSize(2);
    assertThat(registry.get("opledger.ambiguous.commits").counters()).hasSize(3);
    succeed(ledger, "k", "p");
    eventually().until(() -> registry.get("opledger.purged").counter().count() == 1);

    unknown(ledger, "abandoned");
    rig.database.execute(
        "UPDATE opledger.operation SET state = 'IN_PROGRESS', cause = NULL, owner_instance = 1");
    eventually()
        .until(
            () -> registry.counter("opledger.swept", "state", "completion_unknown").count() >= 1);
  }

  @Test
  void aQueueThatCannotBeReadIsNotReportedAsEmpty() {
    measured(rig.ledger());
    rig.database.execute("ALTER SCHEMA opledger RENAME TO gone");

    assertThat(gauge("opledger.unknown")).isNaN();
    eventually().until(() -> gauge("opledger.healthy") == 0);
  }

  @Test
  void methodLabelsAreBounded() {
    PostgresLedger ledger = measured(rig.ledger());
    for (int i = 0; i < 250; i++) {
      ledger.runOnce(
          Command.of(Effect.EXTERNAL, "alice", "a.B/M" + i, "k", new byte[0]),
          attempt -> new byte[0]);
    }

    eventually()
        .until(
            () ->
                registry.get("opledger.calls").counters().stream().mapToDouble(Counter::count).sum()
                    == 250);
    assertThat(registry.get("opledger.calls").counters()).hasSizeLessThan(210);
    assertThat(registry.get("opledger.calls").tag("method", "other").counter().count())
        .isGreaterThan(40);
  }

  private PostgresLedger measured(PostgresLedger ledger) {
    new LedgerMetrics(ledger).bindTo(registry);
    return ledger;
  }

  private double gauge(String name) {
    return registry.get(name).gauge().value();
  }
}
