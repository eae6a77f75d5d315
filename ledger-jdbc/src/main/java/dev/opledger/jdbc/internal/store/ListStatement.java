package dev.opledger.jdbc.internal.store;

import dev.opledger.internal.model.Hash;
import dev.opledger.internal.model.Operation;
import dev.opledger.internal.model.OperationId;
import dev.opledger.internal.model.State;
import dev.opledger.internal.store.Inspection.Filter;
import dev.opledger.internal.store.Inspection.Position;
import dev.opledger.jdbc.internal.connection.Database;
import dev.opledger.jdbc.internal.connection.Database.Query;
import java.time.Instant;
import java.time.OffsetDateTime;
import java.time.ZoneOffset;
import java.time.temporal.ChronoUnit;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Objects;
import java.util.StringJoiner;
import java.util.function.Function;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/** Lists operations for operators, through whichever index the filter makes narrowest. */
final class ListStatement {
  private static final String NEWEST_FIRST =
      " ORDER BY claim_time DESC, key_hash DESC, caller DESC, method DESC LIMIT ?";

  /**
   * A page of one state, if that is wanted. An empty parameter matches everything. The conditions
   * that are inside IS TRUE cannot lead the planner to another index.
   */
  private static final String PAGE =
      """
      SELECT %1$s FROM ${schema}.operation o
      WHERE ? AND %2$s
        AND (key_hash = coalesce(nullif(?::bytea, ''), key_hash)
          AND caller = coalesce(nullif(?::bytea, ''), caller)
          AND method = coalesce(nullif(?::text, ''), method)
          AND (?::bytea = '' OR ?::bytea =
            substring(sha256(key_hash || caller || convert_to(parent_method, 'UTF8')) FOR 16))
          AND (NOT ? OR %3$s)
          AND string_to_array(coalesce(labels, ''), chr(10)) @> string_to_array(?::text, chr(10))
          AND state = '%4$s' AND claim_time >= ? AND claim_time < ?
          AND (claim_time, key_hash, caller, method) < (?, ?::bytea, ?::bytea, ?::text)) IS TRUE
      """;

  private static final Query BY_KEY = through(state -> "key_hash BETWEEN ? AND ?");
  private static final Query BY_EXPIRY = through(state -> Columns.UNFINISHED);
  private static final Query BY_TIME =
      through(state -> "state = '" + state + "' AND claim_time BETWEEN ? AND ?");

  private final Database database;

  ListStatement(Database database) {
    this.database = database;
  }

  /** Merges the pages of all states. */
  private static Query through(Function<State, String> indexCondition) {
    StringJoiner pages = new StringJoiner(") UNION ALL (", "SELECT * FROM ((", ")) pages");
    for (State state : State.values()) {
      pages.add(
          PAGE.formatted(Columns.OPERATION, indexCondition.apply(state), Columns.UNFINISHED, state)
              + NEWEST_FIRST);
    }
    return new Query("inspection", false, pages + NEWEST_FIRST);
  }

  List<Operation> list(Filter filter, @Nullable Position after, int limit) {
    OffsetDateTime start = roundedUp(filter.start(), OffsetDateTime.MIN);
    OffsetDateTime end = roundedUp(filter.end(), OffsetDateTime.MAX);
    OffsetDateTime last = roundedUp(after == null ? null : after.claimTime(), OffsetDateTime.MAX);
    Hash key = filter.keyHash();
    OperationId parent = filter.parent();

    List<Object> parameters = new ArrayList<>();
    Query query;
    if (key != null || parent != null) {
      query = BY_KEY;
      byte[] prefix = key != null ? key.bytes() : Objects.requireNonNull(parent).keyHashPrefix();
      Collections.addAll(parameters, prefix, Columns.lastHashWith(prefix));
    } else if (filter.unfinished()) {
      query = BY_EXPIRY;
    } else {
      query = BY_TIME;
      Collections.addAll(parameters, start, last.isBefore(end) ? last : end);
    }
    byte[] parentHash = parent == null ? Columns.NONE : parent.identityHashPrefix();
    Collections.addAll(
        parameters,
        Columns.orNone(key),
        Columns.orNone(filter.caller()),
        Objects.requireNonNullElse(filter.method(), ""),
        parentHash,
        parentHash,
        filter.unfinished(),
        filter.labels().encode(),
        start,
        end,
        last,
        after == null ? Columns.NONE : after.identity().keyHash().bytes(),
        after == null ? Columns.NONE : after.identity().caller().bytes(),
        after == null ? "" : after.identity().method(),
        limit);
    List<Object> all = new ArrayList<>();
    for (State state : State.values()) {
      all.add(states(filter).contains(state));
      all.addAll(parameters);
    }
    all.add(limit);
    Supplier<List<Operation>> page =
        () -> database.runInBackground(query, Columns::operation, all.toArray());
    return key != null || parent != null ? page.get() : database.search(page);
  }

  private static List<State> states(Filter filter) {
    if (filter.state() != null) {
      return List.of(filter.state());
    }
    return filter.unfinished() ? List.of(State.RELEASED) : List.of(State.values());
  }

  /** Stored times are whole microseconds, so rounding a bound up keeps it exact. */
  private static OffsetDateTime roundedUp(@Nullable Instant time, OffsetDateTime otherwise) {
    return time == null
        ? otherwise
        : time.plusNanos(999).truncatedTo(ChronoUnit.MICROS).atOffset(ZoneOffset.UTC);
  }
}
