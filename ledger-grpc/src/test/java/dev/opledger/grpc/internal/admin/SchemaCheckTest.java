package dev.opledger.grpc.internal.admin;

import static dev.opledger.grpc.internal.admin.Rig.eventually;
import static dev.opledger.grpc.internal.admin.Rig.finding;
import static dev.opledger.grpc.internal.admin.Rig.get;
import static dev.opledger.grpc.internal.admin.Rig.unknown;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.opledger.Command;
import dev.opledger.Effect;
import dev.opledger.LedgerException;
import dev.opledger.Result;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.jdbc.PostgresLedger;
import dev.opledger.v1.Operation;
import dev.opledger.v1.OperationsGrpc.OperationsBlockingStub;
import java.util.UUID;
import javax.sql.DataSource;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/** A role with no DDL rights runs the ledger on a schema that somebody else applied. */
class SchemaCheckTest {
  @AutoClose private final Rig rig = new Rig(TestDatabase.create());
  private final String role = "app_" + UUID.randomUUID().toString().replace("-", "");
  private final String url = rig.database.url().replaceFirst("\\?.*", "");

  @BeforeEach
  void createRole() {
    rig.database.execute("CREATE ROLE " + role + " LOGIN PASSWORD 'secret'");
  }

  @Test
  void aMissingSchemaIsNamedAndNotCreated() {
    assertThatThrownBy(() -> asRole().migrate(false).start())
        .isInstanceOf(LedgerException.class)
        .hasMessageContaining("opledger schema --schema ");
    assertThatThrownBy(() -> asRole().start())
        .isInstanceOf(LedgerException.class)
        .hasMessageContaining("permission denied");
    assertThatThrownBy(() -> rig.ledger(builder -> builder.migrate(false)))
        .isInstanceOf(LedgerException.class);

    assertThat(rig.database.queryString("SELECT to_regnamespace('opledger')")).isNull();
  }

  @Test
  void thePrintedSchemaAndRowRightsAreEnoughForCallsFindingsAndThePurge() {
    rig.database.execute(PostgresLedger.ddl("opledger"));
    rig.database.execute("GRANT USAGE ON SCHEMA opledger TO " + role);
    rig.database.execute(
        "GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA opledger TO " + role);
    DataSource pool =
        rig.database.pool(config -> config.setJdbcUrl(url + "?password=secret&user=" + role));

    try (PostgresLedger ledger = asRole().migrate(false).transactions(pool).start()) {
      Command transfer = Command.of(Effect.TRANSACTIONAL, "alice", "a.B/C", "k", new byte[0]);
      assertThat(ledger.runOnce(transfer, attempt -> new byte[0]))
          .isInstanceOf(Result.Applied.class);
      OperationsBlockingStub operator = rig.operator(ledger, "olga");
      Operation unknown = get(operator, unknown(ledger, "k"));
      assertThat(operator.resolveOperation(finding(unknown, false).build()).getHistoryList())
          .hasSize(2);
      rig.database.execute(
          "UPDATE opledger.operation SET expire_time = now() WHERE state = 'RELEASED'");
      eventually().until(() -> rig.operations() == 1);
    }
  }

  private PostgresLedger.Builder asRole() {
    return PostgresLedger.builder(url).credentials(role, "secret");
  }
}
