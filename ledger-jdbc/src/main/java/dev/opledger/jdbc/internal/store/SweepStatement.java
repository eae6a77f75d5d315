package dev.opledger.jdbc.internal.store;

import dev.opledger.LedgerException;
import dev.opledger.internal.model.Identity;
import dev.opledger.internal.model.Operation;
import dev.opledger.internal.model.Token;
import dev.opledger.jdbc.internal.connection.Database;
import dev.opledger.jdbc.internal.connection.Database.Query;
import java.time.Duration;
import java.time.OffsetDateTime;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.function.Supplier;

/**
 * Takes abandoned attempts from their owners. One thread uses it.
 *
 * <p>Every call leaves a dead entry among the {@code IN_PROGRESS} ones in the index. A walk marks
 * them so that the next is quick, but cannot while an old snapshot, such as a backup's, may need
 * them. So after a slow walk the next ones start at the oldest running attempt of the last five
 * minutes. An older one, or a claim that took seconds to commit can hide behind that start, and is
 * found by the next whole walk.
 */
final class SweepStatement {
  /** Whole walks take at most one part in this many of the time. */
  private static final int REST_FACTOR = 20;

  private static final long LONGEST_REST_NANOS = TimeUnit.MINUTES.toNanos(1);

  /**
   * An attempt that was claimed before this transaction began has its instance's lease in the
   * snapshot. A later one, which a worker of Citus can show, may not. OFFSET keeps the judgement,
   * with its clock and its leases, on the coordinator.
   */
  private static final Query JUDGE =
      new Query(
          "sweep",
          false,
          """
          SELECT * FROM (
            SELECT key_hash, caller, method, owner_instance, owner_call, owner_sending,
              claim_time, deadline
            FROM ${schema}.operation WHERE state = 'IN_PROGRESS' AND claim_time >= ?
            ORDER BY claim_time OFFSET 0) running
          WHERE claim_time < now() AND (deadline < now() OR owner_instance <> ALL (
            ARRAY(SELECT instance FROM ${schema}.lease WHERE expire_time > now())))
          ORDER BY claim_time LIMIT ?
          """);

  /**
   * The write names the very attempt that was judged. A locked row is being settled by its owner,
   * and is left for the next sweep.
   */
  private static final Query SWEEP =
      new Query(
          "sweep",
          true,
          """
          WITH judged AS (
            SELECT unnest(?::bytea[]) AS key_hash, unnest(?::bytea[]) AS caller,
              unnest(?::text[]) AS method, unnest(?::bigint[]) AS instance,
              unnest(?::bigint[]) AS call, unnest(?::integer[]) AS sending),
          taken AS MATERIALIZED (
            SELECT held.*, now() FROM judged j, LATERAL (
              SELECT key_hash, caller, method FROM ${schema}.operation h
              WHERE ${among h} AND key_hash = j.key_hash AND caller = j.caller AND method = j.method
                AND owner_instance = j.instance AND owner_call = j.call
                AND owner_sending = j.sending AND (state = 'IN_PROGRESS') IS TRUE
              FOR UPDATE SKIP LOCKED) held),
          swept AS (
            UPDATE ${schema}.operation o
            SET state = CASE WHEN o.effect = 'TRANSACTIONAL' THEN 'RELEASED'::${schema}.state
                ELSE 'COMPLETION_UNKNOWN' END,
              cause = CASE WHEN o.deadline < t.now THEN 'the attempt''s timeout passed with no result'
                ELSE 'the owner''s lease lapsed' END,
              actor = ?,
              complete_time = CASE WHEN o.effect = 'TRANSACTIONAL' THEN t.now END,
              expire_time = CASE WHEN o.effect = 'TRANSACTIONAL' THEN %s END
            FROM taken t
            WHERE ${among o} AND o.key_hash = t.key_hash AND o.caller = t.caller AND o.method = t.method
            RETURNING o.*)
          SELECT %s FROM swept o
          """
              .formatted(Columns.EXPIRY, Columns.OPERATION));

  private static final Query START =
      new Query(
          "sweep",
          false,
          """
          SELECT least(min(claim_time), now() - interval '2 seconds') FROM ${schema}.operation
          WHERE state = 'IN_PROGRESS' AND claim_time >= greatest(?, now() - interval '5 minutes')
          """);

  private record Judged(Identity identity, Token token) {}

  private final Database database;
  private final String actor;
  private final long leaseNanos;
  private boolean outageSeen;
  private long sparingUntilNanos = System.nanoTime();
  private long nextWholeNanos = System.nanoTime();
  private OffsetDateTime start = OffsetDateTime.MIN;

  SweepStatement(Database database, String actor, Duration lease) {
    this.leaseNanos = lease.toNanos();
    this.database = database;
    this.actor = actor;
  }

  List<Operation> run(int limit) {
    try {
      return walk(limit);
    } catch (LedgerException e) {
      outageSeen = database.dialect().hasPartialOutages();
      throw e;
    }
  }

  /**
   * After an outage that leases do not show, owners get a whole lease in which to store their
   * results, as after any other outage.
   */
  private boolean isSparing() {
    if (outageSeen) {
      outageSeen = false;
      sparingUntilNanos = System.nanoTime() + leaseNanos;
    }
    return sparingUntilNanos - System.nanoTime() > 0;
  }

  private List<Operation> walk(int limit) {
    long nowNanos = System.nanoTime();
    if (nextWholeNanos - nowNanos > 0) {
      start =
          database
              .runInBackground(START, row -> row.getObject(1, OffsetDateTime.class), start)
              .get(0);
      return sweepFrom(start, limit);
    }
    List<Operation> swept = List.of();
    try {
      swept = sweepFrom(OffsetDateTime.MIN, limit);
      return swept;
    } finally {
      // One that found work was slow for that reason, and may have left more.
      long tookNanos = swept.isEmpty() ? System.nanoTime() - nowNanos : 0;
      nextWholeNanos = nowNanos + Math.min(LONGEST_REST_NANOS, REST_FACTOR * tookNanos);
    }
  }

  private List<Operation> sweepFrom(OffsetDateTime from, int limit) {
    List<Judged> judged =
        database.runInBackground(
            JUDGE, row -> new Judged(Columns.identity(row), Columns.token(row)), from, limit);
    if (isSparing() || judged.isEmpty()) {
      return List.of();
    }
    List<Object> parameters = new ArrayList<>(Columns.identities(judged, Judged::identity));
    parameters.addAll(Columns.tokens(judged, Judged::token));
    parameters.add(actor);
    Supplier<List<byte[]>> keys =
        () -> judged.stream().map(one -> one.identity().keyHash().bytes()).toList();
    return database.runOnShards(SWEEP, keys, shards -> parameters, Columns::operation);
  }
}
