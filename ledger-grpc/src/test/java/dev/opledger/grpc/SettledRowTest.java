package dev.opledger.grpc;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.opledger.demo.v1.TransferRequest;
import dev.opledger.fixtures.Exchange;
import dev.opledger.fixtures.TestDatabase;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Nothing overwrites a settled outcome, be it the ledger or raw SQL. */
class SettledRowTest {
  private static final String ROW = "SELECT xmin, * FROM opledger.operation";

  @AutoClose private static final TestDatabase database = TestDatabase.forStore();
  private static List<Map<String, String>> committed;

  @BeforeAll
  static void commit() {
    try (TestBank bank = TestBank.on(database).start()) {
      bank.transfer("k").join();
    }
    committed = database.queryRows(ROW);
    assertThat(committed.get(0))
        .containsEntry("state", "COMMITTED")
        .containsEntry("outcome_reference", "debits/1");
  }

  @Test
  void secondClaimLeavesCommittedOutcomeUntouched() {
    try (TestBank other =
        TestBank.on(database).ledger(ledger -> ledger.retention(Duration.ofSeconds(1))).start()) {
      assertThat(other.transfer("k").join().replayed()).isTrue();
      assertThat(
              other
                  .transfer(Exchange.keyed("k"), TransferRequest.getDefaultInstance())
                  .join()
                  .verdict())
          .isEqualTo("KEY_REUSED");
      assertThat(other.starts).hasValue(0);
    }

    assertThat(database.queryRows(ROW)).isEqualTo(committed);
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        """
        UPDATE opledger.operation
        SET state = 'IN_PROGRESS', outcome = NULL, complete_time = NULL, expire_time = NULL
        """,
        """
        INSERT INTO opledger.operation SELECT * FROM opledger.operation
        ON CONFLICT (key_hash, caller, method) DO UPDATE
        SET state = 'IN_PROGRESS', outcome = NULL, complete_time = NULL, expire_time = NULL
        """,
        "UPDATE opledger.operation SET outcome_reference = NULL",
        "UPDATE opledger.operation SET expire_time = now()"
      })
  void databaseRefusesToChangeACommittedRow(String sql) {
    assertThatThrownBy(() -> database.execute(sql))
        .rootCause()
        .hasMessageContaining("a COMMITTED operation cannot be changed");

    assertThat(database.queryRows(ROW)).isEqualTo(committed);
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      quoteCharacter = '"',
      value = {
        "COMMITTED | EXTERNAL | NULL, now(), now(), NULL",
        "REJECTED | EXTERNAL | 'x', NULL, NULL, NULL",
        "IN_PROGRESS | EXTERNAL | NULL, NULL, now(), NULL",
        "RELEASED | EXTERNAL | 'x', now(), now(), 'why'",
        "COMPLETION_UNKNOWN | EXTERNAL | NULL, NULL, now(), 'why'",
        "COMPLETION_UNKNOWN | TRANSACTIONAL | NULL, NULL, NULL, 'why'"
      })
  void databaseRefusesAStateThatItsColumnsContradict(String state, String effect, String columns) {
    String insert =
        """
        INSERT INTO opledger.operation (state, effect, outcome, complete_time, expire_time, cause,
          key_hash, caller, method, request_digest, claim_time, deadline, retention_millis,
          lease_millis, owner_instance, owner_call, owner_sending)
        VALUES ('%s', '%s', %s, sha256(''), sha256(''), 'm', sha256(''), now(), now(), 1, 1, 1, 1, 1)
        """
            .formatted(state, effect, columns);

    assertThatThrownBy(() -> database.execute(insert))
        .rootCause()
        .hasMessageContaining("state_matches_columns");
  }
}
