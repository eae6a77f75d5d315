package dev.opledger.jdbc.internal.connection;

import static java.nio.charset.StandardCharsets.UTF_8;

import dev.opledger.Command;
import dev.opledger.Effect;
import dev.opledger.Ledger;
import dev.opledger.Result;
import dev.opledger.fixtures.Waiting;
import java.util.UUID;

/** Work that does nothing, to show whether a ledger reaches its database. */
final class Commands {
  private Commands() {}

  static Result run(Ledger ledger, Effect effect, String key) {
    return ledger.runOnce(
        Command.of(effect, "tester", "test.Jobs/Run", key, new byte[0]),
        attempt -> key.getBytes(UTF_8));
  }

  static Result runNew(Ledger ledger, Effect effect) {
    return run(ledger, effect, UUID.randomUUID().toString());
  }

  static void awaitApplied(Ledger ledger, Effect effect) {
    Waiting.until(() -> runNew(ledger, effect) instanceof Result.Applied);
  }
}
