-- Ties each state to its columns, and keeps a settled row as it is. It is not a check constraint:
-- the server parses one again for every statement, and Citus cannot take one on a whole row.
CREATE OR REPLACE FUNCTION ${schema}.guard_operation() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  IF OLD.outcome IS NOT NULL THEN
    -- A settled row may be redacted or lose its labels, and nothing else. Of its outcome a redaction
    -- leaves the first two bytes, which are the format and the status code. The cause and the actor
    -- tell of the redaction.
    DECLARE
      redacted record := OLD;
    BEGIN
      redacted.labels := NULL;
      IF NEW IS NOT DISTINCT FROM redacted AND OLD.labels IS NOT NULL THEN
        RETURN NULL;
      END IF;
      redacted.outcome := substring(OLD.outcome FOR 2)
        || decode('00000000ffffffff00000000ffffffff', 'hex');
      redacted.outcome_reference := NULL;
      redacted.redact_time := NEW.redact_time;
      redacted.cause := NEW.cause;
      redacted.actor := NEW.actor;
      IF NEW IS NOT DISTINCT FROM redacted AND num_nulls(NEW.redact_time, NEW.cause, NEW.actor) = 0
        AND NEW.redact_time IS DISTINCT FROM OLD.redact_time
      THEN
        RETURN NULL;
      END IF;
      RAISE EXCEPTION 'a % operation cannot be changed', OLD.state
        USING ERRCODE = 'integrity_constraint_violation';
    END;
  ELSIF NEW.state IN ('COMMITTED', 'REJECTED')
    AND num_nulls(NEW.outcome, NEW.complete_time, NEW.expire_time) = 0
  THEN
    RETURN NULL;
  ELSIF NEW.outcome IS NULL AND (CASE NEW.state
    WHEN 'IN_PROGRESS' THEN num_nonnulls(NEW.complete_time, NEW.expire_time, NEW.cause) = 0
    WHEN 'RELEASED' THEN num_nulls(NEW.complete_time, NEW.expire_time, NEW.cause) = 0
    WHEN 'COMPLETION_UNKNOWN' THEN NEW.effect = 'EXTERNAL' AND NEW.cause IS NOT NULL
      AND num_nonnulls(NEW.complete_time, NEW.expire_time) = 0 END)
  THEN
    RETURN NULL;
  END IF;
  RAISE EXCEPTION 'a % operation with these columns breaks the rule state_matches_columns', NEW.state
    USING ERRCODE = 'check_violation';
END
$$;

-- A BEFORE trigger would refuse no more, and would lock the row in a WAL record of its own.
CREATE TRIGGER guard_update AFTER UPDATE ON ${schema}.operation
  FOR EACH ROW EXECUTE FUNCTION ${schema}.guard_operation();

-- The condition lets a well-formed claim pass without a call.
CREATE TRIGGER guard_insert AFTER INSERT ON ${schema}.operation
  FOR EACH ROW WHEN (NEW.state <> 'IN_PROGRESS'
    OR num_nonnulls(NEW.outcome, NEW.complete_time, NEW.expire_time, NEW.cause) > 0)
  EXECUTE FUNCTION ${schema}.guard_operation();

CREATE OR REPLACE FUNCTION ${schema}.record_event() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO ${schema}.event (key_hash, caller, method, attempt, state, actor, detail)
  VALUES (
    NEW.key_hash, NEW.caller, NEW.method, NEW.attempt, NEW.state,
    coalesce(NEW.actor, 'instance ' || to_hex(NEW.owner_instance)),
    coalesce(NEW.cause, 'claimed again'));
  RETURN NULL;
END
$$;

-- Only the plain path, from a claim to its owner's outcome, has no cause on either side.
CREATE TRIGGER keep_history AFTER UPDATE OF cause ON ${schema}.operation
  FOR EACH ROW WHEN (OLD.cause IS NOT NULL OR NEW.cause IS NOT NULL)
  EXECUTE FUNCTION ${schema}.record_event();

-- An unfinished operation expires on 1 January 9999. So the purge never reaches it, and the index
-- on expiry finds all of them.
--
-- The parent's row is locked before its steps are read, in a later statement. So of two
-- transactions that change a parent and its step at once, the second sees what the first did.
CREATE OR REPLACE FUNCTION ${schema}.mark_unfinished() RETURNS trigger LANGUAGE plpgsql
SET enable_seqscan = off AS $$
DECLARE
  never CONSTANT timestamptz := '9999-01-01 00:00Z';
  parent CONSTANT text COLLATE "C" := coalesce(NEW.parent_method, NEW.method);
  utc CONSTANT timestamp := now() AT TIME ZONE 'UTC';
  unfinished boolean;
BEGIN
  IF OLD.state = NEW.state OR NOT (NEW.state = 'RELEASED'
    OR NEW.parent_method IS NOT NULL AND (NEW.state = 'REJECTED' OR OLD.state = 'RELEASED'))
  THEN
    RETURN NULL;
  END IF;
  IF NEW.parent_method IS NOT NULL THEN
    PERFORM FROM ${schema}.operation
    WHERE key_hash = NEW.key_hash AND caller = NEW.caller AND method = parent FOR SHARE;
  END IF;
  unfinished := EXISTS (
    SELECT FROM ${schema}.operation
    WHERE key_hash = NEW.key_hash AND caller = NEW.caller AND parent_method = parent
      AND state NOT IN ('RELEASED', 'REJECTED'));
  IF unfinished OR NEW.parent_method IS NOT NULL THEN
    UPDATE ${schema}.operation
    SET expire_time = CASE WHEN unfinished THEN never
      ELSE (utc + retention_millis * interval '1 millisecond') AT TIME ZONE 'UTC' END
    WHERE key_hash = NEW.key_hash AND caller = NEW.caller AND method = parent
      -- IS TRUE keeps the planner from choosing another index than the primary key.
      AND (state = 'RELEASED' AND (expire_time = never) <> unfinished) IS TRUE;
  END IF;
  RETURN NULL;
END
$$;

-- Every write that matters here also sets the cause, and the commit of a transaction does not. The
-- condition is short because the server copies it for every statement on the table.
CREATE TRIGGER keep_unfinished AFTER UPDATE OF cause ON ${schema}.operation
  FOR EACH ROW WHEN (coalesce(NEW.cause, NEW.parent_method) IS NOT NULL)
  EXECUTE FUNCTION ${schema}.mark_unfinished();

-- On Citus, has a transaction's writes commit together with its outcome. Only a distributed ledger
-- can do that for a write to a worker, so any other refuses one if the attempt depends on it.
CREATE OR REPLACE FUNCTION ${schema}.commit_as_one(required boolean) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
  IF to_regclass('${schema}.two_phase_commit') IS NOT NULL THEN
    PERFORM ${schema}.commit_in_two_phases();
  ELSIF required AND EXISTS (
    SELECT FROM pg_catalog.pg_dist_partition JOIN pg_catalog.pg_locks ON relation = logicalrelid
    WHERE pid = pg_backend_pid() AND mode IN ('RowExclusiveLock', 'AccessExclusiveLock'))
  THEN
    RAISE EXCEPTION 'this transaction wrote to a Citus table, and the ledger is not distributed, so '
      'a crash could part the write from its outcome'
      USING ERRCODE = 'OL003', HINT = 'Apply what `opledger schema --citus` prints.';
  END IF;
END
$$;

GRANT EXECUTE ON FUNCTION ${schema}.commit_as_one(boolean) TO PUBLIC;

-- The last statement of a TRANSACTIONAL attempt, sent together with its COMMIT. A bare UPDATE that
-- matched no row would let that COMMIT through, so this raises an error instead.
CREATE OR REPLACE FUNCTION ${schema}.commit_attempt(
  p_key_hash bytea, p_caller bytea, p_method text,
  p_instance bigint, p_call bigint, p_sending integer,
  p_outcome bytea, p_reference text
) RETURNS void LANGUAGE plpgsql
-- A plan made while the table was empty must still use the primary key when it is full.
SET enable_seqscan = off AS $$
DECLARE
  unused text;
BEGIN
  -- The outcome's second byte is its status code. A refusal comes here when its writes are kept.
  UPDATE ${schema}.operation
  SET state = CASE WHEN substring(p_outcome FROM 2 FOR 1) = decode('00', 'hex')
      THEN 'COMMITTED'::${schema}.state ELSE 'REJECTED' END,
    outcome = p_outcome, outcome_reference = nullif(p_reference, ''),
    owner_ended = true, complete_time = statement_timestamp(),
    -- Citus adds an interval from a column only to a time that has no zone.
    expire_time = (statement_timestamp() AT TIME ZONE interval '0'
      + retention_millis * interval '1 millisecond') AT TIME ZONE interval '0'
  WHERE key_hash = p_key_hash AND caller = p_caller AND method = p_method
    AND owner_instance = p_instance AND owner_call = p_call AND owner_sending = p_sending
    -- IS TRUE keeps the planner from choosing the index on state.
    AND (state = 'IN_PROGRESS') IS TRUE;
  IF NOT FOUND THEN
    RAISE EXCEPTION 'this attempt no longer owns its operation' USING ERRCODE = 'OL001';
  END IF;
  IF to_regclass('pg_catalog.pg_dist_partition') IS NOT NULL THEN
    PERFORM ${schema}.commit_as_one(true);
  END IF;
  -- Whatever the application's session prefers, an outcome is flushed and replicated, and the
  -- server's warning that it stopped waiting for a standby is heard.
  IF current_setting('synchronous_commit') IN ('off', 'local') THEN
    unused := set_config('synchronous_commit', 'on', true);
  END IF;
  IF current_setting('client_min_messages') = 'error' THEN
    unused := set_config('client_min_messages', 'warning', true);
  END IF;
END
$$;

-- Stores an attempt's success in the transaction of an upstream service, which passes the proxy's
-- opledger-attempt header. It runs with its owner's rights, so that service needs none on any table.
CREATE OR REPLACE FUNCTION ${schema}.complete(attempt text, response bytea) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off AS $$
DECLARE
  header text := btrim(complete.attempt);
  on_citus CONSTANT boolean := to_regclass('pg_catalog.pg_dist_partition') IS NOT NULL;
  part text[] := string_to_array(header, ':');
  wanted_key bytea;
  token bigint[];
  max_bytes integer;
  deadline timestamptz;
  effect ${schema}.effect;
  limit_millis bigint;
  own_millis bigint;
  bound text;
  unused text;
BEGIN
  IF coalesce(header, '') = '' THEN
    RETURN;
  END IF;
  IF header !~ '^1:[0-9a-f]+:[0-9a-f]+:-?[0-9]+:-?[0-9]+:[0-9]+:-?[0-9]+:[!-9;-~]+$'
    OR length(part[2]) <> 64 OR length(part[3]) <> 64
  THEN
    RAISE EXCEPTION 'the first argument is not the value of an opledger-attempt header'
      USING ERRCODE = 'OL002',
        HINT = 'Pass that header unchanged, or NULL if the call has none.';
  END IF;
  wanted_key := decode(part[2], 'hex');
  token := part[4:6];
  max_bytes := part[7];
  -- A write to a worker of Citus takes no transaction id here, but it does lock its table.
  IF pg_current_xact_id_if_assigned() IS NOT NULL OR on_citus AND EXISTS (
    SELECT FROM pg_locks
    WHERE pid = pg_backend_pid() AND locktype = 'relation' AND mode = 'RowExclusiveLock')
  THEN
    UPDATE ${schema}.operation o
    SET state = 'COMMITTED', owner_ended = true, actor = NULL,
      -- The stored form of status OK with no message, headers or trailers; then the body, or none.
      outcome = decode('0100000000000000000000000000', 'hex') || CASE
        WHEN octet_length(response) <= max_bytes THEN int4send(octet_length(response)) || response
        ELSE int4send(-1) END,
      cause = CASE WHEN o.state = 'COMPLETION_UNKNOWN' THEN 'the upstream''s late completion' END,
      complete_time = statement_timestamp(),
      expire_time = (statement_timestamp() AT TIME ZONE 'UTC'
        + o.retention_millis * interval '1 millisecond') AT TIME ZONE 'UTC'
    WHERE o.key_hash = wanted_key AND o.caller = decode(part[3], 'hex') AND o.method = part[8]
      AND o.owner_instance = token[1] AND o.owner_call = token[2] AND o.owner_sending = token[3]
      AND (o.state IN ('IN_PROGRESS', 'COMPLETION_UNKNOWN')) IS TRUE AND o.completion IS NULL
    RETURNING o.deadline, o.effect INTO deadline, effect;
  ELSE
    -- An empty completion. The writes, if there are any, have been committed, are on another
    -- connection, or are yet to come. So a success stored here could be false, and so could a
    -- release later on. Like a real one, it leaves no room for a second.
    UPDATE ${schema}.operation o SET effect = 'EXTERNAL', completion = 'EMPTY'
    WHERE o.key_hash = wanted_key AND o.caller = decode(part[3], 'hex') AND o.method = part[8]
      AND o.owner_instance = token[1] AND o.owner_call = token[2] AND o.owner_sending = token[3]
      AND (o.state IN ('IN_PROGRESS', 'COMPLETION_UNKNOWN')) IS TRUE AND o.completion IS NULL
    RETURNING o.deadline, o.effect INTO deadline, effect;
  END IF;
  IF NOT FOUND THEN
    -- An external upstream has answered first. Its caller has been told OK, so it must commit.
    IF EXISTS (SELECT FROM ${schema}.operation o
      WHERE o.key_hash = wanted_key AND o.caller = decode(part[3], 'hex') AND o.method = part[8]
        AND o.owner_instance = token[1] AND o.owner_call = token[2] AND o.owner_sending = token[3]
        AND o.completion = 'NONE')
    THEN
      RETURN;
    END IF;
    RAISE EXCEPTION 'this attempt no longer owns its operation, or its ledger is in another database'
      USING ERRCODE = 'OL001',
        HINT = 'Roll back and answer with an error. If every call fails like this, connect to the '
          'database and use the schema that the proxy uses.';
  END IF;
  IF on_citus THEN
    PERFORM ${schema}.commit_as_one(effect = 'TRANSACTIONAL');
  END IF;

  -- The operation's row is locked from here on, so the transaction must not outlast the attempt.
  -- A completion after the attempt's timeout still gets a second in which to commit.
  limit_millis := greatest(1000, extract(epoch FROM deadline - clock_timestamp()) * 1000);
  FOREACH bound IN ARRAY CASE WHEN current_setting('transaction_timeout', true) IS NULL
    THEN '{idle_in_transaction_session_timeout,statement_timeout}'::text[] -- Before PostgreSQL 17.
    ELSE '{transaction_timeout}' END
  LOOP
    own_millis := extract(epoch FROM current_setting(bound)::interval) * 1000;
    IF own_millis = 0 OR own_millis > limit_millis THEN
      -- A timer that is already running ignores any new value but zero.
      unused := set_config(bound, '0', true);
      unused := set_config(bound, limit_millis::text, true);
    END IF;
  END LOOP;
  IF current_setting('synchronous_commit') IN ('off', 'local') THEN
    unused := set_config('synchronous_commit', 'on', true);
  END IF;
END
$$;

REVOKE ALL ON FUNCTION ${schema}.complete(text, bytea) FROM PUBLIC;
