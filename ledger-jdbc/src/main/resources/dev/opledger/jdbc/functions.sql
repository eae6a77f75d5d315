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
  -- Looking for the setting costs less than looking for the table.
  IF current_setting('citus.version', true) IS NOT NULL THEN
    PERFORM ${schema}.commit_as_one(true)
    WHERE to_regclass('pg_catalog.pg_dist_partition') IS NOT NULL;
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

-- The body of complete and complete_http, which lend it their rights and their search_path.
-- The headers are in their stored form, with their count. A NULL response is none to store.
--
-- Every call pays for each expression here, and most for one with a subquery or a pattern.
CREATE OR REPLACE FUNCTION ${schema}.store_completion(attempt text, headers bytea, response bytea)
RETURNS void LANGUAGE plpgsql
SET enable_seqscan = off AS $$
DECLARE
  part CONSTANT text[] := string_to_array(store_completion.attempt, ':');
  -- The setting shows that the server has loaded Citus, and the table that this database uses it.
  on_citus CONSTANT boolean := current_setting('citus.version', true) IS NOT NULL
    AND to_regclass('pg_catalog.pg_dist_partition') IS NOT NULL;
  wrote boolean := pg_current_xact_id_if_assigned() IS NOT NULL;
  wanted_key bytea;
  deadline timestamptz;
  effect ${schema}.effect;
  limit_millis bigint;
  bound text;
  unused text;
BEGIN
  -- Checks only the parts that are converted. The others are compared as text, so a row that
  -- matches shows that they are well formed.
  IF cardinality(part) = 8 AND part[1] = '1'
    AND octet_length(part[2]) = 64 AND octet_length(part[3]) = 64
    AND btrim(convert_to(part[2] || part[3], 'UTF8'), '0123456789abcdef') = ''
    AND (part[7] = '-1' OR octet_length(part[7]) BETWEEN 1 AND 18 AND ltrim(part[7], '0123456789') = '')
  THEN
    wanted_key := decode(part[2], 'hex');
    -- A write to a worker of Citus takes no transaction id here, but it does lock its table.
    IF on_citus AND NOT wrote THEN
      wrote := EXISTS (SELECT FROM pg_locks
        WHERE pid = pg_backend_pid() AND locktype = 'relation' AND mode = 'RowExclusiveLock');
    END IF;
    IF wrote THEN
      UPDATE ${schema}.operation o
      SET state = 'COMMITTED', owner_ended = true, actor = NULL,
        -- The stored form of status OK with no message; then the headers, no trailers and the body.
        outcome = decode('010000000000', 'hex') || CASE WHEN octet_length(response) <= part[7]::bigint
          THEN headers || int4send(0) || int4send(octet_length(response)) || response
          ELSE decode('0000000000000000ffffffff', 'hex') END,
        cause = CASE WHEN o.state = 'COMPLETION_UNKNOWN' THEN 'the upstream''s late completion' END,
        complete_time = statement_timestamp(),
        expire_time = (statement_timestamp() AT TIME ZONE 'UTC'
          + o.retention_millis * interval '1 millisecond') AT TIME ZONE 'UTC'
      WHERE o.key_hash = wanted_key AND o.caller = decode(part[3], 'hex') AND o.method = part[8]
        AND o.owner_instance::text = part[4] AND o.owner_call::text = part[5]
        AND o.owner_sending::text = part[6]
        AND (o.state IN ('IN_PROGRESS', 'COMPLETION_UNKNOWN')) IS TRUE AND o.completion IS NULL
      RETURNING o.deadline, o.effect INTO deadline, effect;
    ELSE
      -- An empty completion. The writes, if there are any, have been committed, are on another
      -- connection, or are yet to come. So a success stored here could be false, and so could a
      -- release later on. Like a real one, it leaves no room for a second.
      UPDATE ${schema}.operation o SET effect = 'EXTERNAL', completion = 'EMPTY'
      WHERE o.key_hash = wanted_key AND o.caller = decode(part[3], 'hex') AND o.method = part[8]
        AND o.owner_instance::text = part[4] AND o.owner_call::text = part[5]
        AND o.owner_sending::text = part[6]
        AND (o.state IN ('IN_PROGRESS', 'COMPLETION_UNKNOWN')) IS TRUE AND o.completion IS NULL
      RETURNING o.deadline, o.effect INTO deadline, effect;
    END IF;
  END IF;
  IF NOT FOUND THEN
    IF wanted_key IS NULL
      OR array_to_string(part[4:], ':') !~ '^-?[0-9]+:-?[0-9]+:[0-9]+:-?[0-9]+:[!-9;-~]+$'
    THEN
      RAISE EXCEPTION 'the first argument is not the value of an opledger-attempt header'
        USING ERRCODE = 'OL002',
          HINT = 'Pass that header unchanged, or NULL if the call has none.';
    END IF;
    -- An external upstream has answered first. Its caller has been told OK, so it must commit.
    IF EXISTS (SELECT FROM ${schema}.operation o
      WHERE o.key_hash = wanted_key AND o.caller = decode(part[3], 'hex') AND o.method = part[8]
        AND o.owner_instance::text = part[4] AND o.owner_call::text = part[5]
        AND o.owner_sending::text = part[6] AND o.completion = 'NONE')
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
  limit_millis := greatest(1000, date_part('epoch', deadline - clock_timestamp()) * 1000);
  FOREACH bound IN ARRAY CASE WHEN current_setting('transaction_timeout', true) IS NULL
    THEN '{idle_in_transaction_session_timeout,statement_timeout}'::text[] -- Before PostgreSQL 17.
    ELSE '{transaction_timeout}' END
  LOOP
    IF current_setting(bound) <> '0' THEN
      CONTINUE WHEN current_setting(bound)::interval <= limit_millis * interval '1 millisecond';
      -- A timer that is already running ignores any new value but zero.
      unused := set_config(bound, '0', true);
    END IF;
    unused := set_config(bound, limit_millis::text, true);
  END LOOP;
  IF current_setting('synchronous_commit') IN ('off', 'local') THEN
    unused := set_config('synchronous_commit', 'on', true);
  END IF;
END
$$;

REVOKE ALL ON FUNCTION ${schema}.store_completion(text, bytea, bytea) FROM PUBLIC;

-- Stores an attempt's success in the transaction of an upstream service, which passes the proxy's
-- opledger-attempt header. It runs with its owner's rights, so that service needs none on any table.
CREATE OR REPLACE FUNCTION ${schema}.complete(attempt text, response bytea) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  unused text;
BEGIN
  IF btrim(attempt) <> '' THEN
    -- An assignment needs no executor, as PERFORM does.
    unused := ${schema}.store_completion(btrim(attempt), int4send(0), response);
  END IF;
END
$$;

REVOKE ALL ON FUNCTION ${schema}.complete(text, bytea) FROM PUBLIC;

-- The same for an HTTP upstream. The status is stored as the first header, named :status.
CREATE OR REPLACE FUNCTION ${schema}.complete_http(
  attempt text, status integer, headers jsonb, body bytea
) RETURNS void LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  max_header_bytes CONSTANT integer := 8192;
  -- Of names and values, without their lengths. The status takes the first ten.
  header_bytes bigint := 10;
  entry_count integer := 1;
  entries bytea;
  field_name text COLLATE "C";
  field_values jsonb;
  field_value bytea;
  unused text;
BEGIN
  IF coalesce(btrim(attempt), '') = '' THEN
    RETURN;
  ELSIF right(btrim(attempt), 5) <> '/http' THEN
    RAISE EXCEPTION 'the first argument is not the opledger-attempt header of an HTTP request'
      USING ERRCODE = 'OL002',
        HINT = 'Pass that header unchanged, or NULL if the request has none. For a gRPC call, use complete.';
  ELSIF (status BETWEEN 200 AND 299 OR status BETWEEN 301 AND 303) IS NOT TRUE THEN
    RAISE EXCEPTION 'the status must be that of a success: 200 to 299, or 301 to 303'
      USING ERRCODE = 'OL002', HINT = 'To answer with any other status, roll back and do not complete.';
  ELSIF jsonb_typeof(headers) <> 'object' THEN
    RAISE EXCEPTION 'the headers must be a JSON object, or NULL' USING ERRCODE = 'OL002';
  END IF;

  entries := int4send(7) || ':status'::bytea || int4send(3) || convert_to(status::text, 'UTF8');
  FOR field_name, field_values IN
    SELECT key, CASE jsonb_typeof(value) WHEN 'array' THEN value ELSE jsonb_build_array(value) END
    FROM jsonb_each(headers)
  LOOP
    IF field_name = '' OR ltrim(lower(field_name), 'abcdefghijklmnopqrstuvwxyz-0123456789!#$%&''*+.^_`|~') <> '' THEN
      RAISE EXCEPTION 'a header''s name is not an HTTP token' USING ERRCODE = 'OL002';
    END IF;
    FOR i IN 0 .. jsonb_array_length(field_values) - 1 LOOP
      field_value := convert_to(field_values ->> i, 'UTF8');
      IF jsonb_typeof(field_values -> i) NOT IN ('string', 'number', 'null') THEN
        RAISE EXCEPTION 'a header''s value must be a string, a number, null, or an array of those'
          USING ERRCODE = 'OL002';
      ELSIF position(decode('0d', 'hex') IN field_value) + position(decode('0a', 'hex') IN field_value) > 0 THEN
        RAISE EXCEPTION 'a header''s value has a line break' USING ERRCODE = 'OL002';
      ELSIF field_value IS NOT NULL AND lower(field_name) <> 'set-cookie' AND header_bytes <= max_header_bytes THEN
        header_bytes := header_bytes + octet_length(field_name) + octet_length(field_value);
        entry_count := entry_count + 1;
        entries := entries || int4send(octet_length(field_name)) || convert_to(field_name, 'UTF8')
          || int4send(octet_length(field_value)) || field_value;
      END IF;
    END LOOP;
  END LOOP;

  unused := ${schema}.store_completion(btrim(attempt), int4send(entry_count) || entries, CASE
    WHEN header_bytes > max_header_bytes THEN NULL
    WHEN body IS NULL AND status IN (204, 205, 301, 302, 303) THEN ''
    ELSE body END);
END
$$;

REVOKE ALL ON FUNCTION ${schema}.complete_http(text, integer, jsonb, bytea) FROM PUBLIC;
