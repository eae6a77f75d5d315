package dev.opledger.jdbc.internal.store;

import dev.opledger.Effect;
import dev.opledger.internal.model.Claim;
import dev.opledger.internal.model.Identity;
import dev.opledger.internal.model.Labels;
import dev.opledger.internal.model.Settings;
import dev.opledger.internal.model.Token;
import dev.opledger.internal.store.TransactionResult;
import dev.opledger.jdbc.internal.connection.Database;
import dev.opledger.jdbc.internal.connection.Database.Query;
import dev.opledger.jdbc.internal.connection.KeyedStatement;
import dev.opledger.jdbc.internal.connection.Lane;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashSet;
import java.util.List;
import java.util.Objects;
import java.util.Set;

/**
 * The two ways to win an operation. Neither reads first, and neither can change a row that somebody
 * else holds or has settled.
 */
final class ClaimStatements {
  /** In the select list the arrays advance together, and unlike in FROM need no store each. */
  private static final String CLAIMS =
      """
      (SELECT unnest(?::bytea[]) AS key_hash, unnest(?::bytea[]) AS caller,
        unnest(?::text[]) AS method, unnest(?::bigint[]) AS instance, unnest(?::bigint[]) AS call,
        unnest(?::integer[]) AS sending, unnest(?::text[]::${schema}.effect[]) AS effect,
        unnest(?::text[]) AS trace_id, unnest(?::bigint[]) AS timeout_millis,
        unnest(?::bigint[]) AS retention_millis,
      """;

  private static final String PARENTS =
      """
      unnest(?::text[]) AS parent_method, unnest(?::bigint[]) AS parent_instance,
      unnest(?::bigint[]) AS parent_call, unnest(?::integer[]) AS parent_sending) c
      """;

  /**
   * A step is claimed only while its parent's attempt stands. The lock makes a release of the
   * parent wait for this claim, so the next attempt sees the step. FOR KEY SHARE would not, and an
   * update would fail a REPEATABLE READ handler.
   */
  private static final String PARENT_STANDS =
      """
      (c.parent_method = '' OR EXISTS (
        SELECT FROM ${schema}.operation p
        WHERE ${among p}
          AND p.key_hash = c.key_hash AND p.caller = c.caller AND p.method = c.parent_method
          AND (p.state = 'IN_PROGRESS') IS TRUE AND p.owner_instance = c.parent_instance
          AND p.owner_call = c.parent_call AND p.owner_sending = c.parent_sending
        FOR SHARE))
      """;

  private static final String INSERT_FROM =
      """
      INSERT INTO ${schema}.operation (
        state, claim_time, lease_millis, key_hash, caller, method,
        owner_instance, owner_call, owner_sending, effect, trace_id, deadline, retention_millis,
        request_digest, alternate_digest, lenient_digest, scope, labels, parent_method)
      SELECT 'IN_PROGRESS', clock_timestamp(), ?, key_hash, caller, method,
        instance, call, sending, effect, nullif(trace_id, ''),
        now() + timeout_millis * interval '1 millisecond', retention_millis, request_digest,
        nullif(alternate_digest, ''), nullif(lenient_digest, ''), nullif(scope, ''),
        nullif(labels, ''), nullif(parent_method, '')
      FROM %s
        unnest(?::bytea[]) AS request_digest, unnest(?::bytea[]) AS alternate_digest,
        unnest(?::bytea[]) AS lenient_digest, %s, %s
      ON CONFLICT (key_hash, caller, method) DO NOTHING
      RETURNING owner_instance, owner_call, owner_sending
      """;

  /** The scope and the labels. */
  private static final String EXTRAS = "unnest(?::bytea[]) AS scope, unnest(?::text[]) AS labels";

  private static final String NO_EXTRAS = "''::bytea AS scope, ''::text AS labels";
  private static final String NO_PARENTS = "''::text AS parent_method) c";

  /** Most claims have no extras and no parent, so the usual statements take constants for those. */
  private static final String INSERT = INSERT_FROM.formatted(CLAIMS, NO_EXTRAS, NO_PARENTS);

  private static final String INSERT_WITH_EXTRAS =
      INSERT_FROM.formatted(CLAIMS, EXTRAS, NO_PARENTS);

  private static final String INSERT_WITH_STEPS =
      INSERT_FROM.formatted(CLAIMS, EXTRAS, PARENTS + "WHERE " + PARENT_STANDS);

  private static final String INSERT_VALUES =
      """
      INSERT INTO ${schema}.operation (
        state, claim_time, lease_millis, key_hash, caller, method,
        owner_instance, owner_call, owner_sending, effect, trace_id, deadline, retention_millis,
        request_digest, alternate_digest, lenient_digest, scope, labels)
      VALUES %s
      ON CONFLICT (key_hash, caller, method) DO NOTHING
      RETURNING owner_instance, owner_call, owner_sending
      """;

  private static final String ROW_WITH =
      """
      ('IN_PROGRESS', clock_timestamp(), ?, ?, ?, ?, ?, ?, ?, ?::${schema}.effect,
        nullif(?, ''), now() + ? * interval '1 millisecond', ?,
        ?, nullif(?::bytea, ''), nullif(?::bytea, ''), %s)
      """;

  private static final String ROW = ROW_WITH.formatted("NULL, NULL");
  private static final String ROW_WITH_EXTRAS =
      ROW_WITH.formatted("nullif(?::bytea, ''), nullif(?, '')");
  private static final String INSERT_ONE = INSERT_VALUES.formatted(ROW);
  private static final String INSERT_ONE_WITH_EXTRAS = INSERT_VALUES.formatted(ROW_WITH_EXTRAS);

  /**
   * The first claim binds the key to its request and scope, so those stay. There are two
   * exceptions. A row with no scope takes this claim's, so that no other scope gets this attempt's
   * outcome. A released step had no effect, so its digest becomes that of the input with which it
   * runs now.
   *
   * <p>The one-element array forces lookups, as in {@link TransitionStatements}.
   */
  private static final String REPLACE =
      """
      UPDATE ${schema}.operation o
      SET state = 'IN_PROGRESS', attempt = o.attempt + 1, claim_time = now(),
        deadline = (now() AT TIME ZONE 'UTC' + c.timeout_millis * interval '1 millisecond')
          AT TIME ZONE 'UTC',
        lease_millis = ?, retention_millis = c.retention_millis,
        owner_instance = c.instance, owner_call = c.call, owner_sending = c.sending,
        owner_ended = false, effect = c.effect, trace_id = nullif(c.trace_id, ''),
        complete_time = NULL, expire_time = NULL, outcome_reference = NULL, cause = NULL,
        actor = NULL, reconcile_time = NULL, reconcile_count = NULL,
        completion = NULL, labels = nullif(c.labels, ''),
        scope = coalesce(o.scope, nullif(c.scope, '')),
        request_digest = CASE WHEN c.parent_method = '' THEN o.request_digest ELSE c.digest END
      FROM %s
        unnest(?::bytea[]) AS digest, %s,
        unnest(?::bigint[]) AS read_instance, unnest(?::bigint[]) AS read_call,
        unnest(?::integer[]) AS read_sending, %s
      WHERE o.key_hash = ANY (ARRAY[c.key_hash]) AND o.caller = c.caller AND o.method = c.method
        AND ${among o} AND (o.state = 'RELEASED') IS TRUE
        AND o.owner_instance = c.read_instance AND o.owner_call = c.read_call
        AND o.owner_sending = c.read_sending AND %s
      RETURNING o.owner_instance, o.owner_call, o.owner_sending
      """
          .formatted(CLAIMS, EXTRAS, PARENTS, PARENT_STANDS);

  private static final Claim.Parent NO_PARENT = new Claim.Parent("", new Token(0, 0, 0));

  private final Database database;
  private final Settings settings;

  ClaimStatements(Database database, Settings settings) {
    this.database = database;
    this.settings = settings;
  }

  TransactionResult<List<Boolean>> insert(Lane lane, List<Claim> claims) {
    boolean flush = needFlush(claims);
    List<List<Claim>> groups = database.dialect().divide(claims, claim -> claim.parent() != null);
    return send(lane, claims, groups.stream().map(group -> insertion(group, flush)).toList());
  }

  TransactionResult<List<Boolean>> replace(Lane lane, List<Claim> claims) {
    boolean flush = needFlush(claims);
    // The statement has the lock on a parent in it, whether or not the claim has a parent.
    List<List<Claim>> groups = database.dialect().divide(claims, claim -> true);
    return send(lane, claims, groups.stream().map(group -> replacement(group, flush)).toList());
  }

  /**
   * A crash that loses a transactional claim also stops its outcome from ever matching, so the
   * effect goes with it. An external effect would outlive its claim.
   */
  private static boolean needFlush(List<Claim> claims) {
    return claims.stream().anyMatch(claim -> claim.effect() == Effect.EXTERNAL);
  }

  private KeyedStatement insertion(List<Claim> claims, boolean flush) {
    boolean hasSteps = claims.stream().anyMatch(claim -> claim.parent() != null);
    boolean hasExtras =
        claims.stream()
            .anyMatch(
                claim -> claim.digest().scope() != null || !claim.labels().equals(Labels.NONE));
    if (!hasSteps && database.dialect().prefersValues(claims.size())) {
      String sql = insertValues(claims.size(), hasExtras);
      List<Object> values = new ArrayList<>();
      claims.forEach(claim -> addRow(claim, hasExtras, values));
      return statement(new Query("claim", flush, false, sql), claims, values);
    }
    List<Object> parameters = shared(claims);
    parameters.add(digests(claims));
    parameters.add(Columns.bytes(claims, claim -> Columns.orNone(claim.digest().alternate())));
    parameters.add(Columns.bytes(claims, claim -> Columns.orNone(claim.digest().lenient())));
    if (!hasSteps && !hasExtras) {
      return statement(new Query("claim", flush, INSERT), claims, parameters);
    }
    addExtras(claims, parameters);
    if (!hasSteps) {
      return statement(new Query("claim", flush, INSERT_WITH_EXTRAS), claims, parameters);
    }
    addParents(claims, parameters);
    return statement(new Query("claim", flush, INSERT_WITH_STEPS), claims, parameters);
  }

  private static String insertValues(int rows, boolean withExtras) {
    if (rows == 1) {
      return withExtras ? INSERT_ONE_WITH_EXTRAS : INSERT_ONE;
    }
    return INSERT_VALUES.formatted(
        String.join(",", Collections.nCopies(rows, withExtras ? ROW_WITH_EXTRAS : ROW)));
  }

  private void addRow(Claim claim, boolean withExtras, List<Object> values) {
    Identity identity = claim.identity();
    Collections.addAll(
        values,
        settings.lease().toMillis(),
        identity.keyHash().bytes(),
        identity.caller().bytes(),
        identity.method(),
        claim.token().instance(),
        claim.token().call(),
        claim.token().sending(),
        claim.effect().name(),
        claim.traceId(),
        claim.timeout().toMillis(),
        claim.retention().toMillis(),
        claim.digest().primary().bytes(),
        Columns.orNone(claim.digest().alternate()),
        Columns.orNone(claim.digest().lenient()));
    if (withExtras) {
      Collections.addAll(values, Columns.orNone(claim.digest().scope()), claim.labels().encode());
    }
  }

  private KeyedStatement replacement(List<Claim> claims, boolean flush) {
    List<Object> parameters = shared(claims);
    parameters.add(digests(claims));
    addExtras(claims, parameters);
    parameters.addAll(Columns.tokens(claims, claim -> Objects.requireNonNull(claim.replaces())));
    addParents(claims, parameters);
    return statement(new Query("claim", flush, REPLACE), claims, parameters);
  }

  private List<Object> shared(List<Claim> claims) {
    List<Object> parameters = new ArrayList<>();
    parameters.add(settings.lease().toMillis());
    parameters.addAll(Columns.identities(claims, Claim::identity));
    parameters.addAll(Columns.tokens(claims, Claim::token));
    parameters.add(Columns.texts(claims, claim -> claim.effect().name()));
    parameters.add(Columns.texts(claims, Claim::traceId));
    parameters.add(claims.stream().mapToLong(claim -> claim.timeout().toMillis()).toArray());
    parameters.add(claims.stream().mapToLong(claim -> claim.retention().toMillis()).toArray());
    return parameters;
  }

  private static byte[][] digests(List<Claim> claims) {
    return Columns.bytes(claims, claim -> claim.digest().primary().bytes());
  }

  private static void addExtras(List<Claim> claims, List<Object> parameters) {
    parameters.add(Columns.bytes(claims, claim -> Columns.orNone(claim.digest().scope())));
    parameters.add(Columns.texts(claims, claim -> claim.labels().encode()));
  }

  private static void addParents(List<Claim> claims, List<Object> parameters) {
    List<Claim.Parent> parents =
        claims.stream()
            .map(claim -> Objects.requireNonNullElse(claim.parent(), NO_PARENT))
            .toList();
    parameters.add(Columns.texts(parents, Claim.Parent::method));
    parameters.addAll(Columns.tokens(parents, Claim.Parent::token));
  }

  private static KeyedStatement statement(
      Query query, List<Claim> claims, List<Object> parameters) {
    return Columns.about(query, claims, Claim::identity, parameters);
  }

  private TransactionResult<List<Boolean>> send(
      Lane lane, List<Claim> claims, List<KeyedStatement> statements) {
    return database
        .run(lane, statements, Columns::token)
        .map(
            returned -> {
              Set<Token> winners = new HashSet<>(returned);
              return claims.stream().map(claim -> winners.contains(claim.token())).toList();
            });
  }
}
