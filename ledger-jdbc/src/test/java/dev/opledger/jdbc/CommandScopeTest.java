package dev.opledger.jdbc;

import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.Command;
import dev.opledger.Effect;
import dev.opledger.Result;
import dev.opledger.fixtures.TestDatabase;
import java.time.Duration;
import java.util.UUID;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;

/** One caller's name under several tenants, with one key and one request. */
class CommandScopeTest {
  @AutoClose private static final TestDatabase database = TestDatabase.forStore();

  private final AtomicInteger runs = new AtomicInteger();
  private final Command command =
      Command.of(Effect.EXTERNAL, "alice", "pay.Pay/Send", UUID.randomUUID().toString(), null);
  @AutoClose private final PostgresLedger ledger = PostgresLedger.builder(database.url()).start();

  @Test
  void anotherScopeGetsKeyReusedAndTheFirstItsReplay() {
    run(command.withScope("acme"));

    assertThat(run(command.withScope("globex"))).isInstanceOf(Result.KeyReused.class);
    assertReplaysTheFirstRun(command.withScope("acme"));
  }

  @Test
  void commandWithNoScopeDoesNotGetAScopedAnswer() {
    run(command.withScope("acme"));

    assertThat(run(command)).isInstanceOf(Result.KeyReused.class);
  }

  @Test
  void keyThatWasStoredWithNoScopeReplaysForAnyUnderTheSameId() {
    Result first = run(command);

    assertReplaysTheFirstRun(command.withScope("acme"));
    assertReplaysTheFirstRun(command.withScope("globex"));
    assertThat(run(command.withScope("acme")).operationId()).isEqualTo(first.operationId());
  }

  @Test
  void laterSettingsKeepTheScope() {
    Duration hour = Duration.ofHours(1);
    run(command.withScope("acme").withTimeout(hour).withRetention(hour));

    assertThat(run(command.withScope("globex"))).isInstanceOf(Result.KeyReused.class);
  }

  private Result run(Command sent) {
    return ledger.runOnce(sent, attempt -> new byte[] {(byte) runs.incrementAndGet()});
  }

  private void assertReplaysTheFirstRun(Command sent) {
    assertThat(run(sent))
        .isInstanceOfSatisfying(
            Result.Applied.class,
            applied -> assertThat(applied.response()).contains(new byte[] {1}));
  }
}
