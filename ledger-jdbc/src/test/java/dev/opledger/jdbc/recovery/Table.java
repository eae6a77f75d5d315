package dev.opledger.jdbc.recovery;

import dev.opledger.fixtures.TestDatabase;
import dev.opledger.internal.model.State;
import dev.opledger.jdbc.PostgresLedger;
import java.sql.Connection;
import java.sql.SQLException;
import java.sql.Statement;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.function.UnaryOperator;

/** A ledger's table that a test fills by SQL, and the ledgers that it starts on it. */
public final class Table implements AutoCloseable {
  /** A success with no metadata, up to the length of its body. */
  private static final String OUTCOME = "'\\x0100000000000000000000000000'::bytea";

  private static final String FILL =
      """
      INSERT INTO opledger.operation (
        claim_time, deadline, complete_time, expire_time, retention_millis, lease_millis,
        owner_instance, owner_call, owner_sending, owner_ended, state, effect,
        key_hash, caller, method, parent_method, request_digest, outcome, cause)
      SELECT clock_timestamp() - interval '1 day', now() + interval '1 day',
        CASE WHEN over THEN now() END,
        CASE WHEN over AND method LIKE '%%#%%' THEN now() + interval '100 years'
          WHEN over THEN clock_timestamp() - interval '1 hour' END,
        -- What a test settles stays long enough to be counted.
        CASE WHEN state = 'COMPLETION_UNKNOWN' THEN 86400000 ELSE 1000 END,
        1000, 1, n, 1, state <> 'IN_PROGRESS', state, 'EXTERNAL',
        sha256(n::text::bytea), sha256('alice'), method, substring(method FROM '(.*)#'), sha256(''),
        CASE WHEN state IN ('COMMITTED', 'REJECTED') THEN %s || int4send(length(body)) || body END,
        CASE WHEN state IN ('RELEASED', 'COMPLETION_UNKNOWN') THEN 'a cause' END
      FROM (VALUES (?::opledger.state, ?::text, ?::bytea)) given(state, method, body),
        LATERAL (SELECT state IN ('COMMITTED', 'REJECTED', 'RELEASED') AS over) derived,
        generate_series(1, ?) n
      """
          .formatted(OUTCOME);

  public final TestDatabase database = TestDatabase.forStore();
  private final List<PostgresLedger> ledgers = new ArrayList<>();

  public Table() {
    if (!database.isOnCitus()) {
      database.execute(PostgresLedger.ddl("opledger"));
    }
    // The owner of the rows stays alive, so that the sweep leaves them alone.
    database.execute("INSERT INTO opledger.lease VALUES (1, now() + interval '1 day')");
  }

  /** Starts a ledger whose background work runs every 100 ms. */
  public PostgresLedger ledger(UnaryOperator<PostgresLedger.Builder> settings) {
    PostgresLedger ledger =
        settings
            .apply(PostgresLedger.builder(database.url()).lease(Duration.ofMillis(500)))
            .start();
    ledgers.add(ledger);
    return ledger;
  }

  /**
   * Adds alice's operations with the keys 1 to {@code count}. Those that can expire have, except
   * steps, whose method has a {@code #}.
   */
  public void add(int count, String method, State state) {
    add(count, method, state, 0);
  }

  public void add(int count, String method, State state, int responseBytes) {
    database.execute(FILL, state.name(), method, new byte[responseBytes], count);
  }

  public long count(String condition) {
    return database.queryLong("SELECT count(*) FROM opledger.operation WHERE " + condition);
  }

  /** Runs {@code sql} in a transaction that lasts until the connection is committed or closed. */
  Connection holding(String sql) throws SQLException {
    Connection connection = database.connect();
    connection.setAutoCommit(false);
    try (Statement statement = connection.createStatement()) {
      statement.execute(sql);
    }
    return connection;
  }

  @Override
  public void close() {
    ledgers.forEach(PostgresLedger::close);
    database.close();
  }
}
