package dev.opledger.it.faults;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.opledger.Effect;
import dev.opledger.LedgerException;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestCitus;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.internal.store.Housekeeping;
import dev.opledger.jdbc.PostgresLedger;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** A worker of Citus is down while every lease goes on being renewed. */
@Tag(Slow.TAG)
class WorkerOutageTest {
  @AutoClose private final TestCitus citus = TestCitus.create(1);

  @Test
  void sweepSparesOverdueAttemptsForALeaseAfterTheWorkerIsBack() {
    TestDatabase database = citus.createDatabase();
    TestCitus.psql(database, PostgresLedger.citusDdl("opledger"));
    try (Stage stage = new Stage(database);
        Stage later = new Stage(database.atPort(database.port()))) {
      Housekeeping witness = stage.storage().housekeeping();
      Teller owner = stage.direct();
      Teller.Pause running = owner.pause("k");
      var unused = owner.send(Effect.EXTERNAL, "k");
      running.awaitReached();
      stage.expire("k");

      citus.workers().get(0).stop();
      assertThatThrownBy(() -> witness.sweep(10)).isInstanceOf(LedgerException.class);
      citus.workers().get(0).start();

      assertThat(witness.sweep(10)).isEmpty();
      assertThat(later.storage().housekeeping().sweep(10)).hasSize(1);
    }
  }
}
