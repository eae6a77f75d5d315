package dev.opledger.harness.bench;

import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.opledger.fixtures.TestDatabase;
import org.junit.jupiter.api.Test;

/** The benchmark's checks can fail, so a contender cannot win by doing less. */
final class BenchChecksTest {
  @Test
  void unprotectedContenderAndMiscountedEffectsAreCaught() {
    try (TestDatabase database = TestDatabase.create()) {
      Teller teller = new Teller(database);
      try (Contender bare = Contender.bare(new Contender.Site(database, teller, 2))) {
        Load load = bare.load();
        teller.audit(load.runCount(3, Call::transfer).answered());

        Call<?, ?> doubled = Call.transfer();
        load.runCount(2, () -> doubled);
        Tally.Counter oneLost = new Tally.Counter();
        oneLost.add(doubled.key());
        oneLost.add(Call.transfer().key());
        assertThatThrownBy(() -> teller.audit(oneLost.take())).hasMessageContaining("the effects");

        assertThatThrownBy(() -> Lane.requireProtection(load, teller, Call::payout))
            .hasMessageContaining("the effects");
        assertThatThrownBy(() -> Lane.requireProtection(load, teller, Call::transfer))
            .hasMessageContaining("another answer");
      }
    }
  }
}
