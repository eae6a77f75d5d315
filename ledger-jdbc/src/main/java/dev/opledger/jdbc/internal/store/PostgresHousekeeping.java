package dev.opledger.jdbc.internal.store;

import dev.opledger.internal.model.Identity;
import dev.opledger.internal.model.Operation;
import dev.opledger.internal.model.Token;
import dev.opledger.internal.store.Housekeeping;
import dev.opledger.jdbc.internal.connection.Database;
import dev.opledger.jdbc.internal.connection.Database.Query;
import dev.opledger.jdbc.internal.connection.Failures;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.stream.Collectors;

/** The statements of leases, the probe and the reconcilers' schedule. */
final class PostgresHousekeeping implements Housekeeping {
  /**
   * Not flushed, so that a missing standby does not make every instance look dead. It also tells
   * whether the tables are distributed.
   */
  private static final Query RENEW =
      new Query(
          "lease",
          false,
          """
          INSERT INTO ${schema}.lease (instance, expire_time)
          VALUES (?, now() + ? * interval '1 millisecond')
          ON CONFLICT (instance) DO UPDATE SET expire_time = excluded.expire_time
          RETURNING to_regclass('${schema}.two_phase_commit') IS NOT NULL
          """);

  private static final Query DROP =
      new Query("lease", false, "DELETE FROM ${schema}.lease WHERE instance = ?");

  private static final Query PURGE_LEASES =
      new Query(
          "purge",
          false,
          """
          DELETE FROM ${schema}.lease WHERE instance IN (
            SELECT instance FROM ${schema}.lease WHERE expire_time < now() - interval '1 hour'
            FOR UPDATE SKIP LOCKED)
          """);

  /**
   * The row is a little larger than a claim's, so it finds no room where a claim would not. Nobody
   * ever sees it, logical replication included. Its key is always the same, to touch few pages.
   */
  private static final Query PROBE =
      new Query(
          "probe",
          false,
          """
          SAVEPOINT probe;
          INSERT INTO ${schema}.operation (
            state, claim_time, deadline, lease_millis, retention_millis, effect,
            owner_instance, owner_call, owner_sending, key_hash, caller, request_digest, method,
            trace_id)
          SELECT 'IN_PROGRESS', now(), now(), 0, 0, 'EXTERNAL', 0, 0, 0, own, own, own, '',
            repeat('0', 256)
          FROM sha256(int8send(?)) own;
          ROLLBACK TO probe
          """);

  private static final Query METHODS =
      new Query(
          "reconcile",
          false,
          """
          SELECT method, bool_or(reconcile_time IS NULL OR reconcile_time <= now())
          FROM ${schema}.operation WHERE state = 'COMPLETION_UNKNOWN' GROUP BY method
          """);

  private static final Query DUE =
      new Query(
          "reconcile",
          false,
          """
          SELECT key_hash, caller FROM ${schema}.operation
          WHERE state = 'COMPLETION_UNKNOWN' AND method = ?
            AND (reconcile_time IS NULL OR reconcile_time <= now())
          ORDER BY reconcile_time NULLS FIRST LIMIT ?
          """);

  private static final Query TAKE =
      new Query(
          "reconcile",
          false,
          """
          WITH taken AS (
            UPDATE ${schema}.operation o SET reconcile_time = now() + ? * interval '1 millisecond'
            WHERE ${among o} AND ctid = (
              SELECT ctid FROM ${schema}.operation
              WHERE key_hash = ? AND caller = ? AND method = ?
                AND (state = 'COMPLETION_UNKNOWN') IS TRUE
                AND (reconcile_time IS NULL OR reconcile_time <= now())
              FOR UPDATE SKIP LOCKED)
            RETURNING o.*)
          SELECT %s FROM taken o
          """
              .formatted(Columns.OPERATION));

  private static final Query POSTPONE =
      new Query(
          "reconcile",
          false,
          """
          UPDATE ${schema}.operation
          SET reconcile_count = coalesce(reconcile_count, 0) + 1,
            reconcile_time = (now() AT TIME ZONE 'UTC' + interval '1 millisecond'
              * least(? * 2 ^ least(coalesce(reconcile_count, 0), 30), ?)) AT TIME ZONE 'UTC'
          WHERE key_hash = ? AND caller = ? AND method = ? AND attempt = ?
            AND (state = 'COMPLETION_UNKNOWN') IS TRUE
          """);

  private final Database database;
  private final long instance;
  private final Duration lease;
  private final SweepStatement sweep;

  PostgresHousekeeping(Database database, long instance, Duration lease) {
    this.database = database;
    this.instance = instance;
    this.lease = lease;
    this.sweep = new SweepStatement(database, Token.actor(instance), lease);
  }

  @Override
  public void renewLease() {
    if (Failures.valueOf(database.run(RENEW, row -> row.getBoolean(1), instance, lease.toMillis()))
        .contains(true)) {
      database.markDistributed();
    }
  }

  @Override
  public void dropLease() {
    Failures.valueOf(database.run(DROP, row -> true, instance));
  }

  @Override
  public List<Operation> sweep(int limit) {
    return sweep.run(limit);
  }

  @Override
  public void probe() {
    database.runInBackground(PROBE, row -> true, instance);
  }

  @Override
  public Purged purge(int limit, long maxBytes) {
    database.runInBackground(PURGE_LEASES, row -> true);
    return PurgeStatement.run(database, limit, maxBytes);
  }

  @Override
  public Map<String, Boolean> methodsWithUnknowns() {
    return database
        .runInBackground(METHODS, row -> Map.entry(row.getString(1), row.getBoolean(2)))
        .stream()
        .collect(Collectors.toMap(Map.Entry::getKey, Map.Entry::getValue));
  }

  @Override
  public List<Identity> dueForReconciling(String method, int limit) {
    return database.runInBackground(
        DUE,
        row -> new Identity(Columns.hash(row, "key_hash"), Columns.hash(row, "caller"), method),
        method,
        limit);
  }

  @Override
  public Optional<Operation> takeForReconciling(Identity identity, Duration hold) {
    return database
        .runInBackground(
            Columns.about(
                TAKE,
                identity,
                hold.toMillis(),
                identity.keyHash().bytes(),
                identity.caller().bytes(),
                identity.method()),
            Columns::operation)
        .stream()
        .findFirst();
  }

  @Override
  public void postponeReconciling(Operation operation, Duration first, Duration max) {
    Identity identity = operation.identity();
    database.runInBackground(
        POSTPONE,
        row -> true,
        first.toMillis(),
        max.toMillis(),
        identity.keyHash().bytes(),
        identity.caller().bytes(),
        identity.method(),
        operation.attempt());
  }
}
