package dev.opledger.jdbc.internal.store;

import dev.opledger.LedgerException;
import dev.opledger.internal.model.Hash;
import dev.opledger.internal.model.Identity;
import dev.opledger.internal.model.Outcome;
import dev.opledger.internal.store.Inspection.Redacted;
import dev.opledger.jdbc.internal.connection.Database;
import dev.opledger.jdbc.internal.connection.Database.Query;
import java.math.BigInteger;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.List;
import java.util.Locale;
import java.util.function.BooleanSupplier;

/**
 * Erases what handlers and requests left in operations, in batches that each commit by themselves.
 */
final class RedactStatements {
  private static final int KEYS_PER_BATCH = 100;

  /** A slice of the primary key has about this many samples' worth of entries. */
  private static final int SAMPLES_PER_SLICE = 20;

  private static final BigInteger LAST_HASH =
      BigInteger.ONE.shiftLeft(Byte.SIZE * Hash.BYTES).subtract(BigInteger.ONE);

  /** However the keys are spread, a walk has at most 65,536 slices. */
  private static final BigInteger MIN_SLICE = LAST_HASH.shiftRight(16);

  private static final Query SAMPLE =
      new Query(
          "redaction",
          false,
          "SELECT key_hash FROM ${schema}.operation ORDER BY key_hash OFFSET 1000 LIMIT 1");

  private static final Query KEYS =
      new Query(
          "redaction",
          false,
          """
          SELECT DISTINCT key_hash FROM ${schema}.operation
          WHERE key_hash BETWEEN ? AND ? AND caller = ? ORDER BY key_hash LIMIT ?
          """);

  /**
   * A step waits for its parent, since a retry of the parent needs its result. After that a
   * released step is redacted too, and again if its owner's late result arrives. The history's
   * trigger runs last, so the redaction's own event keeps its text. The marker makes a repeat, too,
   * wait for the standbys.
   *
   * <p>Any other row loses what no retry or finding needs: its labels, and the upstream's words in
   * its cause. Only an owner stores those, with an unknown and after the first colon. A row that is
   * running or has an outcome keeps its cause and its actor.
   */
  private static final Query REDACT =
      new Query(
          "redaction",
          true,
          """
          WITH target AS MATERIALIZED (
            SELECT key_hash, caller, method,
              (outcome IS NOT NULL OR parent_method IS NOT NULL AND state = 'RELEASED')
                AND NOT EXISTS (
                  SELECT FROM ${schema}.operation p
                  WHERE ${among p} AND p.key_hash = o.key_hash AND p.caller = o.caller
                    AND p.method = o.parent_method AND p.outcome IS NULL OFFSET 0) AS settled
            FROM ${schema}.operation o
            WHERE ${among o} AND key_hash = ANY (?::bytea[]) AND caller = ?
              AND (?::text IN ('', method, parent_method)) IS TRUE),
          redacted AS (
            UPDATE ${schema}.operation o
            SET outcome = substring(outcome FOR 2) || ?::bytea, outcome_reference = NULL,
              labels = NULL, cause = ?, actor = ?, redact_time = now()
            FROM target t
            WHERE ${among o} AND o.key_hash = ANY (ARRAY[t.key_hash]) AND o.caller = t.caller
              AND o.method = t.method AND t.settled
              AND (o.outcome IS NOT NULL OR o.parent_method IS NOT NULL AND o.state = 'RELEASED') IS TRUE
              AND (o.redact_time IS NULL OR substring(o.outcome FROM 3 FOR 17) <> ?::bytea)
            RETURNING o.key_hash, o.caller, o.method),
          history AS (
            UPDATE ${schema}.event e SET detail = '(redacted)' FROM redacted r
            WHERE ${among e} AND e.key_hash = ANY (ARRAY[r.key_hash]) AND e.caller = r.caller
              AND e.method = r.method),
          unsettled AS (
            UPDATE ${schema}.operation o
            SET labels = NULL,
              cause = CASE WHEN o.outcome IS NOT NULL THEN o.cause
                WHEN o.state = 'COMPLETION_UNKNOWN' AND o.actor IS NULL
                  THEN split_part(o.cause, ': ', 1) || ?::text
                ELSE o.cause || ?::text END,
              actor = CASE WHEN o.outcome IS NULL AND o.cause IS NOT NULL THEN ?::text ELSE o.actor END
            FROM target t
            WHERE ${among o} AND o.key_hash = ANY (ARRAY[t.key_hash]) AND o.caller = t.caller
              AND o.method = t.method AND NOT t.settled
              AND (o.labels IS NOT NULL OR o.state = 'COMPLETION_UNKNOWN' AND o.actor IS NULL
                AND o.cause LIKE '%: %') IS TRUE),
          unsettled_history AS (
            UPDATE ${schema}.event e SET detail = split_part(detail, ': ', 1) FROM target t
            WHERE ${among e} AND e.key_hash = ANY (ARRAY[t.key_hash]) AND e.caller = t.caller
              AND e.method = t.method AND NOT t.settled AND e.state = 'COMPLETION_UNKNOWN'
              AND e.actor LIKE 'instance %' AND e.detail LIKE '%: %')
          SELECT (SELECT count(*) FROM target), (SELECT count(*) FROM redacted),
            (SELECT count(*) FROM target WHERE NOT settled);
          INSERT INTO ${schema}.flush_marker (slot)
          SELECT pg_backend_pid() % 4096 WHERE current_setting('synchronous_standby_names') <> ''
          ON CONFLICT (slot) DO UPDATE SET slot = excluded.slot
          """);

  /** What follows the format and the code in a redacted outcome. */
  private static final byte[] BLANK = blank();

  private final Database database;

  RedactStatements(Database database) {
    this.database = database;
  }

  private static byte[] blank() {
    byte[] empty = new Outcome(0, "", null, List.of(), null).encode();
    return Arrays.copyOfRange(empty, 2, empty.length);
  }

  Redacted redact(Identity identity, String reason, String actor) {
    List<byte[]> key = List.of(identity.keyHash().bytes());
    return send(key, identity.caller(), identity.method(), reason, actor);
  }

  /**
   * The caller has no index of its own, so this walks the primary key. Key hashes are spread
   * evenly, so one sample tells how wide a slice can be for its statement to stay short.
   */
  Redacted redact(Hash caller, String reason, String actor, BooleanSupplier cancelled) {
    BigInteger slice =
        database.runInBackground(SAMPLE, row -> new BigInteger(1, row.getBytes(1))).stream()
            .findFirst()
            .map(sample -> sample.multiply(BigInteger.valueOf(SAMPLES_PER_SLICE)).max(MIN_SLICE))
            .orElse(LAST_HASH);
    Redacted total = Redacted.NOTHING;
    BigInteger from = BigInteger.ZERO;
    while (from.compareTo(LAST_HASH) <= 0) {
      if (cancelled.getAsBoolean()) {
        throw new LedgerException("the redaction was cancelled before it was complete", null);
      }
      BigInteger to = from.add(slice).min(LAST_HASH);
      Object[] range = {hash(from), hash(to), caller.bytes(), KEYS_PER_BATCH};
      List<byte[]> keys =
          database.search(() -> database.runInBackground(KEYS, row -> row.getBytes(1), range));
      if (!keys.isEmpty()) {
        total = total.plus(database.search(() -> send(keys, caller, "", reason, actor)));
      }
      BigInteger reached =
          keys.size() < KEYS_PER_BATCH ? to : new BigInteger(1, keys.get(keys.size() - 1));
      from = reached.add(BigInteger.ONE);
    }
    return total;
  }

  private Redacted send(
      List<byte[]> keys, Hash caller, String method, String reason, String actor) {
    String note = " (redacted: " + reason + ")";
    List<Object> parameters =
        List.of(
            keys.toArray(byte[][]::new),
            caller.bytes(),
            method,
            BLANK,
            "redacted: " + reason,
            actor,
            BLANK,
            note,
            note,
            actor);
    return database
        .runOnShards(
            REDACT,
            () -> keys,
            shards -> parameters,
            row -> new Redacted(row.getLong(1), row.getLong(2), row.getLong(3)))
        .stream()
        .reduce(Redacted.NOTHING, Redacted::plus);
  }

  private static byte[] hash(BigInteger number) {
    return HexFormat.of().parseHex(String.format(Locale.ROOT, "%064x", number));
  }
}
