package dev.opledger.jdbc.internal.store;

import dev.opledger.Effect;
import dev.opledger.internal.model.Hash;
import dev.opledger.internal.model.Identity;
import dev.opledger.internal.model.Labels;
import dev.opledger.internal.model.Operation;
import dev.opledger.internal.model.Outcome;
import dev.opledger.internal.model.State;
import dev.opledger.internal.model.Token;
import dev.opledger.jdbc.internal.connection.Database.Query;
import dev.opledger.jdbc.internal.connection.KeyedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.time.Instant;
import java.time.OffsetDateTime;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import java.util.function.Function;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/** Turns the engine's values into parameters, and rows back into values. */
final class Columns {
  /** Whether {@code o} is unfinished. The trigger {@code keep_unfinished} sets this expiry. */
  static final String UNFINISHED = "o.expire_time = '9999-01-01 00:00Z'";

  /** What {@link #operation} reads, from a table aliased as {@code o}. */
  static final String OPERATION =
      """
      o.key_hash, o.caller, o.method, o.state, o.effect, o.attempt,
      o.owner_instance, o.owner_call, o.owner_sending,
      o.claim_time, o.complete_time, o.expire_time, o.outcome_reference, o.trace_id, o.cause, o.actor,
      CASE WHEN o.state = 'COMPLETION_UNKNOWN' AND NOT o.owner_ended
        AND o.deadline + o.lease_millis * interval '1 millisecond' > now()
        THEN o.deadline + o.lease_millis * interval '1 millisecond' END AS may_act_until,
      o.labels, o.parent_method, o.redact_time IS NOT NULL AS redacted, (%s) IS TRUE AS unfinished
      """
          .formatted(UNFINISHED);

  /**
   * When {@code o} expires if it ends at {@code t.now}. In an UPDATE, Citus takes no function that
   * may depend on a setting, such as the time zone, together with a column or inside a CASE.
   */
  static final String EXPIRY =
      "(t.now AT TIME ZONE interval '0' + o.retention_millis * interval '1 millisecond')"
          + " AT TIME ZONE interval '0'";

  /** Stands for NULL in a {@code bytea} parameter; the statement turns it back. */
  static final byte[] NONE = new byte[0];

  private Columns() {}

  static Operation operation(ResultSet row) throws SQLException {
    Identity parent = identity(row, "parent_method");
    boolean unfinished = row.getBoolean("unfinished");
    return new Operation(
        identity(row),
        state(row),
        Effect.valueOf(row.getString("effect")),
        row.getInt("attempt"),
        token(row),
        Objects.requireNonNull(time(row, "claim_time")),
        time(row, "complete_time"),
        parent != null || unfinished ? null : time(row, "expire_time"),
        text(row, "outcome_reference"),
        text(row, "trace_id"),
        Labels.decode(text(row, "labels")),
        text(row, "cause"),
        text(row, "actor"),
        time(row, "may_act_until"),
        parent,
        unfinished,
        row.getBoolean("redacted"));
  }

  static Identity identity(ResultSet row) throws SQLException {
    return Objects.requireNonNull(identity(row, "method"));
  }

  /** The row's key and caller with the method in this column, if it has one. */
  static @Nullable Identity identity(ResultSet row, String column) throws SQLException {
    String method = row.getString(column);
    return method == null ? null : new Identity(hash(row, "key_hash"), hash(row, "caller"), method);
  }

  /** The highest hash that begins with {@code prefix}. */
  static byte[] lastHashWith(byte[] prefix) {
    byte[] last = Arrays.copyOf(prefix, Hash.BYTES);
    Arrays.fill(last, prefix.length, last.length, (byte) 0xff);
    return last;
  }

  static State state(ResultSet row) throws SQLException {
    return State.valueOf(row.getString("state"));
  }

  static Token token(ResultSet row) throws SQLException {
    return new Token(
        row.getLong("owner_instance"), row.getLong("owner_call"), row.getInt("owner_sending"));
  }

  static Hash hash(ResultSet row, String column) throws SQLException {
    return Hash.fromBytes(row.getBytes(column));
  }

  static @Nullable Hash hashOrNull(ResultSet row, String column) throws SQLException {
    byte[] stored = row.getBytes(column);
    return stored == null ? null : Hash.fromBytes(stored);
  }

  static @Nullable Outcome outcome(ResultSet row) throws SQLException {
    byte[] stored = row.getBytes("outcome");
    return stored == null ? null : Outcome.decode(stored);
  }

  static @Nullable Instant time(ResultSet row, String column) throws SQLException {
    OffsetDateTime time = row.getObject(column, OffsetDateTime.class);
    return time == null ? null : time.toInstant();
  }

  private static String text(ResultSet row, String column) throws SQLException {
    return Objects.requireNonNullElse(row.getString(column), "");
  }

  static byte[] orNone(@Nullable Hash hash) {
    return hash == null ? NONE : hash.bytes();
  }

  static byte[] orNone(@Nullable Outcome outcome) {
    return outcome == null ? NONE : outcome.encode();
  }

  /** A statement about these items' rows. */
  static <T> KeyedStatement about(
      Query query, List<T> items, Function<T, Identity> identityOf, List<Object> parameters) {
    return new KeyedStatement(
        query, bytes(items, item -> identityOf.apply(item).keyHash().bytes()), parameters);
  }

  /** A statement about one operation's row, and those of its steps. */
  static List<KeyedStatement> about(Query query, Identity identity, Object... parameters) {
    return List.of(about(query, List.of(identity), Function.identity(), List.of(parameters)));
  }

  /** The three key columns, as one array each. */
  static <T> List<Object> identities(List<T> items, Function<T, Identity> identityOf) {
    return List.of(
        bytes(items, item -> identityOf.apply(item).keyHash().bytes()),
        bytes(items, item -> identityOf.apply(item).caller().bytes()),
        texts(items, item -> identityOf.apply(item).method()));
  }

  /** The three token columns, as one array each. */
  static <T> List<Object> tokens(List<T> items, Function<T, Token> tokenOf) {
    long[] instances = new long[items.size()];
    long[] calls = new long[items.size()];
    int[] sendings = new int[items.size()];
    for (int i = 0; i < items.size(); i++) {
      Token token = tokenOf.apply(items.get(i));
      instances[i] = token.instance();
      calls[i] = token.call();
      sendings[i] = token.sending();
    }
    return List.of(instances, calls, sendings);
  }

  static <T> byte[][] bytes(List<T> items, Function<T, byte[]> column) {
    return items.stream().map(column).toArray(byte[][]::new);
  }

  static <T> boolean[] flags(List<T> items, Predicate<T> column) {
    boolean[] flags = new boolean[items.size()];
    for (int i = 0; i < flags.length; i++) {
      flags[i] = column.test(items.get(i));
    }
    return flags;
  }

  static <T> String[] texts(List<T> items, Function<T, String> column) {
    return items.stream().map(column).toArray(String[]::new);
  }
}
