package dev.opledger.jdbc;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.opledger.Command;
import dev.opledger.Effect;
import dev.opledger.Ledger;
import dev.opledger.Result;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.internal.Engine;
import dev.opledger.internal.model.Identity;
import dev.opledger.internal.model.Operation;
import java.io.IOException;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;

class CommandLabelsTest {
  @AutoClose private final TestDatabase database = TestDatabase.forStore();

  @AutoClose
  private final PostgresLedger ledger =
      PostgresLedger.builder(database.url()).transactions(database.pool(2)).start();

  private final Command order = Command.of(Effect.TRANSACTIONAL, "ann", "a.B/Order", "k", null);

  @Test
  void labelsAreStoredAsShortLinesAndFollowTheLatestAttempt() {
    ledger.runOnce(
        order.withLabel("try", "1"),
        attempt -> {
          throw new IOException();
        });
    ledger.runOnce(
        order.withLabel("note", "a=b\nc\0").withLabel("long", "é".repeat(300)),
        attempt -> new byte[0]);

    assertThat(labelsOf("a.B/Order")).isEqualTo(Map.of("note", "a=b c ", "long", "é".repeat(256)));
    assertThat(database.queryString("SELECT labels FROM opledger.operation"))
        .isEqualTo("long=" + "é".repeat(256) + "\nnote=a=b c ");
  }

  @Test
  void stepShowsItsInputUntilThatIsErasedAndItsResultStaysForTheRetry() {
    Ledger.Block block =
        attempt -> {
          byte[] charge =
              attempt.step("charge", "1000 EUR", step -> new byte[] {(byte) attempt.number()});
          if (attempt.number() == 1) {
            throw new IOException();
          }
          return charge;
        };
    ledger.runOnce(order.withLabel("customer", "ann"), block);
    assertThat(labelsOf("a.B/Order#charge")).isEqualTo(Map.of("input", "1000 EUR"));

    Engine.of(ledger).inspection().redact(Identity.of("k", "ann", "a.B/Order"), "asked", "olga");

    assertThat(database.queryLong("SELECT count(labels) FROM opledger.operation")).isZero();
    assertThat(((Result.Applied) ledger.runOnce(order, block)).response().orElseThrow())
        .containsExactly(1);
  }

  @Test
  void settledRowMayLoseItsLabelsButNotGetOthersOrChangeWithThem() {
    ledger.runOnce(order.withLabel("customer", "ann"), attempt -> new byte[0]);

    for (String change : List.of("labels = 'customer=ben'", "labels = NULL, attempt = 2")) {
      assertThatThrownBy(() -> database.execute("UPDATE opledger.operation SET " + change))
          .rootCause()
          .hasMessageContaining("cannot be changed");
    }
  }

  @Test
  void ninthLabelAndMalformedNameAreRefused() {
    Command full = order;
    for (int i = 0; i < 8; i++) {
      full = full.withLabel("label" + i, "");
    }
    Command eight = full.withLabel("label0", "again");

    assertThatThrownBy(() -> eight.withLabel("ninth", "")).hasMessageContaining("at most 8");
    assertThatThrownBy(() -> order.withLabel("a=b", "")).hasMessageContaining("a label's name");
    assertThat(eight.toString()).doesNotContain("again");
  }

  private Map<String, String> labelsOf(String method) {
    Operation operation =
        Engine.of(ledger)
            .inspection()
            .find(Identity.of("k", "ann", method).id())
            .orElseThrow()
            .operation();
    return operation.labels().values();
  }
}
