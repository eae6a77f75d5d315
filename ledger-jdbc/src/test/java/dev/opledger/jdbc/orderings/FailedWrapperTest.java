package dev.opledger.jdbc.orderings;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.opledger.AttemptWrapper;
import dev.opledger.Command;
import dev.opledger.Effect;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.internal.model.State;
import org.junit.jupiter.api.Test;

class FailedWrapperTest {
  @Test
  void errorWhileAWrapperIsPreparedKeepsNoPlace() {
    AttemptWrapper broken =
        method -> {
          throw new NoClassDefFoundError("a/missing/Tracer");
        };
    try (TestDatabase database = TestDatabase.create();
        SteeredLedger ledger = new SteeredLedger(database, broken)) {
      Command command = SteeredLedger.command(Effect.EXTERNAL, "key");

      assertThatThrownBy(() -> ledger.ledger.runOnce(command, attempt -> new byte[0]))
          .isInstanceOf(NoClassDefFoundError.class);

      ledger.awaitIdle();
      assertThat(ledger.operation("key").state()).isEqualTo(State.RELEASED);
    }
  }
}
