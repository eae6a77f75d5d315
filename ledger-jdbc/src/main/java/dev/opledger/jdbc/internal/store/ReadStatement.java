package dev.opledger.jdbc.internal.store;

import dev.opledger.internal.model.Identity;
import dev.opledger.internal.model.RequestDigest;
import dev.opledger.internal.model.Row;
import dev.opledger.internal.model.State;
import dev.opledger.internal.store.TransactionResult;
import dev.opledger.jdbc.internal.connection.Database;
import dev.opledger.jdbc.internal.connection.Database.Query;
import dev.opledger.jdbc.internal.connection.Lane;
import java.sql.Array;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Reads rows that calls will act on.
 *
 * <p>A visible row need not have reached the standby: a commit whose wait was cancelled is visible
 * at once. So where there are synchronous standbys the same transaction also writes a marker, and
 * its commit returns without a warning only when the standbys have all that the read saw. The
 * marker's statement is refused by a server that is no longer the primary, even when it writes
 * nothing, which rules out stale reads.
 */
final class ReadStatement {
  /**
   * Outcomes past the first 4 MiB of a batch are left for the next, to bound its memory. The
   * one-element array forces lookups, as in {@link TransitionStatements}.
   */
  private static final Query READ =
      new Query(
          "read",
          true,
          """
          SELECT k.position, o.state, o.owner_instance, o.owner_call, o.owner_sending,
            o.request_digest, o.alternate_digest, o.lenient_digest, o.scope,
            o.outcome IS NOT NULL AS settled,
            o.attempt, o.actor IS NULL AS by_owner, o.completion = 'EMPTY' AS empty_completion,
            CASE WHEN o.attempt > 1 AND o.state = 'IN_PROGRESS' THEN (
              SELECT array_agg(ARRAY[s.method, s.state::text]) FROM ${schema}.operation s
              WHERE ${among s} AND s.key_hash = o.key_hash AND s.caller = o.caller
                AND s.parent_method = o.method)
              END AS steps,
            CASE WHEN sum(octet_length(o.outcome)) OVER (ROWS UNBOUNDED PRECEDING)
              - octet_length(o.outcome) < 4194304 THEN o.outcome END AS outcome
          FROM (SELECT unnest(?::bytea[]), unnest(?::bytea[]), unnest(?::text[]),
              generate_series(1, ?)) AS k(key_hash, caller, method, position)
            JOIN ${schema}.operation o ON ${among o}
              AND o.key_hash = ANY (ARRAY[k.key_hash]) AND o.caller = k.caller AND o.method = k.method;
          INSERT INTO ${schema}.flush_marker (slot)
          SELECT pg_backend_pid() % 4096 WHERE current_setting('synchronous_standby_names') <> ''
          ON CONFLICT (slot) DO UPDATE SET slot = excluded.slot
          """);

  /**
   * What was found for one key.
   *
   * @param row null if there is none
   * @param deferred whether the row must be read again, because its outcome did not fit
   */
  record Found(@Nullable Row row, boolean deferred) {}

  private record Placed(int index, Found found) {}

  private final Database database;

  ReadStatement(Database database) {
    this.database = database;
  }

  TransactionResult<List<Found>> read(Lane lane, List<Identity> keys) {
    List<Object> parameters = new ArrayList<>(Columns.identities(keys, Function.identity()));
    parameters.add(keys.size());
    TransactionResult<List<Placed>> result =
        database.run(
            lane,
            List.of(Columns.about(READ, keys, Function.identity(), parameters)),
            ReadStatement::placed);
    if (result.cause() instanceof RuntimeException unreadableRow) {
      // A read changes nothing. Saying so has the batch split, and that row fail alone.
      return new TransactionResult.RolledBack<>(unreadableRow);
    }
    return result.map(
        rows -> {
          List<Found> all =
              new ArrayList<>(Collections.nCopies(keys.size(), new Found(null, false)));
          rows.forEach(placed -> all.set(placed.index(), placed.found()));
          return all;
        });
  }

  private static Placed placed(ResultSet result) throws SQLException {
    RequestDigest digest =
        new RequestDigest(
            Columns.hash(result, "request_digest"),
            Columns.hashOrNull(result, "alternate_digest"),
            Columns.hashOrNull(result, "lenient_digest"),
            Columns.hashOrNull(result, "scope"));
    Row row =
        new Row(
            Columns.state(result),
            Columns.token(result),
            result.getInt("attempt"),
            digest,
            Columns.outcome(result),
            result.getBoolean("by_owner"),
            result.getBoolean("empty_completion"),
            steps(result.getArray("steps")));
    boolean deferred = result.getBoolean("settled") && row.outcome() == null;
    return new Placed(result.getInt("position") - 1, new Found(row, deferred));
  }

  private static Map<String, State> steps(@Nullable Array pairs) throws SQLException {
    return pairs == null
        ? Map.of()
        : Stream.of((String[][]) pairs.getArray())
            .collect(Collectors.toMap(pair -> pair[0], pair -> State.valueOf(pair[1])));
  }
}
