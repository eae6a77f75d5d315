package dev.opledger.jdbc.internal.store;

import dev.opledger.internal.store.Housekeeping.Purged;
import dev.opledger.jdbc.internal.connection.Database;
import dev.opledger.jdbc.internal.connection.Database.Query;
import java.util.List;

/**
 * One batch of the purge, which waits for no row's lock.
 *
 * <p>Only a settled or released row has an expiry; the guard on the table sees to that. The lock
 * checks it again on a row that was claimed meanwhile, and a locked parent gains no step. Its steps
 * can still change, as by an owner's late success, so a parent goes only if each step could be
 * locked in the very version that was judged.
 *
 * <p>The schema gives an unfinished operation an expiry that never comes, so no batch has to walk
 * past those. What is deleted still rests on the steps themselves.
 */
final class PurgeStatement {
  /**
   * {@code pg_column_size} gives an outcome's stored size without fetching it. A step counts as 1
   * KiB more, so that the limit on bytes also bounds a batch's steps.
   */
  private static final Query PURGE =
      new Query(
          "purge",
          false,
          """
          WITH expired AS MATERIALIZED (
            SELECT o.ctid AS place, o.expire_time, s.steps,
              coalesce(pg_column_size(o.outcome), 0) + coalesce(s.bytes, 0) AS bytes
            FROM ${schema}.operation o, LATERAL (
              SELECT array_agg(ctid) AS steps,
                sum(1024 + coalesce(pg_column_size(outcome), 0)) AS bytes,
                bool_or(state IN ('IN_PROGRESS', 'COMPLETION_UNKNOWN')) AS unsettled,
                bool_or(state = 'COMMITTED') AS applied
              FROM ${schema}.operation step
              WHERE ${among step} AND key_hash = o.key_hash AND caller = o.caller
                AND method > o.method AND parent_method = o.method) s
            WHERE ${among o} AND o.expire_time < now() AND o.parent_method IS NULL
              AND (s.unsettled OR s.applied AND o.state = 'RELEASED') IS NOT TRUE
            ORDER BY o.expire_time LIMIT ? FOR UPDATE OF o SKIP LOCKED),
          held AS MATERIALIZED (
            SELECT place, steps, row_number() OVER oldest = 1 OR sum(bytes) OVER oldest <= ? AS fits
            FROM expired WHERE steps IS NULL OR NOT EXISTS (
              SELECT unnest(steps) EXCEPT SELECT * FROM (
                SELECT ctid FROM ${schema}.operation s WHERE ${among s} AND ctid = ANY (steps)
                FOR UPDATE SKIP LOCKED) locked)
            WINDOW oldest AS (ORDER BY expire_time ROWS UNBOUNDED PRECEDING)),
          parents AS (
            DELETE FROM ${schema}.operation o
            WHERE ${among o} AND ctid = ANY (ARRAY(SELECT place FROM held WHERE fits))
            RETURNING ctid AS place, key_hash, caller, method),
          steps AS (
            DELETE FROM ${schema}.operation o WHERE ${among o} AND ctid = ANY (ARRAY(
              SELECT unnest(steps) FROM held WHERE place = ANY (ARRAY(SELECT place FROM parents))))
            RETURNING ctid AS place, key_hash, caller, method),
          purged AS (TABLE parents UNION ALL TABLE steps),
          history AS (
            DELETE FROM ${schema}.event e USING purged p
            WHERE ${among e} AND e.key_hash = p.key_hash AND e.caller = p.caller
              AND e.method = p.method)
          SELECT (SELECT count(*) FROM purged), (SELECT count(*) FROM expired),
            EXISTS (SELECT FROM held WHERE NOT fits)
          """);

  private static final Query OLDEST =
      new Query(
          "purge",
          false,
          """
          SELECT key_hash FROM ${schema}.operation
          WHERE expire_time < now() AND parent_method IS NULL ORDER BY expire_time LIMIT ?
          """);

  private record Counts(int purged, int expired, boolean overBytes) {}

  private PurgeStatement() {}

  static Purged run(Database database, int limit, long maxBytes) {
    List<Counts> all =
        database.runOnShards(
            PURGE,
            () -> database.runInBackground(OLDEST, row -> row.getBytes(1), limit),
            shards -> List.of(limit, maxBytes / shards),
            row -> new Counts(row.getInt(1), row.getInt(2), row.getBoolean(3)));
    return new Purged(
        all.stream().mapToInt(Counts::purged).sum(),
        all.stream().mapToInt(Counts::expired).sum() >= limit
            || all.stream().anyMatch(Counts::overBytes));
  }
}
