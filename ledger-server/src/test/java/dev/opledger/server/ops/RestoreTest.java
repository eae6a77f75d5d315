package dev.opledger.server.ops;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.Attempt;
import dev.opledger.Command;
import dev.opledger.Effect;
import dev.opledger.Result;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.grpc.internal.admin.Rig;
import dev.opledger.jdbc.PostgresLedger;
import dev.opledger.v1.ListOperationsRequest;
import java.io.IOException;
import java.nio.file.Path;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.SQLException;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledIfSystemProperty;
import org.junit.jupiter.api.io.TempDir;

/** Runs every {@code sh} block of docs/reference/backup.md, with PostgreSQL's own programs. */
@EnabledIfSystemProperty(
    named = "opledger.pg.clients",
    matches = ".+",
    disabledReason = "needs -Dopledger.pg.clients=DIR")
class RestoreTest {
  private static final int LATER_KEYS = 11;

  @AutoClose private final TestDatabase old = TestDatabase.create();
  @AutoClose private final Rig restored = new Rig(TestDatabase.create());
  @AutoClose private final TestDatabase merelyRestored = TestDatabase.create();
  private final List<String> payments = new CopyOnWriteArrayList<>();
  @TempDir private Path directory;

  @Test
  void afterTheProcedureNothingIsPaidTwiceAndLostOrdersAreSavedAgain() throws Exception {
    Path clients = Path.of(System.getProperty("opledger.pg.clients"));
    ManualShell shell =
        new ManualShell(
            "docs/reference/backup.md",
            directory,
            clients.resolve("psql"),
            clients.resolve("pg_dump"),
            clients.resolve("pg_restore"));
    shell.set("OLD", url(old));
    old.execute("CREATE TABLE orders (name text)");
    try (PostgresLedger ledger = start(old)) {
      callEachKind(ledger, "early");
      ledger.runOnce(
          Rig.command("released"),
          attempt -> {
            attempt.declareNotApplied();
            throw new IOException("refused");
          });
      shell.succeed("pg_dump");
      callLaterKeys(ledger);
    }
    List<String> paid = List.copyOf(payments);

    shell.set("RESTORED", url(restored.database));
    shell.succeed("pg_restore");
    shell.succeed("later.copy");
    shell.succeed("later.copy");
    try (PostgresLedger ledger = start(restored.database)) {
      var unfinished = ListOperationsRequest.newBuilder().setUnfinished(true).build();
      var operator = restored.operator(ledger, "olga");
      assertThat(operator.listOperations(unfinished).getOperationsList()).hasSize(LATER_KEYS);

      callEachKind(ledger, "early");
      callLaterKeys(ledger);

      assertThat(payments).isEqualTo(paid).doesNotHaveDuplicates();
      assertThat(orders(restored.database)).isEqualTo(orders(old));
      assertThat(operator.listOperations(unfinished).getOperationsList()).isEmpty();
    }
    shell.assertEveryBlockRan();

    // Without step 3, as the page's table says.
    shell.set("RESTORED", url(merelyRestored));
    shell.succeed("pg_restore");
    payments.clear();
    try (PostgresLedger ledger = start(merelyRestored)) {
      callEachKind(ledger, "early");
      callLaterKeys(ledger);
    }
    assertThat(payments).hasSize(2 * LATER_KEYS + 1).isSubsetOf(paid);
    assertThat(orders(merelyRestored)).isEqualTo(orders(old));
  }

  private void callLaterKeys(PostgresLedger ledger) {
    for (int i = 0; i < LATER_KEYS; i++) {
      callEachKind(ledger, "later-" + i);
    }
    assertThat(ledger.runOnce(Rig.command("released"), this::pay))
        .isInstanceOf(Result.Applied.class);
  }

  private void callEachKind(PostgresLedger ledger, String key) {
    assertThat(
            List.of(
                ledger.runOnce(Rig.command(key), this::pay),
                ledger.runOnce(
                    transactional("shop.Shop/Reserve", key),
                    attempt -> save(ledger, "reserved " + key)),
                ledger.runOnce(
                    transactional("shop.Shop/PlaceOrder", key),
                    attempt ->
                        save(
                            ledger,
                            "charged "
                                + new String(attempt.step("charge", "10 EUR", this::pay), UTF_8)))))
        .hasOnlyElementsOfType(Result.Applied.class);
  }

  private byte[] pay(Attempt attempt) {
    payments.add(attempt.operationId());
    return attempt.operationId().getBytes(UTF_8);
  }

  private static byte[] save(PostgresLedger ledger, String name) throws SQLException {
    try (Connection connection = ledger.transactionalDataSource().getConnection();
        PreparedStatement insert = connection.prepareStatement("INSERT INTO orders VALUES (?)")) {
      insert.setString(1, name);
      insert.execute();
    }
    return new byte[0];
  }

  private static Command transactional(String method, String key) {
    return Command.of(Effect.TRANSACTIONAL, "alice", method, key, new byte[0]);
  }

  private static PostgresLedger start(TestDatabase database) {
    return PostgresLedger.builder(database.url())
        .transactions(database.pool(1))
        .databaseTimeout(Duration.ofMinutes(1))
        .start();
  }

  private static List<String> orders(TestDatabase database) {
    return database.queryStrings("SELECT name FROM orders ORDER BY name");
  }

  private static String url(TestDatabase database) {
    return database.url().substring("jdbc:".length());
  }
}
