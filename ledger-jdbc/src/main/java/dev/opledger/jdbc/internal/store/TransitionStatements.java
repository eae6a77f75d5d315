package dev.opledger.jdbc.internal.store;

import dev.opledger.internal.model.Identity;
import dev.opledger.internal.model.Token;
import dev.opledger.internal.model.Transition;
import dev.opledger.internal.store.Store.Match;
import dev.opledger.internal.store.TransactionResult;
import dev.opledger.jdbc.internal.connection.Database;
import dev.opledger.jdbc.internal.connection.Database.Query;
import dev.opledger.jdbc.internal.connection.Lane;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;

/**
 * What an owner writes outside a handler's transaction: outcomes, releases, fences and unknowns.
 */
final class TransitionStatements {
  /**
   * The one-element array leaves the planner one way to join: a lookup for each item. With a plain
   * equality, a plan made while the table was small walks the whole primary key for each batch.
   */
  private static final Query APPLY =
      new Query(
          "outcome",
          true,
          """
          UPDATE ${schema}.operation o
          SET state = t.state, outcome = nullif(t.outcome, ''),
            outcome_reference = nullif(t.reference, ''),
            cause = coalesce(nullif(t.cause, ''),
              CASE WHEN o.state = 'COMPLETION_UNKNOWN' THEN 'the owner''s late result'
                WHEN o.state = 'RELEASED' THEN 'the owner''s late success' END),
            effect = CASE WHEN t.state = 'COMPLETION_UNKNOWN' THEN 'EXTERNAL' ELSE o.effect END,
            owner_ended = t.ended, actor = NULL,
            completion = coalesce(o.completion, CASE WHEN t.state = 'COMMITTED' THEN 'NONE' END),
            complete_time = CASE WHEN t.state <> 'COMPLETION_UNKNOWN' THEN t.now END,
            expire_time = CASE WHEN t.state <> 'COMPLETION_UNKNOWN' THEN %s END
          FROM (
            SELECT unnest(?::bytea[]), unnest(?::bytea[]), unnest(?::text[]),
              unnest(?::bigint[]), unnest(?::bigint[]), unnest(?::integer[]),
              unnest(?::text[]::${schema}.state[]), unnest(?::bytea[]), unnest(?::text[]),
              unnest(?::text[]), unnest(?::boolean[]), unnest(?::boolean[]),
              generate_series(1, ?), now())
            AS t(key_hash, caller, method, instance, call, sending,
              state, outcome, reference, cause, ended, after_empty, position, now)
          WHERE o.key_hash = ANY (ARRAY[t.key_hash]) AND o.caller = t.caller AND o.method = t.method
            AND ${among o} AND o.owner_instance = t.instance AND o.owner_call = t.call
            AND o.owner_sending = t.sending
            AND CASE
              WHEN o.completion = 'EMPTY' AND NOT t.after_empty THEN false
              WHEN o.state = 'IN_PROGRESS' THEN true
              WHEN o.state = 'COMPLETION_UNKNOWN' THEN
                t.ended AND (t.state <> 'COMPLETION_UNKNOWN' OR NOT o.owner_ended)
              WHEN o.state = 'RELEASED' AND o.effect = 'EXTERNAL' THEN t.state = 'COMMITTED'
              WHEN o.state = 'RELEASED' THEN t.state = 'COMPLETION_UNKNOWN'
              ELSE false END
          RETURNING t.position, CASE WHEN t.cause <> '' OR o.cause IS NULL THEN 'EXPECTED'
            WHEN o.cause = 'the owner''s late success' THEN 'OVERTURNED' ELSE 'LATE' END
          """
              .formatted(Columns.EXPIRY));

  /** The lock keeps the purge from taking the row and leaving its event behind. */
  private static final Query CONTRADICTION =
      new Query(
          "history",
          true,
          """
          WITH held AS MATERIALIZED (
            SELECT key_hash, caller, method, attempt, state FROM ${schema}.operation
            WHERE key_hash = ? AND caller = ? AND method = ? FOR KEY SHARE)
          INSERT INTO ${schema}.event (key_hash, caller, method, attempt, state, actor, detail)
          SELECT *, ?, ? FROM held RETURNING id
          """);

  private final Database database;
  private final long instance;

  TransitionStatements(Database database, long instance) {
    this.database = database;
    this.instance = instance;
  }

  TransactionResult<List<Match>> apply(Lane lane, List<Transition> transitions) {
    List<Object> parameters = new ArrayList<>();
    parameters.addAll(Columns.identities(transitions, Transition::identity));
    parameters.addAll(Columns.tokens(transitions, Transition::token));
    parameters.add(Columns.texts(transitions, transition -> transition.to().name()));
    parameters.add(Columns.bytes(transitions, transition -> Columns.orNone(transition.outcome())));
    parameters.add(Columns.texts(transitions, Transition::reference));
    parameters.add(Columns.texts(transitions, Transition::storedCause));
    parameters.add(Columns.flags(transitions, Transition::ownerEnded));
    parameters.add(Columns.flags(transitions, Transition::afterEmptyCompletion));
    parameters.add(transitions.size());
    return database
        .run(
            lane,
            List.of(Columns.about(APPLY, transitions, Transition::identity, parameters)),
            row -> Map.entry(row.getInt(1) - 1, Match.valueOf(row.getString(2))))
        .map(
            changed -> {
              List<Match> all =
                  new ArrayList<>(Collections.nCopies(transitions.size(), Match.NONE));
              changed.forEach(one -> all.set(one.getKey(), one.getValue()));
              return all;
            });
  }

  TransactionResult<Boolean> recordContradiction(Identity identity, String detail) {
    return database
        .run(
            CONTRADICTION,
            row -> true,
            identity.keyHash().bytes(),
            identity.caller().bytes(),
            identity.method(),
            Token.actor(instance),
            detail)
        .map(rows -> !rows.isEmpty());
  }
}
