CREATE SCHEMA IF NOT EXISTS "opledger";

CREATE TABLE "opledger".schema_version (
  version integer PRIMARY KEY,
  apply_time timestamptz NOT NULL DEFAULT now()
);

CREATE DOMAIN "opledger".hash AS bytea CHECK (octet_length(VALUE) = 32);

CREATE TYPE "opledger".state AS ENUM
  ('IN_PROGRESS', 'COMMITTED', 'REJECTED', 'RELEASED', 'COMPLETION_UNKNOWN');

CREATE TYPE "opledger".effect AS ENUM ('TRANSACTIONAL', 'EXTERNAL');

-- Fixed-width columns come first, widest first, so that a row has no padding.
CREATE TABLE "opledger".operation (
  claim_time timestamptz NOT NULL,
  deadline timestamptz NOT NULL,
  complete_time timestamptz,
  expire_time timestamptz,
  -- When a reconciler may next be asked.
  reconcile_time timestamptz,
  -- The owner's settings, so that an instance with other settings treats the row rightly.
  retention_millis bigint NOT NULL,
  lease_millis bigint NOT NULL,
  -- The owner's token.
  owner_instance bigint NOT NULL,
  owner_call bigint NOT NULL,
  owner_sending integer NOT NULL,
  attempt integer NOT NULL DEFAULT 1,
  reconcile_count integer,
  state "opledger".state NOT NULL,
  effect "opledger".effect NOT NULL,
  -- Whether the owner has reported that its handler is over.
  owner_ended boolean NOT NULL DEFAULT false,
  key_hash "opledger".hash NOT NULL,
  caller "opledger".hash NOT NULL,
  method text COLLATE "C" NOT NULL,
  request_digest "opledger".hash NOT NULL,
  alternate_digest "opledger".hash,
  trace_id text,
  outcome bytea,
  outcome_reference text,
  -- Why the row is released or unknown, or what settled an unknown.
  cause text,
  -- Who made the last change, unless the owner did.
  actor text,
  PRIMARY KEY (key_hash, caller, method)
) WITH (
  -- Every call leaves one dead entry among the IN_PROGRESS ones, which the sweep walks.
  autovacuum_vacuum_scale_factor = 0.05,
  autovacuum_vacuum_threshold = 100000
);

-- The server parses a constraint's expression again for every statement, and keeps a function
-- compiled. Written out in the constraint, this would be a third of the cost of storing an outcome.
CREATE FUNCTION "opledger".is_consistent(o "opledger".operation) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
  IF o.outcome IS NOT NULL THEN
    RETURN o.state IN ('COMMITTED', 'REJECTED') AND num_nulls(o.complete_time, o.expire_time) = 0;
  ELSIF o.state = 'IN_PROGRESS' THEN
    RETURN num_nonnulls(o.complete_time, o.expire_time, o.cause) = 0;
  ELSIF o.state = 'RELEASED' THEN
    RETURN num_nulls(o.complete_time, o.expire_time, o.cause) = 0;
  END IF;
  RETURN o.state = 'COMPLETION_UNKNOWN' AND o.effect = 'EXTERNAL' AND o.cause IS NOT NULL
    AND num_nonnulls(o.complete_time, o.expire_time) = 0;
END
$$;

ALTER TABLE "opledger".operation
  ADD CONSTRAINT state_matches_columns CHECK ("opledger".is_consistent(operation));

-- Serves the sweep, the unknown list, the stats and, merged over the states, every listing.
CREATE INDEX operation_by_state ON "opledger".operation (state, claim_time);

CREATE INDEX operation_by_expiry ON "opledger".operation (expire_time)
  WHERE expire_time IS NOT NULL;

CREATE TABLE "opledger".event (
  id bigint GENERATED ALWAYS AS IDENTITY,
  event_time timestamptz NOT NULL DEFAULT clock_timestamp(),
  attempt integer NOT NULL,
  state "opledger".state NOT NULL,
  key_hash "opledger".hash NOT NULL,
  caller "opledger".hash NOT NULL,
  method text COLLATE "C" NOT NULL,
  actor text NOT NULL,
  detail text NOT NULL,
  PRIMARY KEY (key_hash, caller, method, id)
);

CREATE TABLE "opledger".lease (
  instance bigint PRIMARY KEY,
  expire_time timestamptz NOT NULL
);

-- Written beside a read, so that the read's commit waits for the synchronous standbys.
CREATE TABLE "opledger".flush_marker (
  slot integer PRIMARY KEY
);

CREATE FUNCTION "opledger".refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  RAISE EXCEPTION 'a % operation cannot be changed', OLD.state
    USING ERRCODE = 'integrity_constraint_violation';
END
$$;

-- The check constraint alone would accept a reset to IN_PROGRESS. A BEFORE trigger would refuse no
-- more, and would lock the row in a WAL record of its own on every update.
CREATE TRIGGER settled_is_final AFTER UPDATE ON "opledger".operation
  FOR EACH ROW WHEN (OLD.outcome IS NOT NULL)
  EXECUTE FUNCTION "opledger".refuse_change();

CREATE FUNCTION "opledger".record_event() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO "opledger".event (key_hash, caller, method, attempt, state, actor, detail)
  VALUES (
    NEW.key_hash, NEW.caller, NEW.method, NEW.attempt, NEW.state,
    coalesce(NEW.actor, 'instance ' || to_hex(NEW.owner_instance)),
    coalesce(NEW.cause, 'claimed again'));
  RETURN NULL;
END
$$;

-- Only the plain path, from a claim to its owner's outcome, has no cause on either side.
CREATE TRIGGER keep_history AFTER UPDATE OF cause ON "opledger".operation
  FOR EACH ROW WHEN (OLD.cause IS NOT NULL OR NEW.cause IS NOT NULL)
  EXECUTE FUNCTION "opledger".record_event();

-- The last statement of a TRANSACTIONAL attempt, sent together with its COMMIT. A bare UPDATE that
-- matched no row would let that COMMIT through, so this raises an error instead.
CREATE FUNCTION "opledger".commit_attempt(
  p_key_hash bytea, p_caller bytea, p_method text,
  p_instance bigint, p_call bigint, p_sending integer,
  p_outcome bytea, p_reference text
) RETURNS void LANGUAGE plpgsql
-- A plan made while the table was empty must still use the primary key when it is full.
SET enable_seqscan = off AS $$
DECLARE
  unused text;
BEGIN
  UPDATE "opledger".operation
  SET state = 'COMMITTED', outcome = p_outcome, outcome_reference = nullif(p_reference, ''),
    owner_ended = true, complete_time = statement_timestamp(),
    expire_time = statement_timestamp() + retention_millis * interval '1 millisecond'
  WHERE key_hash = p_key_hash AND caller = p_caller AND method = p_method
    AND owner_instance = p_instance AND owner_call = p_call AND owner_sending = p_sending
    -- IS TRUE keeps the planner from choosing the index on state.
    AND (state = 'IN_PROGRESS') IS TRUE;
  IF NOT FOUND THEN
    RAISE EXCEPTION 'this attempt no longer owns its operation' USING ERRCODE = 'OL001';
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

INSERT INTO "opledger".schema_version (version) VALUES (1);

-- Brings opledger's tables to revision 2. Safe to run while instances serve, and to repeat.
DO $upgrade$
DECLARE
  own_lock_timeout CONSTANT text := current_setting('lock_timeout');
  give_up_time CONSTANT timestamptz := clock_timestamp() + interval '300 seconds';
  stored integer;
BEGIN
  LOOP
    -- A try that fails gives up all its locks, so calls go on and instances can start.
    BEGIN
      -- No call waits behind these two locks. Waiting for the second makes autovacuum yield.
      PERFORM set_config('lock_timeout', '3s', true);
      PERFORM pg_advisory_xact_lock(8030037318333588850);
      SELECT coalesce(max((to_jsonb(v) ->> 'revision')::integer), 0) INTO stored
      FROM "opledger".schema_version v;
      EXIT WHEN stored >= 2;
      LOCK TABLE "opledger".operation IN SHARE UPDATE EXCLUSIVE MODE;
      -- Calls do wait behind the locks that follow.
      PERFORM set_config('lock_timeout', '50ms', true);

      IF stored < 1 THEN EXECUTE $revision$
-- A column and not a table of its own, so that a role's existing grants cover it.
ALTER TABLE "opledger".schema_version ADD COLUMN revision integer NOT NULL DEFAULT 0;

ALTER TABLE "opledger".operation
  -- For a step, the method of the operation that it belongs to.
  ADD COLUMN parent_method text COLLATE "C",
  -- Not of the domain hash: adding a column whose type has a check would rewrite the table.
  ADD COLUMN lenient_digest bytea,
  ADD COLUMN redact_time timestamptz;

-- One function takes the place of format 1's check constraint and its guard on settled rows. The
-- server parses a constraint again for every statement, and Citus cannot take one on a whole row.
ALTER TABLE "opledger".operation DROP CONSTRAINT state_matches_columns;
DROP TRIGGER settled_is_final ON "opledger".operation;
DROP FUNCTION "opledger".is_consistent, "opledger".refuse_change;

CREATE FUNCTION "opledger".guard_operation() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  IF OLD.outcome IS NOT NULL THEN
    -- A settled row may be redacted, and nothing else. Of its outcome that leaves the first two
    -- bytes, which are the format and the status code. The cause and the actor tell of the redaction.
    DECLARE
      redacted record := OLD;
    BEGIN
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
CREATE TRIGGER guard_update AFTER UPDATE ON "opledger".operation
  FOR EACH ROW EXECUTE FUNCTION "opledger".guard_operation();

-- The condition lets a well-formed claim pass without a call.
CREATE TRIGGER guard_insert AFTER INSERT ON "opledger".operation
  FOR EACH ROW WHEN (NEW.state <> 'IN_PROGRESS'
    OR num_nonnulls(NEW.outcome, NEW.complete_time, NEW.expire_time, NEW.cause) > 0)
  EXECUTE FUNCTION "opledger".guard_operation();

-- An unfinished operation expires on 1 January 9999. So no version's purge takes it, whichever
-- version released it, and the index on expiry finds all of them.
--
-- The parent's row is locked before its steps are read, in a later statement. So of two
-- transactions that change a parent and its step at once, the second sees what the first did.
CREATE FUNCTION "opledger".mark_unfinished() RETURNS trigger LANGUAGE plpgsql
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
    PERFORM FROM "opledger".operation
    WHERE key_hash = NEW.key_hash AND caller = NEW.caller AND method = parent FOR SHARE;
  END IF;
  unfinished := EXISTS (
    SELECT FROM "opledger".operation
    WHERE key_hash = NEW.key_hash AND caller = NEW.caller AND parent_method = parent
      AND state NOT IN ('RELEASED', 'REJECTED'));
  IF unfinished OR NEW.parent_method IS NOT NULL THEN
    UPDATE "opledger".operation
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
CREATE TRIGGER keep_unfinished AFTER UPDATE OF cause ON "opledger".operation
  FOR EACH ROW WHEN (coalesce(NEW.cause, NEW.parent_method) IS NOT NULL)
  EXECUTE FUNCTION "opledger".mark_unfinished();
      $revision$; END IF;

      IF stored < 2 THEN EXECUTE $revision$
-- Format 1's function, in a form that Citus can run too. Citus adds an interval from a column only
-- to a time that has no zone. Only a distributed ledger has the table two_phase_commit.
CREATE OR REPLACE FUNCTION "opledger".commit_attempt(
  p_key_hash bytea, p_caller bytea, p_method text,
  p_instance bigint, p_call bigint, p_sending integer,
  p_outcome bytea, p_reference text
) RETURNS void LANGUAGE plpgsql
SET enable_seqscan = off AS $$
DECLARE
  unused text;
BEGIN
  UPDATE "opledger".operation
  SET state = 'COMMITTED', outcome = p_outcome, outcome_reference = nullif(p_reference, ''),
    owner_ended = true, complete_time = statement_timestamp(),
    expire_time = (statement_timestamp() AT TIME ZONE interval '0'
      + retention_millis * interval '1 millisecond') AT TIME ZONE interval '0'
  WHERE key_hash = p_key_hash AND caller = p_caller AND method = p_method
    AND owner_instance = p_instance AND owner_call = p_call AND owner_sending = p_sending
    AND (state = 'IN_PROGRESS') IS TRUE;
  IF NOT FOUND THEN
    RAISE EXCEPTION 'this attempt no longer owns its operation' USING ERRCODE = 'OL001';
  END IF;
  IF to_regclass('"opledger".two_phase_commit') IS NOT NULL THEN
    PERFORM "opledger".commit_in_two_phases();
  END IF;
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
CREATE FUNCTION "opledger".complete(attempt text, response bytea) RETURNS void LANGUAGE plpgsql
SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off AS $$
DECLARE
  header text := btrim(complete.attempt);
  distributed CONSTANT boolean := to_regclass('"opledger".two_phase_commit') IS NOT NULL;
  part text[] := string_to_array(header, ':');
  wanted_key bytea;
  token bigint[];
  max_bytes integer;
  deadline timestamptz;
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
  -- On a connection that has not made the writes, this would store a success that can roll back.
  -- A write to a worker of Citus takes no transaction id here, but it does lock its table.
  IF pg_current_xact_id_if_assigned() IS NULL AND NOT (distributed AND EXISTS (
    SELECT FROM pg_locks
    WHERE pid = pg_backend_pid() AND locktype = 'relation' AND mode = 'RowExclusiveLock'))
  THEN
    RAISE EXCEPTION 'opledger.complete was called in a transaction that has written nothing'
      USING ERRCODE = 'invalid_transaction_state',
        HINT = 'Call it after your writes, on the same connection and in the same transaction. '
          'If there is nothing to write, call pg_current_xact_id() first.';
  END IF;

  UPDATE "opledger".operation o
  SET state = 'COMMITTED', owner_ended = true, actor = NULL,
    -- The stored form of status OK with no message, headers or trailers; then the body, or none.
    outcome = decode('0100000000000000000000000000', 'hex') || CASE
      WHEN octet_length(response) <= max_bytes THEN int4send(octet_length(response)) || response
      ELSE int4send(-1) END,
    cause = CASE WHEN o.state = 'COMPLETION_UNKNOWN' THEN 'the upstream''s late completion' END,
    complete_time = statement_timestamp(),
    expire_time = (statement_timestamp() AT TIME ZONE 'UTC'
      + o.retention_millis * interval '1 millisecond') AT TIME ZONE 'UTC'
  WHERE o.key_hash = wanted_key AND o.caller = decode(part[3], 'hex')
    AND o.method = part[8]
    AND o.owner_instance = token[1] AND o.owner_call = token[2] AND o.owner_sending = token[3]
    AND (o.state IN ('IN_PROGRESS', 'COMPLETION_UNKNOWN')) IS TRUE
  RETURNING o.deadline INTO deadline;
  IF NOT FOUND THEN
    RAISE EXCEPTION 'this attempt no longer owns its operation, or its ledger is in another database'
      USING ERRCODE = 'OL001',
        HINT = 'Roll back and answer with an error. If every call fails like this, connect to the '
          'database and use the schema that the proxy uses.';
  END IF;
  IF distributed THEN
    PERFORM "opledger".commit_in_two_phases();
  END IF;

  -- The operation's row is locked from here on, so the transaction must not outlast the attempt.
  -- A completion after the attempt's timeout still gets a second in which to commit.
  limit_millis := greatest(1000, extract(epoch FROM deadline - clock_timestamp()) * 1000);
  FOREACH bound IN ARRAY
    '{idle_in_transaction_session_timeout,statement_timeout,transaction_timeout}'::text[]
  LOOP
    own_millis := extract(epoch FROM current_setting(bound, true)::interval) * 1000;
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

REVOKE ALL ON FUNCTION "opledger".complete(text, bytea) FROM PUBLIC;
      $revision$; END IF;

      UPDATE "opledger".schema_version SET revision = 2;
      EXIT;
    EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
      IF clock_timestamp() >= give_up_time THEN
        RAISE lock_not_available USING MESSAGE = format(
          'the upgrade changed nothing, because the tables stayed in use for 300 seconds; '
          'try again when no backup or long transaction holds them (process ids now: %s)',
          (SELECT string_agg(DISTINCT pid::text, ', ')
            FROM pg_locks JOIN pg_class c ON c.oid = relation
            WHERE c.relnamespace = '"opledger"'::regnamespace AND pid <> pg_backend_pid()
              AND database = (SELECT oid FROM pg_database WHERE datname = current_database())));
      END IF;
      PERFORM pg_sleep(0.5);
    END;
  END LOOP;
  PERFORM set_config('lock_timeout', own_lock_timeout, true);
END
$upgrade$;

-- The rows.
INSERT INTO opledger.event OVERRIDING SYSTEM VALUE SELECT * FROM json_populate_record(NULL::opledger.event,
  E'{"id":1,"event_time":"2026-12-31T01:48:52.277814+00:00","attempt":1,"state":"RELEASED","key_hash":"\\\\xd29eae1372c396247daf62745d10c3513eb46f9f232b4527e0f5298e5dca5cd0","caller":"\\\\x9bba5c53a0545e0c80184b946153c9f58387e3bd1d4ee35740f29ac2e718b019","method":"opledger.demo.v1.Bank/Transfer","actor":"instance ee5bfe17589ec756","detail":"the handler ended with UNAVAILABLE"}');
INSERT INTO opledger.event OVERRIDING SYSTEM VALUE SELECT * FROM json_populate_record(NULL::opledger.event,
  E'{"id":2,"event_time":"2026-12-31T01:48:52.290426+00:00","attempt":1,"state":"COMPLETION_UNKNOWN","key_hash":"\\\\xb23a6a8439c0dde5515893e7c90c1e3233b8616e634470f20dc4928bcf3609bc","caller":"\\\\x9bba5c53a0545e0c80184b946153c9f58387e3bd1d4ee35740f29ac2e718b019","method":"opledger.demo.v1.Bank/Payout","actor":"instance ee5bfe17589ec756","detail":"the handler ended with INTERNAL"}');
INSERT INTO opledger.event OVERRIDING SYSTEM VALUE SELECT * FROM json_populate_record(NULL::opledger.event,
  E'{"id":3,"event_time":"2026-12-31T01:48:52.316882+00:00","attempt":1,"state":"COMPLETION_UNKNOWN","key_hash":"\\\\xbcc649cfdb8cc557053da67df7e7fcb740dcf7f721cebe1f2082597ad0d5e7d8","caller":"\\\\x0c95c7ece1ce1a9750275ef1c6d7ad6b278f70d66592207783ffe7d58474cc01","method":"bank.Consumer/Refund","actor":"instance ee5bfe17589ec756","detail":"the handler threw java.lang.IllegalStateException"}');
INSERT INTO opledger.event OVERRIDING SYSTEM VALUE SELECT * FROM json_populate_record(NULL::opledger.event,
  E'{"id":4,"event_time":"2026-12-31T01:48:52.863793+00:00","attempt":1,"state":"COMMITTED","key_hash":"\\\\xbcc649cfdb8cc557053da67df7e7fcb740dcf7f721cebe1f2082597ad0d5e7d8","caller":"\\\\x0c95c7ece1ce1a9750275ef1c6d7ad6b278f70d66592207783ffe7d58474cc01","method":"bank.Consumer/Refund","actor":"reconciler on instance ee5bfe17589ec756","detail":"the bank has it"}');
INSERT INTO opledger.event OVERRIDING SYSTEM VALUE SELECT * FROM json_populate_record(NULL::opledger.event,
  E'{"id":5,"event_time":"2026-12-31T01:48:52.910186+00:00","attempt":1,"state":"RELEASED","key_hash":"\\\\x9b569cd062350ef2205068fc6eab4dee71ba9dc7d7855ce4815fde7aee7f5787","caller":"\\\\x2bd806c97f0e00af1a1fc3328fa763a9269723c8db8fac4f93af71db186d6e90","method":"shop.Shop/PlaceOrder","actor":"instance ee5bfe17589ec756","detail":"the handler threw java.lang.IllegalStateException"}');
INSERT INTO opledger.event OVERRIDING SYSTEM VALUE SELECT * FROM json_populate_record(NULL::opledger.event,
  E'{"id":6,"event_time":"2026-12-31T01:48:52.919953+00:00","attempt":1,"state":"COMMITTED","key_hash":"\\\\x1dd9fb612aac31eccdb1690a1ce14107cc79e9c70e2fc1485bf238b026c4f8dc","caller":"\\\\x0c95c7ece1ce1a9750275ef1c6d7ad6b278f70d66592207783ffe7d58474cc01","method":"bank.Consumer/Debit","actor":"olga","detail":"redacted: asked"}');
INSERT INTO opledger.lease OVERRIDING SYSTEM VALUE SELECT * FROM json_populate_record(NULL::opledger.lease,
  '{"instance":-1271143093577529514,"expire_time":"2026-12-31T01:48:55.830153+00:00"}');
INSERT INTO opledger.operation OVERRIDING SYSTEM VALUE SELECT * FROM json_populate_record(NULL::opledger.operation,
  E'{"claim_time":"2026-12-31T01:48:52.19156+00:00","deadline":"2026-12-31T01:49:52.190261+00:00","complete_time":"2026-12-31T01:48:52.210406+00:00","expire_time":"2126-12-07T01:48:52.210406+00:00","reconcile_time":null,"retention_millis":3153600000000,"lease_millis":3000,"owner_instance":-1271143093577529514,"owner_call":1,"owner_sending":1,"attempt":1,"reconcile_count":null,"state":"COMMITTED","effect":"TRANSACTIONAL","owner_ended":true,"key_hash":"\\\\xcc962289af2873dd6dad32931554372a7d2d2de5bd5859c8265eb58b5197a88e","caller":"\\\\x9bba5c53a0545e0c80184b946153c9f58387e3bd1d4ee35740f29ac2e718b019","method":"opledger.demo.v1.Bank/Transfer","request_digest":"\\\\x0b3ffd97702a7197dff5c44c5abe5add050c943f6c5ed7c8557a088ebd8115a0","alternate_digest":null,"trace_id":null,"outcome":"\\\\x01000000000000000001000000046e6f74650000000668656164657200000001000000046e6f746500000007747261696c657200000002082a","outcome_reference":null,"cause":null,"actor":null,"parent_method":null,"lenient_digest":null,"redact_time":null}');
INSERT INTO opledger.operation OVERRIDING SYSTEM VALUE SELECT * FROM json_populate_record(NULL::opledger.operation,
  E'{"claim_time":"2026-12-31T01:48:52.249073+00:00","deadline":"2026-12-31T01:49:52.248637+00:00","complete_time":"2026-12-31T01:48:52.26099+00:00","expire_time":"2126-12-07T01:48:52.26099+00:00","reconcile_time":null,"retention_millis":3153600000000,"lease_millis":3000,"owner_instance":-1271143093577529514,"owner_call":2,"owner_sending":1,"attempt":1,"reconcile_count":null,"state":"REJECTED","effect":"TRANSACTIONAL","owner_ended":true,"key_hash":"\\\\x20cd938a2ea64f612b3523bc9219130c6fc66cd09b394ea38437488c0b8898b2","caller":"\\\\x9bba5c53a0545e0c80184b946153c9f58387e3bd1d4ee35740f29ac2e718b019","method":"opledger.demo.v1.Bank/Transfer","request_digest":"\\\\xfafb38e36c30e6e43944b019ecf322feff1b169bf685ef9493c4e78760952fa3","alternate_digest":null,"trace_id":null,"outcome":"\\\\x0109000000197a6fc3ab2068617320746f6f206c6974746c65206d6f6e6579ffffffff00000001000000046e6f74650000000772656675736564ffffffff","outcome_reference":null,"cause":null,"actor":null,"parent_method":null,"lenient_digest":null,"redact_time":null}');
INSERT INTO opledger.operation OVERRIDING SYSTEM VALUE SELECT * FROM json_populate_record(NULL::opledger.operation,
  E'{"claim_time":"2026-12-31T01:48:52.274388+00:00","deadline":"2026-12-31T01:49:52.273964+00:00","complete_time":"2026-12-31T01:48:52.276425+00:00","expire_time":"2126-12-07T01:48:52.276425+00:00","reconcile_time":null,"retention_millis":3153600000000,"lease_millis":3000,"owner_instance":-1271143093577529514,"owner_call":3,"owner_sending":1,"attempt":1,"reconcile_count":null,"state":"RELEASED","effect":"TRANSACTIONAL","owner_ended":true,"key_hash":"\\\\xd29eae1372c396247daf62745d10c3513eb46f9f232b4527e0f5298e5dca5cd0","caller":"\\\\x9bba5c53a0545e0c80184b946153c9f58387e3bd1d4ee35740f29ac2e718b019","method":"opledger.demo.v1.Bank/Transfer","request_digest":"\\\\xdc1fe190e5fc387c8fa5a21688697953d8a143b026bd4279cf4f42c92b5db995","alternate_digest":null,"trace_id":null,"outcome":null,"outcome_reference":null,"cause":"the handler ended with UNAVAILABLE","actor":null,"parent_method":null,"lenient_digest":null,"redact_time":null}');
INSERT INTO opledger.operation OVERRIDING SYSTEM VALUE SELECT * FROM json_populate_record(NULL::opledger.operation,
  E'{"claim_time":"2026-12-31T01:48:52.287452+00:00","deadline":"2026-12-31T01:49:52.287057+00:00","complete_time":null,"expire_time":null,"reconcile_time":null,"retention_millis":3153600000000,"lease_millis":3000,"owner_instance":-1271143093577529514,"owner_call":4,"owner_sending":1,"attempt":1,"reconcile_count":null,"state":"COMPLETION_UNKNOWN","effect":"EXTERNAL","owner_ended":true,"key_hash":"\\\\xb23a6a8439c0dde5515893e7c90c1e3233b8616e634470f20dc4928bcf3609bc","caller":"\\\\x9bba5c53a0545e0c80184b946153c9f58387e3bd1d4ee35740f29ac2e718b019","method":"opledger.demo.v1.Bank/Payout","request_digest":"\\\\x2bd2615177ba581a9a94d188f60eed0bca274f447d28e60899fee7bd72a45ea4","alternate_digest":null,"trace_id":null,"outcome":null,"outcome_reference":null,"cause":"the handler ended with INTERNAL","actor":null,"parent_method":null,"lenient_digest":null,"redact_time":null}');
INSERT INTO opledger.operation OVERRIDING SYSTEM VALUE SELECT * FROM json_populate_record(NULL::opledger.operation,
  E'{"claim_time":"2026-12-31T01:48:52.307705+00:00","deadline":"2026-12-31T01:49:52.307189+00:00","complete_time":"2026-12-31T01:48:52.309515+00:00","expire_time":"2126-12-07T01:48:52.309515+00:00","reconcile_time":null,"retention_millis":3153600000000,"lease_millis":3000,"owner_instance":-1271143093577529514,"owner_call":5,"owner_sending":1,"attempt":1,"reconcile_count":null,"state":"COMMITTED","effect":"EXTERNAL","owner_ended":true,"key_hash":"\\\\xca0df2c95aa144c1d0ff2ff3c8f967fdc1de9ef0c4120b3726416701b519d619","caller":"\\\\x0c95c7ece1ce1a9750275ef1c6d7ad6b278f70d66592207783ffe7d58474cc01","method":"bank.Consumer/Debit","request_digest":"\\\\x0e9fd1596c4b1dfca8ddcd36c567f11da43cf17968a5b912f0e67c5198f643f1","alternate_digest":null,"trace_id":null,"outcome":"\\\\x01000000000000000000000000000000000772656365697074","outcome_reference":null,"cause":null,"actor":null,"parent_method":null,"lenient_digest":null,"redact_time":null}');
INSERT INTO opledger.operation OVERRIDING SYSTEM VALUE SELECT * FROM json_populate_record(NULL::opledger.operation,
  E'{"claim_time":"2026-12-31T01:48:52.31413+00:00","deadline":"2026-12-31T01:49:52.313846+00:00","complete_time":"2026-12-31T01:48:52.86298+00:00","expire_time":"2126-12-07T01:48:52.86298+00:00","reconcile_time":"2026-12-31T01:49:55.848872+00:00","retention_millis":3153600000000,"lease_millis":3000,"owner_instance":-1271143093577529514,"owner_call":6,"owner_sending":1,"attempt":1,"reconcile_count":null,"state":"COMMITTED","effect":"EXTERNAL","owner_ended":true,"key_hash":"\\\\xbcc649cfdb8cc557053da67df7e7fcb740dcf7f721cebe1f2082597ad0d5e7d8","caller":"\\\\x0c95c7ece1ce1a9750275ef1c6d7ad6b278f70d66592207783ffe7d58474cc01","method":"bank.Consumer/Refund","request_digest":"\\\\xe3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855","alternate_digest":null,"trace_id":null,"outcome":"\\\\x0100000000000000000000000000ffffffff","outcome_reference":null,"cause":"the bank has it","actor":"reconciler on instance ee5bfe17589ec756","parent_method":null,"lenient_digest":null,"redact_time":null}');
INSERT INTO opledger.operation OVERRIDING SYSTEM VALUE SELECT * FROM json_populate_record(NULL::opledger.operation,
  E'{"claim_time":"2026-12-31T01:48:52.902261+00:00","deadline":"2026-12-31T01:49:52.889261+00:00","complete_time":"2026-12-31T01:48:52.907516+00:00","expire_time":"2126-12-07T01:48:52.907516+00:00","reconcile_time":null,"retention_millis":3153600000000,"lease_millis":3000,"owner_instance":-1271143093577529514,"owner_call":8,"owner_sending":1,"attempt":1,"reconcile_count":null,"state":"COMMITTED","effect":"EXTERNAL","owner_ended":true,"key_hash":"\\\\x9b569cd062350ef2205068fc6eab4dee71ba9dc7d7855ce4815fde7aee7f5787","caller":"\\\\x2bd806c97f0e00af1a1fc3328fa763a9269723c8db8fac4f93af71db186d6e90","method":"shop.Shop/PlaceOrder#charge","request_digest":"\\\\xe3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855","alternate_digest":null,"trace_id":null,"outcome":"\\\\x01000000000000000000000000000000000463685f31","outcome_reference":null,"cause":null,"actor":null,"parent_method":"shop.Shop/PlaceOrder","lenient_digest":null,"redact_time":null}');
INSERT INTO opledger.operation OVERRIDING SYSTEM VALUE SELECT * FROM json_populate_record(NULL::opledger.operation,
  E'{"claim_time":"2026-12-31T01:48:52.883315+00:00","deadline":"2026-12-31T01:49:52.882875+00:00","complete_time":"2026-12-31T01:48:52.909916+00:00","expire_time":"9999-01-01T00:00:00+00:00","reconcile_time":null,"retention_millis":3153600000000,"lease_millis":3000,"owner_instance":-1271143093577529514,"owner_call":7,"owner_sending":1,"attempt":1,"reconcile_count":null,"state":"RELEASED","effect":"TRANSACTIONAL","owner_ended":true,"key_hash":"\\\\x9b569cd062350ef2205068fc6eab4dee71ba9dc7d7855ce4815fde7aee7f5787","caller":"\\\\x2bd806c97f0e00af1a1fc3328fa763a9269723c8db8fac4f93af71db186d6e90","method":"shop.Shop/PlaceOrder","request_digest":"\\\\xe3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855","alternate_digest":null,"trace_id":null,"outcome":null,"outcome_reference":null,"cause":"the handler threw java.lang.IllegalStateException","actor":null,"parent_method":null,"lenient_digest":null,"redact_time":null}');
INSERT INTO opledger.operation OVERRIDING SYSTEM VALUE SELECT * FROM json_populate_record(NULL::opledger.operation,
  E'{"claim_time":"2026-12-31T01:48:52.913076+00:00","deadline":"2026-12-31T01:49:52.912734+00:00","complete_time":"2026-12-31T01:48:52.915327+00:00","expire_time":"2126-12-07T01:48:52.915327+00:00","reconcile_time":null,"retention_millis":3153600000000,"lease_millis":3000,"owner_instance":-1271143093577529514,"owner_call":9,"owner_sending":1,"attempt":1,"reconcile_count":null,"state":"COMMITTED","effect":"EXTERNAL","owner_ended":true,"key_hash":"\\\\x1dd9fb612aac31eccdb1690a1ce14107cc79e9c70e2fc1485bf238b026c4f8dc","caller":"\\\\x0c95c7ece1ce1a9750275ef1c6d7ad6b278f70d66592207783ffe7d58474cc01","method":"bank.Consumer/Debit","request_digest":"\\\\xe3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855","alternate_digest":null,"trace_id":null,"outcome":"\\\\x010000000000ffffffff00000000ffffffff","outcome_reference":null,"cause":"redacted: asked","actor":"olga","parent_method":null,"lenient_digest":null,"redact_time":"2026-12-31T01:48:52.918476+00:00"}');
INSERT INTO opledger.operation OVERRIDING SYSTEM VALUE SELECT * FROM json_populate_record(NULL::opledger.operation,
  E'{"claim_time":"2026-12-31T01:48:52.927809+00:00","deadline":"2026-12-31T01:49:52.927361+00:00","complete_time":null,"expire_time":null,"reconcile_time":null,"retention_millis":3153600000000,"lease_millis":3000,"owner_instance":-1271143093577529514,"owner_call":10,"owner_sending":1,"attempt":1,"reconcile_count":null,"state":"IN_PROGRESS","effect":"EXTERNAL","owner_ended":false,"key_hash":"\\\\x6df8e34d8642b3fd9ca5b0a7814e42dc512615205d919e926a2caa642c7696b4","caller":"\\\\x9bba5c53a0545e0c80184b946153c9f58387e3bd1d4ee35740f29ac2e718b019","method":"opledger.demo.v1.Bank/Payout","request_digest":"\\\\x134b6e2f49e7703e9107f45f5deb8848a5943a0a652675d1fcdc5bb25aa8622a","alternate_digest":null,"trace_id":null,"outcome":null,"outcome_reference":null,"cause":null,"actor":null,"parent_method":null,"lenient_digest":null,"redact_time":null}');
INSERT INTO opledger.operation OVERRIDING SYSTEM VALUE SELECT * FROM json_populate_record(NULL::opledger.operation,
  E'{"claim_time":"2026-12-31T01:48:52.929382+00:00","deadline":"2026-12-31T01:49:52.92913+00:00","complete_time":null,"expire_time":null,"reconcile_time":null,"retention_millis":3153600000000,"lease_millis":3000,"owner_instance":-1271143093577529514,"owner_call":11,"owner_sending":1,"attempt":1,"reconcile_count":null,"state":"IN_PROGRESS","effect":"TRANSACTIONAL","owner_ended":false,"key_hash":"\\\\x726360659aaa1da2121e24a722f9ffc4c0647e6dd564f88498ea067208d59c2e","caller":"\\\\x9bba5c53a0545e0c80184b946153c9f58387e3bd1d4ee35740f29ac2e718b019","method":"opledger.demo.v1.Bank/Transfer","request_digest":"\\\\x3cb1f194563e167cb8206976b5790f6d9ddf639a29657b25ccf6764d685087be","alternate_digest":null,"trace_id":null,"outcome":null,"outcome_reference":null,"cause":null,"actor":null,"parent_method":null,"lenient_digest":null,"redact_time":null}');
SELECT setval('opledger.event_id_seq', 6);
